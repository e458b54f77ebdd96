//! For each kind of workload, a table of what the policies answer and the decisions that follow. Then the gate's reuse
//! of reviews.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::{SignedDuration, Timestamp};
use rayprism_api::guest::{Fault, JobRecord, ObjectPolicy, PlannedObject};
use rayprism_api::policy::FailurePolicy::{Fail, Ignore};
use rayprism_api::policy::{Action, FailurePolicy, PolicyRefusal, Subject};
use rayprism_api::quantity::Resources;
use rayprism_api::{
    JobStatus, Json, Kind, Meta, Phase, RayCluster, RayJob, RayJobStatus, RayPolicySpec, Violation, condition, keys,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::Answer::*;
use super::gate::{Gate, LastReview};
use super::hold::Hold;
use super::selection::{Policies, Policy, PolicyState};
use super::workload::{Reach, Template, Workload};
use crate::actions::{Actions, Pacing};
use crate::cause::{Cause, CauseKind};
use crate::config::Config;
use crate::decision::{Decision, Effect};
use crate::testing::guests::{PolicyList, ScriptedMode, ScriptedPolicy};
use crate::testing::{NOW, Objects, ago, assert_rows, lines, object, ready_pod, template, with};
use crate::time::{after, seconds_after};
use crate::{cluster, job, pool, service};

/// The priority class that the mutating policy gives to every Pod.
const MUTATION: &str = "set-by-policy";

/// What the policies say of a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    NoPolicy,
    Allowed,
    Mutated,
    /// The violation is in the workload's Pods.
    Denied,
    /// The violation is only in the resource.
    DeniedForLabel,
    /// The policy would mutate and deny, but its action is `Warn`.
    Warned,
    /// The policy would mutate and deny, but its action is `Audit`.
    Audited,
    Loading,
    NeverLoaded(FailurePolicy),
    Crashing(FailurePolicy),
    /// The policy would deny. It has been deleted, and stays in force for 30 s more.
    JustDeleted,
    /// The policy has denied the workload, and is gone.
    StandingDenial,
}

impl Answer {
    fn policies(self) -> PolicyList {
        let ready = |guest: ScriptedPolicy| PolicyState::Ready(Arc::new(guest));
        let state = match self {
            Self::NoPolicy | Self::StandingDenial => return PolicyList::default(),
            Self::Allowed => ready(ScriptedPolicy::allowing()),
            Self::Mutated => ready(ScriptedPolicy::allowing().with_patch(set_priority_class)),
            Self::Denied | Self::JustDeleted => ready(denying("cluster.spec")),
            Self::DeniedForLabel => ready(denying("owner.metadata.labels")),
            Self::Warned | Self::Audited => ready(denying("cluster.spec").with_patch(set_priority_class)),
            Self::Loading => PolicyState::Loading,
            Self::NeverLoaded(_) => PolicyState::Broken("its source is missing".to_owned()),
            Self::Crashing(_) => ready(crashing()),
        };
        let mut spec = RayPolicySpec::default();
        match self {
            Self::Warned => spec.action = Action::Warn,
            Self::Audited => spec.action = Action::Audit,
            Self::NeverLoaded(on_failure) | Self::Crashing(on_failure) => spec.failure_policy = on_failure,
            _ => {}
        }
        let mut policy = Policy::new("rule", spec, state);
        if self == Self::JustDeleted {
            policy.expires = Some(seconds_after(NOW, 30));
        }
        policy.into()
    }
}

fn denying(field: &'static str) -> ScriptedPolicy {
    ScriptedPolicy::new(move |_| Ok(vec![Violation::new(field, "is not allowed")]))
}

fn crashing() -> ScriptedPolicy {
    ScriptedPolicy::new(|_| Err(Fault::Crashed("a trap".into())))
}

