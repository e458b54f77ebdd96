//! Tables of decisions about a RayCronJob that fires each minute.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rayprism_api::cron::DELETABLE;
use rayprism_api::{Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayCronJob, RayCronJobStatus, RayJob, keys};
use serde_json::{Value, json};

use super::decide::decide;
use super::observe::{Sources, observe};
use super::queries::next_job;
use crate::testing::{NOW, Objects, ago, assert_rows, lines, object, template, with};
use crate::{Config, Decision, Pacing, World, WriteError};

/// The latest tick was this long before `NOW`.
const SINCE_TICK: i64 = 40;

const CREATES: &[&str] = &["create RayJob tick-16666", "event CreatedRayJob", "status saved"];
const SUPERSEDES: &[&str] = &[
    "delete RayJob job1 if unchanged",
    "warning MissedSchedule",
    "create RayJob tick-16666",
    "event CreatedRayJob",
    "status saved",
];
const WAITS: &[&str] = &["event JobAlreadyActive", "wake in 20 s"];
const STOPS: &[&str] = &["delete RayJob job1 if unchanged", "event DeletedRayJob", "wake in 20 s"];

/// Adds the list of a RayCronJob's jobs, which the shared stand-in lacks.
struct WithJobs(Objects);

impl World for WithJobs {
    fn jobs(&self, _owner: &Meta) -> Vec<Arc<RayJob>> {
        let names = self.0.0.iter().filter_map(|object| object["metadata"]["name"].as_str());
        names.filter_map(|name| self.job("n", name)).collect()
    }

    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>> {
        self.0.job(namespace, name)
    }

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.0.cluster(namespace, name)
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        self.0.clusters(owner)
    }

    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>> {
        self.0.pools(namespace)
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        self.0.owned(kind, owner)
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        self.0.pods(owner)
    }
}

/// Returns a RayCronJob whose latest tick is due, after a merge patch.
fn cron_job(patch: Value) -> RayCronJob {
    let job = json!({"entrypoint": "true", "rayClusterSpec": {"headGroupSpec": {"template": template()}}});
    let spec = json!({"schedule": "* * * * *", "jobTemplate": job});
    let due = json!({"spec": spec, "status": {"lastScheduleTime": ago(SINCE_TICK + 60)}});
    let cron_job = with(object(&Kind::RAY_CRON_JOB, "tick", ""), due);
    serde_json::from_str(&with(cron_job, patch).to_string()).unwrap()
}

/// Returns the job of the tick that came `age` ticks before the latest.
fn job(age: i64, phase: &str, patch: Value) -> Value {
    let annotations = json!({keys::SCHEDULED_AT: ago(SINCE_TICK + 60 * age), DELETABLE: "true"});
    let status = json!({"jobDeploymentStatus": phase, "rayClusterName": "cluster", "startTime": ago(100)});
    let fields = json!({"metadata": {"annotations": annotations}, "spec": {}, "status": status});
    let job = with(object(&Kind::RAY_JOB, &format!("job{age}"), "tick"), fields);
    with(job, patch)
}

/// Returns the job of the tick before the latest.
fn in_phase(phase: &str) -> Value {
    job(1, phase, json!({}))
}

/// Removes the mark that lets a RayCronJob delete the job. KubeRay's jobs have none.
fn unmarked(job: Value) -> Value {
    with(job, json!({"metadata": {"annotations": {DELETABLE: null}}}))
}

fn running() -> Value {
    job(1, "Running", json!({"status": {"jobStatus": "RUNNING"}}))
}

fn decide_at(
    now: Timestamp,
    cron_job: &RayCronJob,
    objects: Vec<Value>,
    config: &Config,
    pacing: &Pacing,
) -> (Decision<RayCronJobStatus>, Pacing) {
    let world = &WithJobs(Objects(objects));
    decide(&observe(cron_job, pacing, &Sources { now, config, world }))
}

