//! For each state, a table of what is observed and the whole decision that follows.

use std::sync::Arc;

use jiff::SignedDuration;
use rayprism_api::guest::{Descriptor, Fault, Guest, JobIdSource, JobRecord, Plan, Snapshot};
use rayprism_api::{AttemptRecord, JobStatus, Json, Kind, RayJob, Violation, keys};
use serde_json::{Value, json};

use super::{Answer, LogOutcome, LogRequest, Memory, Modes, RayView, Resolution, Sources, decide, observe};
use crate::Config;
use crate::policy::NoPolicies;
use crate::testing::{NOW, Objects, ago, assert_rows, lines, object, pool, ready_pod, template, warm_cluster, with};

/// Gives one answer, whatever it is asked. Compiled guests have their own cases, and run in the simulator.
#[derive(Clone)]
struct Scripted {
    descriptor: Descriptor,
    config: Json,
    objections: Vec<Violation>,
    plan: Result<Plan, Fault>,
}

impl Guest for Scripted {
    fn revision(&self) -> &str {
        "r1"
    }

    fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    fn config(&self) -> &Json {
        &self.config
    }

    fn kinds(&self) -> Vec<Kind> {
        vec![Kind::JOB]
    }

    fn grace_period(&self) -> SignedDuration {
        SignedDuration::from_secs(20)
    }

    fn validate(&self, _job: &Json) -> Result<Vec<Violation>, Fault> {
        Ok(self.objections.clone())
    }

    fn reconcile(&self, _snapshot: &Snapshot) -> Result<Plan, Fault> {
        self.plan.clone()
    }
}

impl Modes for Scripted {
    fn current(&self, _job: &RayJob, mode: &str) -> Resolution {
        match mode {
            "Mode" => Resolution::Ready {
                guest: Arc::new(self.clone()),
                seal: ":seal".to_owned(),
            },
            _ => Resolution::Unknown {
                known: vec!["Mode".to_owned()],
            },
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

struct Given {
    job: Value,
    record: Value,
    objects: Vec<Value>,
    guest: Scripted,
    answer: Option<Answer>,
    is_log_saved: bool,
}

/// A valid job that was created 10 s ago.
fn new_job() -> Given {
    let metadata = json!({"namespace": "n", "name": "job", "uid": "job", "creationTimestamp": ago(10)});
    let spec = json!({"entrypoint": "true", "submissionMode": "Mode", "rayClusterSpec": cluster_spec()});
    let descriptor = Descriptor {
        name: "mode".into(),
        version: "1".into(),
        kinds: Vec::new(),
        job_id: JobIdSource::Host,
        submitters: vec![rayprism_api::guest::Submitter::Job],
    };
    let guest = Scripted {
        descriptor,
        config: Json::default(),
        objections: Vec::new(),
        plan: Ok(Plan::default()),
    };
    Given {
        job: json!({"metadata": metadata, "spec": spec}),
        record: Value::Null,
        objects: Vec::new(),
        guest,
        answer: None,
        is_log_saved: true,
    }
}

/// The same in its first attempt, which has the job id `id` on the cluster `ray`.
fn job_in(phase: &str) -> Given {
    let status = json!({"jobDeploymentStatus": phase, "jobId": "id", "rayClusterName": "ray", "startTime": ago(10)});
    let pin = json!({"mode": "Mode", "revision": "r1", "seal": ":seal"});
    new_job()
        .job(json!({"metadata": {"finalizers": [keys::JOB_FINALIZER]}, "status": status}))
        .record(with(
            pin,
            json!({"uid": "job", "number": 1, "jobId": "id", "cluster": "ray"}),
        ))
}

/// Ray has shown it as running.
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
        self.beside(with(
            object(&Kind::RAY_CLUSTER, "ray", owner),
            json!({"spec": cluster_spec()}),
        ))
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

    fn guest(mut self, script: impl FnOnce(&mut Scripted)) -> Self {
        script(&mut self.guest);
        self
    }

    fn plan(self, plan: Value) -> Self {
        self.guest(|guest| guest.plan = Ok(serde_json::from_str(&plan.to_string()).unwrap()))
    }

    /// Ray's answer to what the decision asks.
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
        let (config, world, memory) = (Config::default(), Objects(self.objects), Memory::default());
        let saved = LogOutcome {
            request: LogRequest {
                attempt: 1,
                keeps_tail: true,
            },
            failures: Vec::new(),
            shortfall: None,
        };
        let memory = Memory {
            saved_log: self.is_log_saved.then_some(saved),
            ..memory
        };
        let sources = Sources {
            now: NOW,
            config: &config,
            world: &world,
            modes: &self.guest,
            policies: &NoPolicies,
            ray: None,
        };
        let asked = decide(&observe(&job, &memory, sources)).0.ray;
        let view = asked
            .zip(self.answer)
            .map(|(task, answer)| RayView::new(&task, answer, NOW));
        let (decision, _) = decide(&observe(
            &job,
            &memory,
            Sources {
                ray: view.as_ref(),
                ..sources
            },
        ));
        let mut lines = lines(&decision.kubernetes, |it| {
            format!("{} {} {}", it.phase, it.reason, it.message).replace("  ", " ")
        });
        lines.extend(decision.ray.map(|task| match (task.stop, task.submit) {
            (true, _) => "stop in Ray".to_owned(),
            (_, Some((_, session))) => format!("submit to {session}"),
            _ => "poll Ray".to_owned(),
        }));
        lines.extend(decision.log.map(|_| "save the log".to_owned()));
        lines
    }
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
            "its guest objects",
            new_job().guest(|guest| guest.objections = vec![Violation::new("spec.entrypoint", "is not allowed")]),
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
                "status ValidationFailed ValidationFailed spec.submissionMode: there is no mode Other; the modes are Mode [UnknownMode]",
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
                .guest(|guest| guest.objections = vec![Violation::new("spec", "is not allowed")])
                .ray(None),
            &[
                "warning InvalidRayJobSpec",
                "status Initializing The attempt goes on, but nothing more is created or submitted until this is corrected: spec: is not allowed [InvalidEdit]",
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
            running()
                .guest(|guest| guest.plan = Err(Fault::Crashed("a trap".into())))
                .ray(Some(JobStatus::Running)),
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
            "a selected one never does",
            complete().selected_cluster().spec(after(30)),
            &[],
        ),
        (
            "nor one that only the status names",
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
