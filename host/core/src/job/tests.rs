//! For each state, a table of what is observed and the whole decision that follows.

use rayprism_api::guest::{Fault, JobRecord};
use rayprism_api::{JobStatus, Kind, RayJob, Violation, keys};
use serde_json::{Value, json};

use super::decide::{JobDecision, decide};
use super::log_task::{LogOutcome, LogRequest};
use super::memory::Memory;
use super::observe::{Sources, observe};
use super::ray::{Answer, RayTask, RayView};
use crate::config::Config;
use crate::policy::NoPolicies;
use crate::testing::guests::ScriptedMode;
use crate::testing::{NOW, Objects, ago, assert_rows, lines, object, pool, ready_pod, template, warm_cluster, with};

/// All that one row's decision rests on.
struct Given {
    job: Value,
    /// The job's attempt record, or `null`.
    record: Value,
    objects: Vec<Value>,
    mode: ScriptedMode,
    /// What Ray answers, if the decision asks.
    answer: Option<Answer>,
    is_log_saved: bool,
}

/// Returns a valid job that was created 10 s ago.
fn new_job() -> Given {
    let metadata = json!({"namespace": "n", "name": "job", "uid": "job", "creationTimestamp": ago(10)});
    let spec = json!({"entrypoint": "true", "submissionMode": "Mode", "rayClusterSpec": cluster_spec()});
    Given {
        job: json!({"metadata": metadata, "spec": spec}),
        record: Value::Null,
        objects: Vec::new(),
        mode: ScriptedMode::planning(json!({})),
        answer: None,
        is_log_saved: true,
    }
}

/// Returns that job in its first attempt, which has the job id `id` on the cluster `ray`.
fn job_in(phase: &str) -> Given {
    let status = json!({"jobDeploymentStatus": phase, "jobId": "id", "rayClusterName": "ray", "startTime": ago(10)});
    let pin = json!({"mode": "Mode", "revision": "r1", "seal": ":seal"});
    let record = with(pin, json!({"uid": "job", "number": 1, "jobId": "id", "cluster": "ray"}));
    new_job()
        .job(json!({"metadata": {"finalizers": [keys::JOB_FINALIZER]}, "status": status}))
        .record(record)
}

/// Returns a job that Ray has shown as running.
fn submitted(phase: &str) -> Given {
    job_in(phase)
        .job(json!({"status": {"jobStatus": "RUNNING"}}))
        .record(json!({"session": "s1", "head": "head"}))
}

fn cluster_spec() -> Value {
    json!({"headGroupSpec": {"template": template()}})
}

impl Given {
    fn job(self, patch: Value) -> Self {
        Self {
            job: with(self.job, patch),
            ..self
        }
    }

    fn spec(self, patch: Value) -> Self {
        self.job(json!({"spec": patch}))
    }

    fn record(self, patch: Value) -> Self {
        Self {
            record: with(self.record, patch),
            ..self
        }
    }