/// Describes a decision. A status that has an earlier tick than the latest says how much earlier.
fn describe(decision: &Decision<RayCronJobStatus>) -> Vec<String> {
    lines(decision, |status| {
        let tick = status.last_schedule_time.as_ref().unwrap().0;
        match (NOW.duration_since(tick).as_secs() - SINCE_TICK) / 60 {
            0 => "saved".to_owned(),
            age => format!("saved, {age} tick(s) back"),
        }
    })
}

fn decided(cron_job: &RayCronJob, objects: Vec<Value>, config: &Config) -> Vec<String> {
    let (decision, _) = decide_at(NOW, cron_job, objects, config, &Pacing::default());
    describe(&decision)
}

fn at_tick(policy: &str, objects: Vec<Value>) -> Vec<String> {
    let cron_job = cron_job(json!({"metadata": {"annotations": {"rayprism.dev/concurrencyPolicy": policy}}}));
    decided(&cron_job, objects, &Config::default())
}

#[test]
fn the_schedule_says_when_a_job_is_created() {
    let given = |patch, objects| decided(&cron_job(patch), objects, &Config::default());
    let saved = |age: i64| json!({"status": {"lastScheduleTime": ago(SINCE_TICK + 60 * age)}});
    let created = |seconds| json!({"metadata": {"creationTimestamp": ago(seconds)}, "status": null});
    let named = |name: &str, age| job(age, "Complete", json!({"metadata": {"name": name}}));
    let strangers = with(object(&Kind::RAY_JOB, "tick-16666", "stranger"), json!({"spec": {}}));
    assert_rows([
        ("no tick is due", given(saved(0), vec![]), &["wake in 20 s"] as &[&str]),
        ("a tick is due", given(saved(1), vec![]), CREATES),
        (
            "created after the latest tick",
            given(created(SINCE_TICK - 1), vec![]),
            &["wake in 20 s"],
        ),
        (
            "created before the latest tick",
            given(created(SINCE_TICK + 1), vec![]),
            CREATES,
        ),
        (
            "the tick has its job",
            given(saved(1), vec![named("tick-16666", 0)]),
            &["status saved"],
        ),
        (
            "a stranger's job has the name",
            given(saved(1), vec![strangers]),
            &["warning MissedSchedule", "status saved"],
        ),
        (
            "ticks were missed",
            given(saved(5), vec![]),
            &[
                "warning MissedSchedule",
                "create RayJob tick-16666",
                "event CreatedRayJob",
                "status saved",
            ],
        ),
        (
            "an unsaved tick has a job, and was not missed",
            given(saved(2), vec![named("tick-16665", 1)]),
            CREATES,
        ),
    ]);
}

#[test]
fn a_cron_job_that_creates_no_jobs_still_saves_the_tick_of_one_that_exists() {
    let given = |patch, objects| decided(&cron_job(patch), objects, &Config::default());
    let suspended = || json!({"spec": {"suspend": true}});
    let bad_schedule = || json!({"spec": {"schedule": "often"}});
    let bad_template = json!({"spec": {"jobTemplate": {"rayClusterSpec": null}}});
    let deleted = || json!({"metadata": {"deletionTimestamp": ago(1)}});
    let unsaved = || vec![job(0, "", json!({}))];
    let of_the_future = vec![job(-1, "", json!({}))];
    assert_rows([
        (
            "suspended",
            given(suspended(), vec![]),
            &["event SuspendedRayCronJob"] as &[&str],
        ),
        (
            "suspended, with a job",
            given(suspended(), unsaved()),
            &["event SuspendedRayCronJob", "status saved"],
        ),
        (
            "suspended, with a job of a tick to come",
            given(suspended(), of_the_future),
            &["event SuspendedRayCronJob"],
        ),
        (
            "a bad template",
            given(bad_template, vec![]),
            &["warning InvalidRayCronJobSpec"],
        ),
        (
            "a bad schedule",
            given(bad_schedule(), vec![]),
            &["warning InvalidRayCronJobSpec"],
        ),
        (
            "a bad schedule, with a job",
            given(bad_schedule(), unsaved()),
            &["warning InvalidRayCronJobSpec", "status saved"],
        ),
        ("deleted", given(deleted(), vec![]), &[]),
        ("deleted, with a job", given(deleted(), unsaved()), &["status saved"]),
    ]);
}