fn set_priority_class(subject: &Subject) -> Value {
    let mut templates = vec![
        "/cluster/spec/headGroupSpec/template",
        "/cluster/spec/workerGroupSpecs/0/template",
    ];
    if &*subject.templates != "[]" {
        templates.push("/templates/0");
    }
    let add = |template| json!({"op": "add", "path": format!("{template}/spec/priorityClassName"), "value": MUTATION});
    templates.into_iter().map(add).collect()
}

/// Each of these answers lets a workload through as it is, and without a word.
const SILENT_PASSES: &[Answer] = &[NoPolicy, Allowed, Audited, NeverLoaded(Ignore), Crashing(Ignore)];
const DENIALS: &[Answer] = &[Denied, DeniedForLabel];
const FAULTS: &[Answer] = &[NeverLoaded(Fail), Crashing(Fail)];

/// One resource, with what its controller sees and remembers.
struct Scene {
    resource: Value,
    world: Objects,
    mode: ScriptedMode,
    job_memory: job::Memory,
    cluster_memory: cluster::Memory,
    pool_memory: pool::Memory,
    service_memory: service::Memory,
}

impl Scene {
    fn new(kind: &Kind, name: &str, patch: Value) -> Self {
        let metadata = json!({"ownerReferences": null, "generation": 1, "creationTimestamp": ago(10)});
        let resource = with(object(kind, name, ""), json!({"metadata": metadata}));
        Self {
            resource: with(resource, patch),
            world: Objects(Vec::new()),
            mode: ScriptedMode::planning(json!({"cluster": {"create": []}})),
            job_memory: Default::default(),
            cluster_memory: Default::default(),
            pool_memory: Default::default(),
            service_memory: Default::default(),
        }
    }

    /// Returns the whole of the first decision. Unless that starts work, the effects and the statuses of the next two
    /// follow, since a controller may take several steps, and holds a small change of status back for a moment.
    fn decisions_under(mut self, answer: Answer) -> Vec<String> {
        if answer == Answer::StandingDenial {
            self.reconcile(NOW, &Answer::Denied.policies());
            self.reconcile(NOW, &Answer::Denied.policies());
        }
        let policies = answer.policies();
        let mut all = self.reconcile(NOW, &policies);
        for seconds in [5, 10] {
            if all.iter().any(|line| line.contains("create ")) {
                break;
            }
            for line in self.reconcile(seconds_after(NOW, seconds), &policies) {
                if !line.starts_with("wake") {
                    all.push(format!("then {line}"));
                }
            }
        }
        all
    }

    fn reconcile(&mut self, now: Timestamp, policies: &PolicyList) -> Vec<String> {
        match self.resource["kind"].as_str().unwrap() {
            "RayJob" => self.reconcile_job(now, policies),
            "RayCluster" => self.reconcile_cluster(now, policies),
            "RayClusterPool" => self.reconcile_pool(now, policies),
            _ => self.reconcile_service(now, policies),
        }
    }

    /// Ray, if it is asked, says that the job runs.
    fn reconcile_job(&mut self, now: Timestamp, policies: &PolicyList) -> Vec<String> {
        let job: RayJob = parse(&self.resource);
        let config = &Config::default();
        let sources = job::Sources {
            now,
            config,
            world: &self.world,
            modes: &self.mode,
            policies,
            ray: None,
        };
        let (unanswered, _) = job::decide(&job::observe(&job, &self.job_memory, sources));
        let running = job::Answer::Given {
            session: "s1".to_owned(),
            job: Some(JobRecord::from(JobStatus::Running)),
        };
        let view = unanswered.ray.map(|task| job::RayView::new(&task, running, now));
        let sources = job::Sources {
            ray: view.as_ref(),
            ..sources
        };
        let (decision, memory) = job::decide(&job::observe(&job, &self.job_memory, sources));
        self.job_memory = memory;
        self.carry_out(decision.kubernetes, describe_job)
    }