    fn beside(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    fn cluster_of(self, owner: &str) -> Self {
        let cluster = with(
            object(&Kind::RAY_CLUSTER, "ray", owner),
            json!({"spec": cluster_spec()}),
        );
        self.beside(cluster)
            .beside(ready_pod("head", "ray", "head", keys::HEAD_GROUP))
    }

    fn own_cluster(self) -> Self {
        self.cluster_of("job")
    }

    fn selected_cluster(self) -> Self {
        self.spec(json!({"rayClusterSpec": null, "clusterSelector": {keys::CLUSTER: "ray"}}))
            .record(json!({"selected": true}))
            .cluster_of("someone-else")
    }

    fn plan(mut self, plan: Value) -> Self {
        self.mode = ScriptedMode::planning(plan);
        self
    }

    /// Has the mode find fault with this field.
    fn violation(mut self, field: &str) -> Self {
        self.mode.violations.push(Violation::new(field, "is not allowed"));
        self
    }

    fn crashing_mode(mut self) -> Self {
        self.mode = ScriptedMode::new(|_| Err(Fault::Crashed("a trap".into())));
        self
    }

    /// Has Ray answer with a job of this status, or with none.
    fn ray(self, status: Option<JobStatus>) -> Self {
        Self {
            answer: Some(Answer::Given {
                session: "s1".to_owned(),
                job: status.map(JobRecord::from),
            }),
            ..self
        }
    }

    fn with_log_unsaved(self) -> Self {
        Self {
            is_log_saved: false,
            ..self
        }
    }

    fn decide(mut self) -> Vec<String> {
        if !self.record.is_null() {
            self.job["metadata"]["annotations"] = json!({keys::ATTEMPT: self.record.to_string()});
        }
        let job: RayJob = serde_json::from_str(&self.job.to_string()).unwrap();
        let mut memory = Memory::default();
        if self.is_log_saved {
            let request = LogRequest {
                attempt: 1,
                keeps_tail: true,
            };
            memory.saved_log = Some(LogOutcome {
                request,
                failures: Vec::new(),
                shortfall: None,
            });
        }
        let config = Config::default();
        let world = Objects(self.objects);
        let mut sources = Sources {
            now: NOW,
            config: &config,
            world: &world,
            modes: &self.mode,
            policies: &NoPolicies,
            ray: None,
        };

        // A first decision shows what Ray is asked, and the one that counts has the answer.
        let (unanswered, _) = decide(&observe(&job, &memory, sources));
        let view = match (unanswered.ray, self.answer) {
            (Some(task), Some(answer)) => Some(RayView::new(&task, answer, NOW)),
            _ => None,
        };
        sources.ray = view.as_ref();
        let (decision, _) = decide(&observe(&job, &memory, sources));
        describe(&decision)
    }
}

fn describe(decision: &JobDecision) -> Vec<String> {
    let mut lines = lines(&decision.kubernetes, |status| {
        format!("{} {} {}", status.phase, status.reason, status.message).replace("  ", " ")
    });
    match &decision.ray {
        Some(RayTask { stop: true, .. }) => lines.push("stop in Ray".to_owned()),
        Some(RayTask {
            submit: Some((_, session)),
            ..
        }) => lines.push(format!("submit to {session}")),
        Some(_) => lines.push("poll Ray".to_owned()),
        None => {}
    }
    if decision.log.is_some() {
        lines.push("save the log".to_owned());
    }
    lines
}

#[track_caller]
fn check<const N: usize>(rows: [(&'static str, Given, &'static [&'static str]); N]) {
    assert_rows(rows.map(|(name, given, expected)| (name, given.decide(), expected)));
}

#[test]
fn pending() {
    let suspended = json!({"suspend": true, "shutdownAfterJobFinishes": true});
    check([
        (
            "saves its ids and creates nothing",
            new_job(),
            &["patch RayJob job: annotations, finalizers", "status Initializing"],
        ),
        (
            "suspended, it takes no attempt",
            new_job().spec(suspended),
            &["status Suspended"],
        ),
        (
            "another controller's is left alone",
            new_job().spec(json!({"managedBy": "kueue.x-k8s.io/multikueue"})),
            &[],
        ),
        (
            "its mode finds a violation",
            new_job().violation("spec.entrypoint"),
            &[
                "patch RayJob job: annotations",
                "warning InvalidRayJobSpec",
                "status ValidationFailed ValidationFailed spec.entrypoint: is not allowed [InvalidSpec]",
            ],
        ),
        (
            "its mode may still be on its way",
            new_job().spec(json!({"submissionMode": "Other"})),
            &[
                "status Waiting, because there is no mode Other; the modes are Mode. [UnknownMode]",
                "wake in 50 s",
            ],
        ),
        (
            "its mode never came",
            new_job()
                .spec(json!({"submissionMode": "Other"}))
                .job(json!({"metadata": {"creationTimestamp": ago(60)}})),
            &[
                "patch RayJob job: annotations",
                "warning InvalidRayJobSpec",
                "status ValidationFailed ValidationFailed spec.submissionMode: there is no mode Other; \
                 the modes are Mode [UnknownMode]",
            ],
        ),
    ]);
}

#[test]
fn refused_and_suspended() {
    let job = |phase: &str| new_job().job(json!({"status": {"jobDeploymentStatus": phase}}));
    let started = &["patch RayJob job: annotations, finalizers", "status Initializing"];
    let without_room = |message: &str| job("ValidationFailed").job(json!({"status": {"message": message}}));
    check([
        (
            "corrected, it starts",
            job("ValidationFailed").record(json!({"uid": "job"})),
            started,
        ),
        ("KubeRay refused it, and it may have run", job("ValidationFailed"), &[]),
        (
            "it had no room for a record, and has now",
            without_room("anything [NoRoomForRecord]"),
            started,
        ),
        (
            "the same, as format version 2 stored it",
            without_room("metadata: the operator cannot add its annotation rayprism.dev/attempt. Too long"),
            started,
        ),
        ("resumed, it starts", job("Suspended"), started),
        (
            "a cluster that was kept for it goes first",
            job_in("ValidationFailed").own_cluster(),
            &[
                "delete RayCluster ray",
                "event DeletedRayCluster",
                "status ValidationFailed",
            ],
        ),
        (
            "it stays suspended",
            job("Suspended").spec(json!({"suspend": true, "shutdownAfterJobFinishes": true})),
            &[],
        ),
    ]);
}

#[test]
fn a_suspended_job_stops_blaming_a_mode_that_has_been_mended() {
    let with_health = |status: &str, reason: &str| {
        let conditions = [("ModeHealthy", status, reason), ("Suspended", "True", "Suspended")];
        let conditions = conditions.map(|(name, status, reason)| {
            json!({"type": name, "status": status, "reason": reason, "message": "", "lastTransitionTime": ago(3600)})
        });
        new_job()
            .spec(json!({"suspend": true, "shutdownAfterJobFinishes": true}))
            .job(json!({"status": {"jobDeploymentStatus": "Suspended", "conditions": conditions}}))
    };
    check([
        (
            "the old fault is cleared",
            with_health("False", "GuestCrashed"),
            &["status Suspended"],
        ),
        ("then it is at rest", with_health("True", "PlanAccepted"), &[]),
    ]);
}

#[test]
fn active() {
    let running = || {
        submitted("Running")
            .selected_cluster()
            .plan(json!({"status": {"phase": "Running"}}))
    };
    let failing = json!({"status": {"phase": "Failed", "retry": "newCluster"}});
    check([
        (
            "the plan asks for the cluster",
            job_in("Initializing").plan(json!({"cluster": {"create": []}})),
            &["create RayCluster ray", "event CreatedRayCluster"],
        ),
        (
            "nothing is concluded before Ray answers",
            running(),
            &["wake in 8 s", "poll Ray"],
        ),
        (
            "the session is saved before the submission",
            job_in("Initializing")
                .own_cluster()
                .plan(json!({"submit": {"entrypoint": "true"}}))
                .ray(None),
            &["patch RayJob job: annotations", "submit to s1"],
        ),
        (
            "an invalid edit holds the submission back",
            job_in("Initializing")
                .own_cluster()
                .plan(json!({"submit": {"entrypoint": "true"}}))
                .violation("spec")
                .ray(None),
            &[
                "warning InvalidRayJobSpec",
                "status Initializing The attempt goes on, but nothing more is created or submitted until this is \
                 corrected: spec: is not allowed [InvalidEdit]",
                "poll Ray",
            ],
        ),
        (
            "it succeeds",
            running()
                .plan(json!({"status": {"phase": "Complete"}}))
                .ray(Some(JobStatus::Succeeded)),
            &["status Complete"],
        ),
        (
            "it fails for good",
            running().plan(failing.clone()).ray(Some(JobStatus::Failed)),
            &["status Failed AppFailed"],
        ),
        (
            "it fails with a retry left",
            running()
                .spec(json!({"backoffLimit": 1}))
                .plan(failing)
                .ray(Some(JobStatus::Failed)),
            &["patch RayJob job: annotations", "status Retrying AppFailed"],
        ),
        (
            "the deadline allows no retry",
            running()
                .spec(json!({"activeDeadlineSeconds": 10, "backoffLimit": 1}))
                .ray(Some(JobStatus::Running)),
            &["status Failed DeadlineExceeded The job did not finish within activeDeadlineSeconds (10)."],
        ),
        (
            "a result that is there by the deadline stands",
            running()
                .spec(json!({"activeDeadlineSeconds": 10}))
                .ray(Some(JobStatus::Succeeded)),
            &["status Complete"],
        ),
        (
            "it is suspended",
            job_in("Initializing").spec(json!({"suspend": true, "shutdownAfterJobFinishes": true})),
            &["patch RayJob job: annotations", "status Suspending"],
        ),
        (
            "a guest's fault does not end what Ray runs",
            running().crashing_mode().ray(Some(JobStatus::Running)),
            &[
                "warning GuestCrashed",
                "status Running Mode Mode: the guest crashed: a trap [ModeFault]",
                "wake in 1 s",
                "poll Ray",
            ],
        ),
    ]);
}

#[test]
fn ending() {
    let ended = |phase| submitted(phase).record(json!({"ended": ago(1)}));
    let deleted = || submitted("Running").job(json!({"metadata": {"deletionTimestamp": ago(1)}}));
    check([
        (
            "the guest's objects and the cluster go together",
            ended("Retrying")
                .own_cluster()
                .beside(object(&Kind::JOB, "submitter", "job")),
            &[
                "patch RayJob job: annotations",
                "delete Job submitter",
                "event DeletedRayJobSubmitter",
                "delete RayCluster ray",
                "event DeletedRayCluster",
                "wake in 4 s",
            ],
        ),
        (
            "but the cluster waits for the driver to stop and its log to be saved",
            ended("Suspending").own_cluster().with_log_unsaved(),
            &["wake in 4 s", "stop in Ray", "save the log"],
        ),
        (
            "so does a submitter, which has the only copy once the cluster is lost",
            ended("Retrying")
                .beside(object(&Kind::JOB, "submitter", "job"))
                .with_log_unsaved(),
            &["wake in 4 s", "save the log"],
        ),
        (
            "the guest holds them",
            ended("Retrying").own_cluster().plan(json!({"holdTeardown": true})),
            &["wake in 19 s"],
        ),
        (
            "but not past its grace period",
            ended("Retrying")
                .record(json!({"ended": ago(20)}))
                .own_cluster()
                .plan(json!({"holdTeardown": true})),
            &["delete RayCluster ray", "event DeletedRayCluster"],
        ),
        (
            "a selected cluster stays, and its job is stopped",
            ended("Retrying").selected_cluster().ray(Some(JobStatus::Running)),
            &["wake in 4 s", "stop in Ray"],
        ),
        (
            "once all is gone, the next attempt starts",
            ended("Retrying"),
            &[
                "confirm absent RayCluster ray",
                "patch RayJob job: annotations",
                "status Initializing",
                "wake in 19 s",
            ],
        ),
        (
            "or the job is suspended",
            ended("Suspending"),
            &["confirm absent RayCluster ray", "status Suspended", "wake in 19 s"],
        ),
        (
            "a deletion waits for Ray to stop the job",
            deleted().selected_cluster().ray(Some(JobStatus::Running)),
            &["wake in 15 s", "stop in Ray"],
        ),
        (
            "and with no Ray to ask, it does not",
            deleted(),
            &["patch RayJob job: finalizers", "wake in 19 s"],
        ),
    ]);
}

#[test]
fn finished() {
    let complete = || {
        let conditions =
            json!([{"type": "Complete", "status": "True", "reason": "", "message": "", "lastTransitionTime": ago(30)}]);
        job_in("Complete")
            .job(json!({"status": {"jobStatus": "SUCCEEDED", "endTime": ago(30), "conditions": conditions}}))
    };
    let after = |seconds: i32| json!({"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": seconds});
    let rule = json!({"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED"}});
    check([
        ("by default the cluster stays", complete().own_cluster(), &[]),
        (
            "it stays for the time to live",
            complete().own_cluster().spec(after(40)),
            &["wake in 10 s"],
        ),
        (
            "and then goes",
            complete().own_cluster().spec(after(30)),
            &["delete RayCluster ray", "event DeletedRayCluster"],
        ),
        (
            "its log is saved at once",
            complete().own_cluster().spec(after(40)).with_log_unsaved(),
            &["wake in 70 s", "save the log"],
        ),
        (
            "in the time that is left",
            complete().own_cluster().spec(after(0)).with_log_unsaved(),
            &["wake in 50 s", "save the log"],
        ),
        (
            "unless the cluster stays",
            complete().own_cluster().with_log_unsaved(),
            &[],
        ),
        (
            "and even then if the job ran for a minute",
            complete()
                .own_cluster()
                .job(json!({"status": {"rayJobInfo": {"startTime": ago(90)}}}))
                .with_log_unsaved(),
            &["wake in 3630 s", "save the log"],
        ),
        (
            "a selected cluster never goes",
            complete().selected_cluster().spec(after(30)),
            &[],
        ),
        (
            "nor does one that only the status names",
            complete().cluster_of("someone-else").spec(after(30)),
            &[],
        ),
        (
            "a rule deletes the job",
            complete().spec(json!({"deletionStrategy": {"deletionRules": [rule]}})),
            &["delete RayJob job", "event DeletedRayJob"],
        ),
    ]);
}

#[test]
fn beside_a_pool() {
    let [cluster, head] = warm_cluster("warm");
    let beside = |cluster: Value| {
        new_job()
            .plan(json!({"cluster": {"create": []}}))
            .beside(pool(1))
            .beside(cluster)
            .beside(head.clone())
    };
    let taken_for = |hash: &str| {
        let taken = json!({"metadata": {"annotations": {keys::TAKEN: json!({"hash": hash}).to_string()}}});
        with(object(&Kind::RAY_CLUSTER, "warm", "job"), taken)
    };
    const COLD: &[&str] = &[
        "patch RayJob job: annotations, finalizers",
        "event ColdStart",
        "status Initializing",
    ];
    check([
        (
            "takes a cluster before its status names it",
            beside(cluster.clone()),
            &[
                "patch RayJob job: annotations, finalizers",
                "patch RayCluster warm: annotations, spec",
                "event TookRayCluster",
                "status Initializing",
            ],
        ),
        (
            "none is ready",
            beside(with(cluster.clone(), json!({"status": {"state": ""}}))),
            COLD,
        ),
        (
            "it differs",
            beside(cluster.clone()).spec(json!({"rayClusterSpec": {"rayVersion": "2.9"}})),
            COLD,
        ),
        (
            "its mode holds the cluster back",
            beside(cluster.clone()).plan(json!({"cluster": "hold"})),
            COLD,
        ),
        (
            "what it took for an earlier spec goes first",
            beside(taken_for("earlier")),
            &[
                "delete RayCluster warm",
                "event DeletedRayCluster",
                "status Waiting for RayCluster warm, which it took earlier, to go.",
            ],
        ),
    ]);
}