#[test]
fn a_tick_stays_due_while_its_first_write_fails() {
    let after_failure = |objects: Vec<Value>| {
        let cron_job = cron_job(json!({}));
        let config = Config::default();
        let (decision, mut pacing) = decide_at(NOW, &cron_job, objects.clone(), &config, &Pacing::default());
        let failed_writes = &mut pacing.failed_writes;
        failed_writes.record_failure(&decision.effects[0], WriteError::Forbidden, "denied".to_owned(), NOW);
        let (decision, _) = decide_at(NOW, &cron_job, objects, &config, &pacing);
        describe(&decision)
    };
    assert_rows([
        (
            "the creation",
            after_failure(vec![]),
            &["warning FailedToCreateRayJob", "wake in 1 s"] as &[&str],
        ),
        (
            "the deletion of a job that never started",
            after_failure(vec![in_phase("Suspended")]),
            &["warning FailedToDeleteRayJob", "wake in 1 s"],
        ),
    ]);
}

#[test]
fn a_tick_replaces_only_a_job_that_is_held_and_never_ran() {
    let after = |objects| at_tick("Allow", objects);
    let cluster = |status| with(object(&Kind::RAY_CLUSTER, "cluster", "job1"), json!({"status": status}));
    let ready_for = |seconds| cluster(json!({"state": "ready", "stateTransitionTimes": {"ready": ago(seconds)}}));
    let pod = |owner, status| with(object(&Kind::POD, "pod", owner), json!({"status": status}));
    let pulling = || pod("cluster", json!({"phase": "Pending"}));
    let batch_job = || {
        with(
            object(&Kind::JOB, "step", "job1"),
            json!({"status": {"startTime": ago(50)}}),
        )
    };
    let at_work = || pod("step", json!({"phase": "Running"}));
    let unschedulable = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]});
    let record = json!({"uid": "job1", "number": 1, "ended": ago(5)}).to_string();
    let preempted = job(
        1,
        "Suspended",
        json!({"metadata": {"annotations": {keys::ATTEMPT: record}}}),
    );
    let remote = job(
        1,
        "Initializing",
        json!({"spec": {"managedBy": "kueue.x-k8s.io/multikueue"}}),
    );
    let starting = || in_phase("Initializing");
    assert_rows([
        (
            "denied by a policy",
            after(vec![in_phase("ValidationFailed")]),
            SUPERSEDES,
        ),
        ("in a queue", after(vec![in_phase("Suspended")]), SUPERSEDES),
        ("waiting for its mode", after(vec![in_phase("")]), SUPERSEDES),
        ("its cluster is rejected", after(vec![starting()]), SUPERSEDES),
        (
            "its head is rejected",
            after(vec![starting(), cluster(json!({}))]),
            SUPERSEDES,
        ),
        (
            "a worker is rejected",
            after(vec![starting(), cluster(json!({"reason": "quota"})), pulling()]),
            SUPERSEDES,
        ),
        (
            "its submitter's Job is rejected",
            after(vec![starting(), ready_for(30)]),
            SUPERSEDES,
        ),
        (
            "its submitter's Pod is rejected",
            after(vec![in_phase("Running"), batch_job()]),
            SUPERSEDES,
        ),
        (
            "its submitter has no node",
            after(vec![in_phase("Running"), batch_job(), pod("step", unschedulable)]),
            SUPERSEDES,
        ),
        (
            "its image takes long",
            after(vec![starting(), cluster(json!({})), pulling()]),
            CREATES,
        ),
        (
            "its cluster is just ready",
            after(vec![starting(), ready_for(29)]),
            CREATES,
        ),
        (
            "its mode works before the cluster",
            after(vec![starting(), batch_job(), at_work()]),
            CREATES,
        ),
        (
            "its submitter runs",
            after(vec![in_phase("Running"), batch_job(), at_work()]),
            CREATES,
        ),
        ("the operator submits it", after(vec![in_phase("Running")]), CREATES),
        ("it runs", after(vec![running()]), CREATES),
        (
            "its retry is held",
            after(vec![job(1, "Initializing", json!({"status": {"failed": 1}}))]),
            CREATES,
        ),
        ("it was preempted", after(vec![preempted]), CREATES),
        ("another controller runs it", after(vec![remote]), CREATES),
        (
            "an earlier release made it",
            after(vec![unmarked(in_phase("ValidationFailed"))]),
            CREATES,
        ),
    ]);
}