    fn reconcile_cluster(&mut self, now: Timestamp, policies: &PolicyList) -> Vec<String> {
        let config = &Config::default();
        let sources = cluster::Sources {
            now,
            config,
            world: &self.world,
            policies,
            new_token: &String::new,
        };
        let (decision, memory) = cluster::decide(&cluster::observe(
            &parse(&self.resource),
            &self.cluster_memory,
            &sources,
        ));
        self.cluster_memory = memory;
        self.carry_out(decision, |status| {
            format!("{} {}", status.state, cause_in(&status.reason))
        })
    }

    fn reconcile_pool(&mut self, now: Timestamp, policies: &PolicyList) -> Vec<String> {
        let config = &Config::default();
        let sources = pool::Sources {
            now,
            config,
            world: &self.world,
            policies,
            inspections: &Default::default(),
        };
        let (decision, memory) = pool::decide(&pool::observe(&parse(&self.resource), &self.pool_memory, &sources));
        self.pool_memory = memory;
        self.carry_out(decision.kubernetes, |status| readiness(&status.conditions))
    }

    fn reconcile_service(&mut self, now: Timestamp, policies: &PolicyList) -> Vec<String> {
        let config = &Config::default();
        let sources = service::Sources {
            now,
            config,
            world: &self.world,
            policies,
            reports: &Default::default(),
        };
        let (decision, memory) = service::decide(&service::observe(
            &parse(&self.resource),
            &self.service_memory,
            &sources,
        ));
        self.service_memory = memory;
        self.carry_out(decision.kubernetes, |status| readiness(&status.conditions))
    }

    /// Stores what the decision writes to the resource, and the Services that it creates. Returns it as lines.
    fn carry_out<S: Serialize>(&mut self, decision: Decision<S>, describe: impl Fn(&S) -> String) -> Vec<String> {
        let mut lines = lines(&decision, describe);
        for (effect, line) in decision.effects.into_iter().zip(&mut lines) {
            match effect {
                Effect::Patch(draft) if self.resource["kind"] == *draft.target.kind.kind => {
                    json_patch::merge(&mut self.resource, &draft.body);
                }
                Effect::Create(draft) if draft.target.kind == Kind::SERVICE => self.world.0.push(draft.body),
                Effect::Create(draft) | Effect::Apply(draft) => {
                    // A service's cluster has a generated name.
                    if draft.target.kind == Kind::RAY_CLUSTER {
                        *line = "create RayCluster".to_owned();
                    }
                    if draft.body["spec"].to_string().contains(MUTATION) {
                        line.push_str(", mutated");
                    }
                }
                _ => {}
            }
        }
        if let Some(status) = decision.status {
            self.resource["status"] = json!(status);
        }
        lines
    }
}

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

/// Names the kind of cause in a status, so that no table depends on the words of a message.
fn cause_in(text: &str) -> String {
    match Cause::from_status(text).kind {
        CauseKind::Unknown => String::new(),
        kind => format!("[{kind:?}]"),
    }
}

fn describe_job(status: &RayJobStatus) -> String {
    // While Ray runs the job, a hold shows in this condition.
    if status.phase == Phase::Running
        && let Some(policies_met) = status.conditions.get(condition::POLICIES_MET)
    {
        return format!("Running {}", policies_met.reason);
    }
    format!("{} {}", status.phase, cause_in(&status.message))
}

fn readiness(conditions: &condition::Conditions) -> String {
    match conditions.get(condition::READY) {
        Some(ready) => format!("{} {}", ready.reason, cause_in(&ready.message)),
        None => String::new(),
    }
}

fn cluster_spec() -> Value {
    let workers = json!([{"groupName": "small", "replicas": 1, "maxReplicas": 5, "template": template()}]);
    json!({"rayVersion": "2.9.0", "headGroupSpec": {"template": template()}, "workerGroupSpecs": workers})
}

fn new_job() -> Scene {
    let spec = json!({"entrypoint": "true", "submissionMode": "Mode", "rayClusterSpec": cluster_spec()});
    Scene::new(&Kind::RAY_JOB, "job", json!({"spec": spec}))
}