#[test]
fn the_concurrency_policy_says_what_a_tick_does_beside_an_unfinished_job() {
    let deleted = |job| with(job, json!({"metadata": {"deletionTimestamp": ago(1)}}));
    assert_rows([
        ("Forbid, running", at_tick("Forbid", vec![running()]), WAITS),
        ("Forbid, ended", at_tick("Forbid", vec![in_phase("Failed")]), CREATES),
        (
            "Forbid, rejected",
            at_tick("Forbid", vec![in_phase("ValidationFailed")]),
            SUPERSEDES,
        ),
        (
            "Forbid, in a queue",
            at_tick("Forbid", vec![in_phase("Suspended")]),
            WAITS,
        ),
        (
            "Forbid, an old one runs",
            at_tick("Forbid", vec![unmarked(running())]),
            WAITS,
        ),
        (
            "Forbid, an old one is rejected",
            at_tick("Forbid", vec![unmarked(in_phase("ValidationFailed"))]),
            CREATES,
        ),
        (
            "Forbid, a held one goes",
            at_tick("Forbid", vec![deleted(in_phase("Initializing"))]),
            CREATES,
        ),
        ("Replace, running", at_tick("Replace", vec![running()]), STOPS),
        ("Replace, stopping", at_tick("Replace", vec![deleted(running())]), WAITS),
        (
            "Replace, ended",
            at_tick("Replace", vec![in_phase("Complete")]),
            CREATES,
        ),
        (
            "Replace, an old one runs",
            at_tick("Replace", vec![unmarked(running())]),
            WAITS,
        ),
        (
            "a wrong word",
            at_tick("forbid", vec![]),
            &["warning InvalidRayCronJobSpec"],
        ),
    ]);
}

#[test]
fn the_history_keeps_the_latest_jobs_of_each_outcome() {
    let deleted = |annotations: Value, objects, config: &Config| {
        let patch = json!({"metadata": {"annotations": annotations}, "status": {"lastScheduleTime": ago(SINCE_TICK)}});
        let lines = decided(&cron_job(patch), objects, config);
        let names = lines
            .iter()
            .filter_map(|line| line.strip_prefix("delete RayJob ")?.split(' ').next());
        names.map(String::from).collect()
    };
    let ended = |age, phase| job(age, phase, json!({"status": {"endTime": ago(60 * age)}}));
    let alternating = |count| {
        (0..count)
            .map(|age| ended(age, ["Complete", "Failed"][age as usize % 2]))
            .collect()
    };
    let limits = |successful: &str, failed: &str| {
        json!({
            "rayprism.dev/successfulJobsHistoryLimit": successful,
            "rayprism.dev/failedJobsHistoryLimit": failed,
        })
    };
    let old = (0..50).map(|age| unmarked(ended(age, "Complete"))).collect();
    let rejected_retry = job(2, "ValidationFailed", json!({"status": {"failed": 1}}));
    let plain = Config::default();
    let mut with_store = Config::default();
    with_store.logs.has_store = true;
    assert_rows([
        (
            "at the default limits",
            deleted(json!({}), alternating(40), &plain),
            &[] as &[&str],
        ),
        (
            "past them",
            deleted(json!({}), alternating(42), &plain),
            &["job40", "job41"],
        ),
        (
            "limits of its own",
            deleted(limits("1", "0"), alternating(4), &plain),
            &["job2", "job1", "job3"],
        ),
        ("an earlier release's", deleted(limits("0", "0"), old, &plain), &[]),
        (
            "unfinished",
            deleted(limits("0", "0"), vec![running(), rejected_retry], &plain),
            &["job2"],
        ),
        (
            "a log on its way",
            deleted(limits("0", "0"), alternating(2), &with_store),
            &["job1"],
        ),
        ("a wrong limit", deleted(limits("0", "-1"), alternating(4), &plain), &[]),
    ]);
}

#[test]
fn each_wrong_setting_is_rejected_by_name() {
    let annotations = json!({
        "rayprism.dev/concurrencyPolicy": "Never",
        "rayprism.dev/successfulJobsHistoryLimit": "-1",
        "rayprism.dev/failedJobsHistoryLimit": "",
    });
    let violations = next_job(
        &cron_job(json!({"metadata": {"annotations": annotations}})),
        &Config::default(),
        NOW,
    );
    let messages: Vec<_> = violations.unwrap_err().iter().map(ToString::to_string).collect();
    let expected = [
        r#"metadata.annotations.rayprism.dev/concurrencyPolicy: must be Allow, Forbid or Replace, not "Never""#,
        r#"metadata.annotations.rayprism.dev/successfulJobsHistoryLimit: must be a whole number, 0 or more, not "-1""#,
        r#"metadata.annotations.rayprism.dev/failedJobsHistoryLimit: must be a whole number, 0 or more, not """#,
    ];
    assert_eq!(messages, expected);
}

#[test]
fn a_job_gets_every_label_but_those_by_which_a_tool_claims_it() {
    let passed =
        json!({"team": "vision", keys::KUEUE_QUEUE: "gpus", "app.kubernetes.io/name": "train", keys::CRON_JOB: "tick"});
    let others = json!({
        "app.kubernetes.io/instance": "ml",
        "app.kubernetes.io/managed-by": "Helm",
        "kustomize.toolkit.fluxcd.io/name": "ml",
        "applyset.kubernetes.io/part-of": "set",
        keys::CRON_JOB: "another",
    });
    let cron_job = cron_job(json!({"metadata": {"labels": with(passed.clone(), others)}}));
    assert_eq!(
        json!(next_job(&cron_job, &Config::default(), NOW).unwrap().metadata.labels),
        passed
    );
}

#[test]
fn the_zone_local_is_the_operators() {
    let cron_job = cron_job(json!({"spec": {"schedule": "0 0 * * *", "timeZone": "Local"}}));
    let config = Config {
        time_zone: "Asia/Tokyo".to_owned(),
        ..Config::default()
    };
    let job = next_job(&cron_job, &config, NOW).unwrap();
    assert_eq!(
        job.metadata.annotation(keys::SCHEDULED_AT),
        Some("1970-01-12T15:00:00Z")
    );
}

#[test]
fn the_failed_write_of_a_tick_is_forgotten_at_the_next() {
    let cron_job = cron_job(json!({}));
    let config = Config::default();
    let (decision, mut pacing) = decide_at(NOW, &cron_job, vec![], &config, &Pacing::default());
    let creation = &decision.effects[0];
    let failed_writes = &mut pacing.failed_writes;
    failed_writes.record_failure(creation, WriteError::Forbidden, "quota".to_owned(), NOW);

    let is_remembered_at = |now| {
        let (_, pacing) = decide_at(now, &cron_job, vec![], &config, &pacing);
        pacing.failed_writes.of(creation).is_some()
    };
    assert!(is_remembered_at(NOW));
    assert!(!is_remembered_at(NOW + SignedDuration::from_mins(1)));
}