/// Returns a job that Ray runs, and whose mode has just begun to ask for a batch Job.
fn running_job_with_new_work() -> Scene {
    let record = json!({
        "uid": "job", "number": 1, "jobId": "id", "cluster": "ray", "session": "s1", "head": "head",
        "mode": "Mode", "revision": "r1", "seal": ":seal",
    });
    let metadata = json!({"finalizers": [keys::JOB_FINALIZER], "annotations": {keys::ATTEMPT: record.to_string()}});
    let status = json!({
        "jobDeploymentStatus": "Running", "jobStatus": "RUNNING", "jobId": "id", "rayClusterName": "ray",
        "startTime": ago(10),
    });
    let mut scene = new_job();
    scene.resource = with(scene.resource, json!({"metadata": metadata, "status": status}));
    scene.world.0.push(with(
        object(&Kind::RAY_CLUSTER, "ray", "job"),
        json!({"spec": cluster_spec()}),
    ));
    scene.world.0.push(ready_pod("head", "ray", "head", keys::HEAD_GROUP));
    scene.mode = ScriptedMode::planning(json!({"status": {"phase": "Running"}}));
    scene.reconcile(NOW, &PolicyList::default());

    let spec = json!({"template": template()});
    let batch_job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "extra"}, "spec": spec});
    let planned = PlannedObject {
        policy: ObjectPolicy::Apply,
        object: Json::of(&batch_job),
    };
    scene.mode = ScriptedMode::planning(json!({"status": {"phase": "Running"}, "objects": [planned]}));
    // A real mode's plan changes only with its snapshot, so the remembered plan must go.
    scene.job_memory = job::Memory::default();
    scene
}

fn new_cluster() -> Scene {
    Scene::new(&Kind::RAY_CLUSTER, "ray", json!({"spec": cluster_spec()}))
}

/// Returns a cluster that became ready before there was any policy, and that has just lost its worker.
fn established_cluster() -> Scene {
    let mut scene = new_cluster();
    scene.world.0.push(ready_pod("head", "ray", "head", keys::HEAD_GROUP));
    scene.world.0.push(ready_pod("worker", "ray", "worker", "small"));
    // The first decision creates the Service, and the second writes the status.
    scene.reconcile(NOW, &PolicyList::default());
    scene.reconcile(NOW, &PolicyList::default());
    assert_eq!(scene.resource["status"]["state"], "ready");
    scene.world.0.retain(|object| object["metadata"]["name"] != "worker");
    scene
}

/// Returns the established cluster after an edit to its spec.
fn edited_cluster() -> Scene {
    let mut scene = established_cluster();
    scene.resource["metadata"]["generation"] = json!(2);
    scene.resource["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["image"] = json!("other");
    scene
}

fn new_pool() -> Scene {
    let spec = json!({"replicas": 1, "rayClusterSpec": cluster_spec()});
    Scene::new(&Kind::RAY_CLUSTER_POOL, "pool", json!({"spec": spec}))
}

fn new_service() -> Scene {
    let spec = json!({"serveConfigV2": "applications: []", "rayClusterConfig": cluster_spec()});
    let metadata = json!({"finalizers": [keys::SERVICE_FINALIZER]});
    Scene::new(
        &Kind::RAY_SERVICE,
        "service",
        json!({"metadata": metadata, "spec": spec}),
    )
}

/// Checks that each answer in a row leads to that row's decisions.
#[track_caller]
fn check(scene: fn() -> Scene, table: &[(&[Answer], &[&str])]) {
    let mut rows = Vec::new();
    for (answers, expected) in table {
        for answer in *answers {
            let name: &str = format!("{answer:?}").leak();
            rows.push((name, scene().decisions_under(*answer), *expected));
        }
    }
    assert_rows(rows);
}

#[test]
fn a_new_job() {
    let record = "patch RayJob job: annotations, finalizers";
    let created = "then event CreatedRayCluster";
    check(
        new_job,
        &[
            (
                SILENT_PASSES,
                &[record, "status Initializing", "then create RayCluster", created],
            ),
            (
                &[Mutated],
                &[
                    record,
                    "status Initializing",
                    "then create RayCluster, mutated",
                    created,
                ],
            ),
            (
                &[Warned],
                &[
                    record,
                    "warning PolicyWarning",
                    "status Initializing",
                    "then create RayCluster",
                    created,
                ],
            ),
            (
                DENIALS,
                &[
                    "patch RayJob job: annotations",
                    "warning RefusedByPolicy",
                    "status ValidationFailed [DeniedByPolicy]",
                ],
            ),
            (&[Loading], &["status ", "wake in 5 s", "then status [Loading]"]),
            (
                FAULTS,
                &["warning PolicyUnavailable", "status [PolicyFault]", "wake in 1 s"],
            ),
            (
                &[JustDeleted],
                &[
                    "warning PolicyUnavailable",
                    "status [PolicyBeingReplaced]",
                    "wake in 30 s",
                ],
            ),
            (
                &[StandingDenial],
                &[
                    "warning RefusedByPolicy",
                    "status ValidationFailed [DeniedByDeletedPolicy]",
                ],
            ),
        ],
    );
}

#[test]
fn a_running_job_with_new_work() {
    let created = "event CreatedRayJobSubmitter";
    check(
        running_job_with_new_work,
        &[
            (SILENT_PASSES, &["create Job extra", created]),
            (&[Mutated], &["create Job extra, mutated", created]),
            (&[Warned], &["warning PolicyWarning", "create Job extra", created]),
            (
                DENIALS,
                &[
                    "patch RayJob job: annotations",
                    "warning RefusedByPolicy",
                    "status Running RefusedByPolicy",
                ],
            ),
            (&[Loading], &[]),
            (
                FAULTS,
                &[
                    "warning PolicyUnavailable",
                    "status Running PolicyUnavailable",
                    "wake in 1 s",
                ],
            ),
            (
                &[JustDeleted],
                &[
                    "warning PolicyUnavailable",
                    "status Running PolicyUnavailable",
                    "wake in 30 s",
                ],
            ),
            (
                &[StandingDenial],
                &["warning RefusedByPolicy", "status Running RefusedByPolicy"],
            ),
        ],
    );
}

/// This is the resync that every decision about a valid cluster asks for.
const RESYNC: &str = "wake in 300 s";
const GETS_WORKER: &[&str] = &["create Pod in small", "event CreatedWorkerPod", RESYNC];
const GETS_MUTATED_WORKER: &[&str] = &["create Pod in small, mutated", "event CreatedWorkerPod", RESYNC];

#[test]
fn a_new_cluster() {
    let service = ["create Service ray-head-svc", "event CreatedService"].as_slice();
    let head = ["create Pod in headgroup", "event CreatedHeadPod"].as_slice();
    let mutated_head = ["create Pod in headgroup, mutated", "event CreatedHeadPod"].as_slice();
    check(
        new_cluster,
        &[
            (SILENT_PASSES, &[service, head, GETS_WORKER].concat()),
            (&[Mutated], &[service, mutated_head, GETS_MUTATED_WORKER].concat()),
            (
                &[Warned],
                &[&["warning PolicyWarning"], service, head, GETS_WORKER].concat(),
            ),
            (
                DENIALS,
                &[
                    "patch RayCluster ray: annotations",
                    "warning RefusedByPolicy",
                    RESYNC,
                    "then status [DeniedByPolicy]",
                ],
            ),
            (&[Loading], &["wake in 2 s", "then status [Loading]"]),
            (
                FAULTS,
                &["warning PolicyUnavailable", "wake in 1 s", "then status [PolicyFault]"],
            ),
            (
                &[JustDeleted],
                &[
                    "warning PolicyUnavailable",
                    "wake in 2 s",
                    "then status [PolicyBeingReplaced]",
                ],
            ),
            (
                &[StandingDenial],
                &[
                    "warning RefusedByPolicy",
                    "wake in 2 s",
                    "then status [DeniedByDeletedPolicy]",
                ],
            ),
        ],
    );
}

/// The denial of an established cluster is not stored, so there is no row for a standing one.
#[test]
fn an_established_cluster_that_has_lost_a_worker() {
    check(
        established_cluster,
        &[
            (SILENT_PASSES, GETS_WORKER),
            (&[Mutated], GETS_MUTATED_WORKER),
            (&[Warned], &[&["warning PolicyWarning"], GETS_WORKER].concat()),
            (
                &[Denied],
                &[
                    "warning RefusedByPolicy",
                    "wake in 2 s",
                    "then status ready [DeniedByPolicy]",
                ],
            ),
            (&[DeniedForLabel], GETS_WORKER),
            (&[Loading], &["wake in 2 s", "then status ready [Loading]"]),
            (
                &[NeverLoaded(Fail)],
                &["create Pod in small", "event CreatedWorkerPod", "wake in 1 s"],
            ),
            // A new worker would lack whatever the guest has given to the other Pods.
            (&[Crashing(Fail)], &["wake in 1 s", "then status ready [PolicyFault]"]),
            (
                &[JustDeleted],
                &["wake in 2 s", "then status ready [PolicyBeingReplaced]"],
            ),
        ],
    );
}

#[test]
fn an_edited_cluster_that_has_lost_a_worker() {
    check(
        edited_cluster,
        &[
            (SILENT_PASSES, GETS_WORKER),
            (&[Mutated], GETS_MUTATED_WORKER),
            (&[Warned], &[&["warning PolicyWarning"], GETS_WORKER].concat()),
            (
                DENIALS,
                &[
                    "patch RayCluster ray: annotations",
                    "warning RefusedByPolicy",
                    RESYNC,
                    "then status ready [DeniedByPolicy]",
                ],
            ),
            (&[Loading], &["wake in 2 s", "then status ready [Loading]"]),
            (
                FAULTS,
                &[
                    "warning PolicyUnavailable",
                    "wake in 1 s",
                    "then status ready [PolicyFault]",
                ],
            ),
            (
                &[JustDeleted],
                &[
                    "warning PolicyUnavailable",
                    "wake in 2 s",
                    "then status ready [PolicyBeingReplaced]",
                ],
            ),
            (
                &[StandingDenial],
                &[
                    "warning RefusedByPolicy",
                    "wake in 2 s",
                    "then status ready [DeniedByDeletedPolicy]",
                ],
            ),
        ],
    );
}

#[test]
fn a_pool() {
    let created = "event CreatedRayCluster";
    check(
        new_pool,
        &[
            (SILENT_PASSES, &["create RayCluster", created]),
            (&[Mutated], &["create RayCluster, mutated", created]),
            (&[Warned], &["warning PolicyWarning", "create RayCluster", created]),
            (
                DENIALS,
                &["warning RefusedByPolicy", "status RefusedByPolicy [DeniedByPolicy]"],
            ),
            (&[Loading], &["status PolicyUnavailable [Loading]"]),
            (
                FAULTS,
                &[
                    "warning PolicyUnavailable",
                    "status PolicyUnavailable [PolicyFault]",
                    "wake in 1 s",
                ],
            ),
            (
                &[JustDeleted],
                &[
                    "warning PolicyUnavailable",
                    "status PolicyUnavailable [PolicyBeingReplaced]",
                    "wake in 30 s",
                ],
            ),
            (
                &[StandingDenial],
                &[
                    "warning RefusedByPolicy",
                    "status RefusedByPolicy [DeniedByDeletedPolicy]",
                ],
            ),
        ],
    );
}

#[test]
fn a_service() {
    let starts = [
        "status Initializing",
        "then create RayCluster",
        "then event CreatedRayCluster",
    ]
    .as_slice();
    check(
        new_service,
        &[
            (SILENT_PASSES, starts),
            // A service's cluster is created as it was written, and mutates its own Pods.
            (&[Mutated], starts),
            (&[Warned], &[&["warning PolicyWarning"], starts].concat()),
            (
                DENIALS,
                &[
                    "patch RayService service: annotations",
                    "warning RefusedByPolicy",
                    "status ValidationFailed [DeniedByPolicy]",
                ],
            ),
            (&[Loading], &["status Initializing"]),
            (
                FAULTS,
                &[
                    "warning PolicyUnavailable",
                    "status Initializing [PolicyFault]",
                    "wake in 1 s",
                ],
            ),
            (
                &[JustDeleted],
                &[
                    "warning PolicyUnavailable",
                    "status Initializing [PolicyBeingReplaced]",
                    "wake in 30 s",
                ],
            ),
            (
                &[StandingDenial],
                &[
                    "warning RefusedByPolicy",
                    "status ValidationFailed [DeniedByDeletedPolicy]",
                ],
            ),
        ],
    );
}

/// A gate that is passed again and again, under one policy whose guest counts its calls.
struct CountingGate {
    guest: Arc<ScriptedPolicy>,
    policy: Policy,
    last: LastReview,
}

/// What came of one passage through the gate.
struct Passage {
    is_reviewed: bool,
    permission: Result<(), Hold>,
    wake_at: Option<Timestamp>,
}

impl CountingGate {
    fn new(guest: ScriptedPolicy) -> Self {
        let guest = Arc::new(guest);
        let policy = Policy::new("rule", RayPolicySpec::default(), PolicyState::Ready(guest.clone()));
        Self {
            guest,
            policy,
            last: LastReview::default(),
        }
    }

    fn pass(&mut self, now: Timestamp, workload: Workload) -> Passage {
        let config = Config::default();
        let policies = PolicyList::from(self.policy.clone());
        let selection = policies.select(&Meta::default());
        let world = crate::testing::Objects(Vec::new());
        let gate = Gate::new(
            now,
            &config,
            &world,
            &policies,
            selection,
            PolicyRefusal::default(),
            String::new,
        );
        let mut actions = Actions::new(now, Pacing::default());
        let calls_before = self.guest.validations();
        let checked = gate.check(&mut self.last, &mut actions, || workload);
        let (decision, _) = actions.finish::<()>(None);
        Passage {
            is_reviewed: self.guest.validations() > calls_before,
            permission: checked.permission,
            wake_at: decision.wake_at,
        }
    }
}

/// Returns the workload of a job with a submitter.
fn workload() -> Workload {
    let submitter = Template {
        name: "submitter".to_owned(),
        template: template().into(),
        count: 1,
    };
    Workload::of_job(&parse(&new_job().resource), vec![submitter]).unwrap()
}

fn cluster_of(workload: &mut Workload) -> &mut RayCluster {
    workload.cluster.as_mut().unwrap()
}

#[test]
fn a_review_is_reused_while_the_workload_is_the_same() {
    for guest in [ScriptedPolicy::allowing(), denying("cluster.spec")] {
        let mut gate = CountingGate::new(guest);
        let first = gate.pass(NOW, workload());
        assert!(first.is_reviewed);

        // The API server changes a cluster's version with each write of its status.
        let mut same = workload();
        cluster_of(&mut same).metadata.resource_version = "2".into();
        let next_day = gate.pass(seconds_after(NOW, 86_400), same);
        assert!(!next_day.is_reviewed);
        assert_eq!(next_day.permission, first.permission);
        assert_eq!(next_day.wake_at, None);
    }
}

#[test]
fn a_change_to_any_part_of_the_workload_is_reviewed() {
    type Edit = fn(&mut Workload);
    fn tags() -> rayprism_api::tags::Tags {
        parse(&json!({"team": "a"}))
    }
    fn one_cpu() -> Value {
        json!({"spec": {"containers": [{"name": "ray", "resources": {"limits": {"cpu": "1"}}}]}})
    }
    let edits: [(&str, Edit); _] = [
        ("owner", |workload| {
            workload.owner = Json::of(&with(workload.owner.value(), json!({"spec": {"backoffLimit": 1}})));
        }),
        ("no cluster", |workload| workload.cluster = None),
        ("cluster's name", |workload| {
            cluster_of(workload).metadata.name = "other".into()
        }),
        ("cluster's namespace", |workload| {
            cluster_of(workload).metadata.namespace = "other".into()
        }),
        ("cluster's labels", |workload| {
            cluster_of(workload).metadata.labels = tags()
        }),
        ("cluster's annotations", |workload| {
            cluster_of(workload).metadata.annotations = tags()
        }),
        ("cluster's spec", |workload| {
            cluster_of(workload).spec = Json::of(&with(cluster_spec(), json!({"rayVersion": "2.55.0"})));
        }),
        ("no template", |workload| workload.templates.clear()),
        ("template's name", |workload| {
            workload.templates[0].name = "other".into()
        }),
        ("template's Pod", |workload| {
            workload.templates[0].template = one_cpu().into()
        }),
        ("template's count", |workload| workload.templates[0].count = 2),
        ("request", |workload| {
            workload.request = Some(Json::of(&json!({"entrypoint": "false"})))
        }),
        ("reserved", |workload| {
            workload.reserved = Resources::of_pod(&parse(&one_cpu()))
        }),
        ("has_quota", |workload| workload.has_quota = true),
        ("cluster_field", |workload| workload.cluster_field = "spec"),
        ("reach", |workload| workload.reach = Reach::NOTHING),
        ("should_warn_author", |workload| workload.should_warn_author = false),
    ];
    for (part, edit) in edits {
        let mut gate = CountingGate::new(ScriptedPolicy::allowing());
        gate.pass(NOW, workload());
        let mut edited = workload();
        edit(&mut edited);
        assert!(gate.pass(NOW, edited.clone()).is_reviewed, "{part}");
        assert!(!gate.pass(NOW, edited).is_reviewed, "{part}");
    }
}

#[test]
fn a_change_to_the_policy_is_reviewed() {
    let mut gate = CountingGate::new(ScriptedPolicy::allowing());
    gate.pass(NOW, workload());
    gate.policy.generation += 1;
    assert!(gate.pass(NOW, workload()).is_reviewed);
}

#[test]
fn a_faulty_guest_is_tried_again_after_a_backoff_that_doubles() {
    let mut gate = CountingGate::new(crashing());
    let mut now = NOW;
    for delay in [1, 2, 4] {
        let retry_at = seconds_after(now, delay);
        let failed = gate.pass(now, workload());
        assert!(failed.is_reviewed);
        assert!(matches!(failed.permission, Err(Hold::Unavailable(_))));
        assert_eq!(failed.wake_at, Some(retry_at));

        let too_early = gate.pass(after(now, SignedDuration::from_millis(999)), workload());
        assert!(!too_early.is_reviewed);
        assert_eq!(too_early.permission, failed.permission);
        assert_eq!(too_early.wake_at, Some(retry_at));
        now = retry_at;
    }
}

#[test]
fn a_guest_that_recovers_is_not_called_again() {
    let has_failed = AtomicBool::new(false);
    let mut gate = CountingGate::new(ScriptedPolicy::new(move |_| {
        if has_failed.swap(true, Ordering::Relaxed) {
            return Ok(Vec::new());
        }
        Err(Fault::OverLimit("it ran out of time".into()))
    }));
    assert!(gate.pass(NOW, workload()).permission.is_err());

    let recovered = gate.pass(seconds_after(NOW, 1), workload());
    assert_eq!(recovered.permission, Ok(()));
    assert_eq!(recovered.wake_at, None);
    assert!(!gate.pass(seconds_after(NOW, 600), workload()).is_reviewed);
}

#[test]
fn an_edit_does_not_wait_for_the_backoff() {
    let mut gate = CountingGate::new(crashing());
    gate.pass(NOW, workload());
    let edited = gate.pass(
        NOW,
        Workload {
            request: None,
            ..workload()
        },
    );
    assert!(edited.is_reviewed);
    assert_eq!(edited.wake_at, Some(seconds_after(NOW, 1)));
}
