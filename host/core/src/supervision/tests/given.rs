//! A job or a cluster whose decisions are carried out on a list of objects.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use rayprism_api::guest::{Event, Fault, JobRecord, Plan, Snapshot};
use rayprism_api::supervision::{CallAnswer, Lookup, SupervisionRecord};
use rayprism_api::{JobStatus, Json, Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayJob, keys};
use serde_json::{Value, json};

use crate::config::Config;
use crate::decision::{Decision, Effect};
use crate::failed_writes::WriteError;
use crate::job::{self, Answer, LogOutcome, RayView};
use crate::lookups::{LookupResult, look_up_among};
use crate::names::content_hash;
use crate::policy::{Policy, PolicyState};
use crate::supervision::CallTask;
use crate::testing::guests::{PolicyList, ScriptedMode, ScriptedPolicy};
use crate::testing::{NOW, Objects, ago, ready_pod, template, with};
use crate::time::seconds_after;
use crate::world::World;
use crate::{cluster, supervision};

/// The views that a supervisor has been called with.
pub type Views = Arc<Mutex<Vec<Value>>>;

pub struct Life {
    pub now: Timestamp,
    /// The workload is the first.
    pub objects: Objects,
    pub policies: PolicyList,
    pub mode: ScriptedMode,
    /// What Ray has under the job's id.
    pub in_ray: Option<JobRecord>,
    pub events: Vec<Event>,
    /// Whether the API server takes a patch of the job.
    pub has_room_for_records: bool,
    job_memory: job::Memory,
    cluster_memory: cluster::Memory,
    ray: Option<RayView>,
    version: u32,
}

pub fn config_map() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap"})
}

/// What each supervisor here declares, and its policy grants.
fn needs() -> Value {
    let batch_job = json!({"apiVersion": "batch/v1", "kind": "Job"});
    let ray_job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob"});
    json!({
        "supervises": ["RayJob", "RayCluster"],
        "reads": ["cluster"],
        "looksUp": [config_map()],
        "creates": [config_map(), batch_job, ray_job],
        "calls": ["hook"],
    })
}

pub fn grants() -> Value {
    json!({
        "source": {},
        "readableKinds": [config_map()],
        "allowedKinds": needs()["creates"],
        "endpoints": [{"name": "hook", "url": "http://hook.test"}],
    })
}

/// Returns a plan that runs the job on its cluster, and takes Ray's result.
pub fn plain_plan(snapshot: &Snapshot) -> Value {
    let phase = match snapshot.ray.job.record().map(|record| record.status) {
        Some(JobStatus::Succeeded) => "Complete",
        Some(JobStatus::Failed) => "Failed",
        _ if snapshot.cluster.live.is_some() => "Running",
        _ => "Initializing",
    };
    let message = snapshot.ray.job.record().map(|record| &record.message);
    json!({"cluster": {"create": []}, "status": {"phase": phase, "retry": "newCluster", "message": message}})
}

pub fn mode(planner: impl Fn(&Snapshot) -> Value + Send + Sync + 'static) -> ScriptedMode {
    let mut mode = ScriptedMode::new(move |snapshot| Ok(Json::of(&planner(snapshot)).parse::<Plan>("").unwrap()));
    mode.spec = serde_json::from_value(grants()).unwrap();
    mode
}

impl Life {
    pub fn of_job(spec: Value) -> Self {
        let cluster = json!({"headGroupSpec": {"template": template()}});
        let usual = json!({"entrypoint": "true", "submissionMode": "Mode", "rayClusterSpec": cluster});
        Self::of(Kind::RAY_JOB, with(usual, spec))
    }

    pub fn of_cluster() -> Self {
        Self::of(Kind::RAY_CLUSTER, json!({"headGroupSpec": {"template": template()}}))
    }

    fn of(kind: Kind, spec: Value) -> Self {
        let metadata =
            json!({"namespace": "n", "name": "work", "uid": "work", "generation": 1, "creationTimestamp": ago(0)});
        let workload = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec});
        Self {
            now: NOW,
            objects: Objects(vec![workload]),
            policies: PolicyList::default(),
            mode: mode(plain_plan),
            in_ray: None,
            events: Vec::new(),
            has_room_for_records: true,
            job_memory: job::Memory::default(),
            cluster_memory: cluster::Memory::default(),
            ray: None,
            version: 0,
        }
    }

    /// Adds a supervisor, after those that there are. `spec` adds to its RayPolicy's.
    pub fn supervisor_with(
        &mut self,
        name: &str,
        spec: Value,
        answer: impl Fn(&Value) -> Result<Value, Fault> + Send + Sync + 'static,
    ) -> Views {
        let views = Views::default();
        let recorded = views.clone();
        let guest = ScriptedPolicy::supervising(needs(), move |view| {
            recorded.lock().push(view.clone());
            answer(view)
        });
        self.policy(name, spec, guest);
        views
    }

    pub fn supervisor(&mut self, name: &str, answer: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Views {
        self.supervisor_with(name, json!({}), move |view| Ok(answer(view)))
    }

    pub fn policy(&mut self, name: &str, spec: Value, guest: ScriptedPolicy) {
        let order = json!({"order": self.policies.0.len()});
        let spec = serde_json::from_value(with(with(grants(), order), spec)).unwrap();
        let mut policy = Policy::new(name, spec, PolicyState::Ready(Arc::new(guest)));
        policy.created = self.now;
        self.policies.0.push(Arc::new(policy));
    }

    pub fn workload(&self) -> &Value {
        &self.objects.0[0]
    }

    pub fn exists(&self) -> bool {
        self.objects
            .0
            .first()
            .is_some_and(|first| first["metadata"]["uid"] == "work")
    }

    pub fn status(&self) -> &Value {
        &self.workload()["status"]
    }

    pub fn phase(&self) -> &str {
        self.status()["jobDeploymentStatus"].as_str().unwrap_or_default()
    }

    pub fn message(&self) -> &str {
        self.status()["message"].as_str().unwrap_or_default()
    }

    pub fn record(&self) -> SupervisionRecord {
        let metadata: Meta = Json::of(&self.workload()["metadata"]).parse("").unwrap();
        SupervisionRecord::unverified(&metadata).unwrap_or_default()
    }

    /// Returns the objects of that kind besides the workload.
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        let is_wanted = |object: &&Value| object["kind"] == kind && object["metadata"]["uid"] != "work";
        self.objects.0.iter().filter(is_wanted).collect()
    }

    /// Returns the messages of the events with that reason.
    pub fn said(&self, reason: &str) -> Vec<&str> {
        let events = self.events.iter().filter(|event| event.reason == reason);
        events.map(|event| event.message.as_str()).collect()
    }

    pub fn edit(&mut self, patch: Value) {
        self.patch(0, &patch);
        self.settle();
    }

    /// Creates or replaces an object, as someone else would.
    pub fn put(&mut self, object: Value) {
        self.remove(
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap(),
        );
        self.create(with(json!({"metadata": {"namespace": "n"}}), object));
        self.settle();
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        let objects = &mut self.objects.0;
        objects.retain(|object| object["kind"] != kind || object["metadata"]["name"] != name);
    }

    pub fn pass(&mut self, seconds: u32) {
        self.now = seconds_after(self.now, seconds);
        self.settle();
    }

    /// Ends the attempt's job in Ray. A later attempt finds no job there.
    pub fn end_in_ray(&mut self, status: JobStatus, message: &str) {
        self.in_ray = Some(JobRecord {
            message: message.to_owned(),
            exit_code: Some(if status == JobStatus::Failed { 3 } else { 0 }),
            ..status.into()
        });
        self.settle();
    }

    pub fn fail(&mut self) {
        self.end_in_ray(JobStatus::Failed, "Job entrypoint command failed with exit code 3");
    }

    pub fn restart_operator(&mut self) {
        self.job_memory = job::Memory::default();
        self.cluster_memory = cluster::Memory::default();
        self.settle();
    }

    fn memory(&mut self) -> &mut supervision::Memory {
        if self.exists() && self.workload()["kind"] == "RayCluster" {
            &mut self.cluster_memory.supervision
        } else {
            &mut self.job_memory.supervision
        }
    }

    pub fn due_calls(&mut self) -> Vec<CallTask> {
        self.memory().tasks.calls.clone()
    }

    pub fn due_keys(&mut self) -> Vec<String> {
        self.due_calls().into_iter().map(|task| task.id.key).collect()
    }

    pub fn policy_failures(&mut self) -> Vec<String> {
        self.memory().policy_failures().map(ToString::to_string).collect()
    }

    /// Answers the first call that is due.
    pub fn answer(&mut self, status: u16, body: &str) {
        let task = self.due_calls().remove(0);
        let answer = CallAnswer {
            status,
            body: body.to_owned(),
            truncated: false,
        };
        let now = self.now;
        self.memory().record_call(task.id, Ok(answer), now);
        self.settle();
    }

    /// Reconciles until a decision changes nothing.
    pub fn settle(&mut self) {
        for _ in 0..100 {
            if !self.exists() || !self.reconcile() {
                return;
            }
        }
        panic!("it does not come to rest: {}", self.workload());
    }

    /// Makes one decision and carries it out. Returns whether anything has changed.
    fn reconcile(&mut self) -> bool {
        let config = Config::default();
        let world = Sealing(&self.objects);
        let text = self.workload().to_string();
        if self.workload()["kind"] == "RayCluster" {
            let sources = cluster::Sources {
                now: self.now,
                config: &config,
                world: &world,
                policies: &self.policies,
                new_token: &String::new,
            };
            let resource = serde_json::from_str(&text).unwrap();
            let (decision, memory) = cluster::decide(&cluster::observe(&resource, &self.cluster_memory, &sources));
            self.cluster_memory = memory;
            return self.carry_out(decision);
        }
        let sources = job::Sources {
            now: self.now,
            config: &config,
            world: &world,
            modes: &self.mode,
            policies: &self.policies,
            ray: self.ray.as_ref(),
        };
        let resource = serde_json::from_str(&text).unwrap();
        let (decision, memory) = job::decide(&job::observe(&resource, &self.job_memory, sources));
        self.job_memory = memory;
        let has_news = self.answer_tasks(&decision);
        let patches_job = |effect: &&Effect| effect.written().is_some_and(|target| target.kind == Kind::RAY_JOB);
        if !self.has_room_for_records
            && let Some(patch) = decision.kubernetes.effects.iter().find(patches_job)
        {
            let pacing = &mut self.job_memory.pacing;
            pacing
                .failed_writes
                .record_failure(patch, WriteError::Invalid, "too long".to_owned(), self.now);
            return true;
        }
        self.carry_out(decision.kubernetes) || has_news
    }

    /// Saves the log and asks Ray, as the decision wants. Returns whether that gives anything new.
    fn answer_tasks(&mut self, decision: &job::JobDecision) -> bool {
        if let Some(task) = &decision.log {
            self.job_memory.saved_log = Some(LogOutcome {
                request: task.request,
                failures: Vec::new(),
                shortfall: None,
            });
        }
        let Some(task) = &decision.ray else {
            return decision.log.is_some();
        };
        if self.ray.as_ref().is_some_and(|view| view.subject != task.subject) {
            self.in_ray = None;
        }
        if task.stop {
            self.in_ray = Some(JobStatus::Stopped.into());
        }
        let answer = Answer::Given {
            session: "session".to_owned(),
            job: Some(self.in_ray.clone().unwrap_or(JobStatus::Running.into())),
        };
        let view = Some(RayView::new(task, answer, NOW));
        std::mem::replace(&mut self.ray, view.clone()) != view || decision.log.is_some()
    }

    fn carry_out<Status: serde::Serialize>(&mut self, decision: Decision<Status>) -> bool {
        let has_changed = decision.writes_objects() || decision.status.is_some();
        for effect in decision.effects {
            let index = effect.written().and_then(|target| {
                let mut objects = self.objects.0.iter();
                objects
                    .position(|object| object["kind"] == *target.kind.kind && object["metadata"]["name"] == target.name)
            });
            match (effect, index) {
                (Effect::Create(draft), None) => self.create(draft.body),
                (Effect::Patch(draft) | Effect::Apply(draft), Some(index)) => self.patch(index, &draft.body),
                (Effect::Delete { .. }, Some(index)) => self.delete(index),
                (Effect::Event(event), _) => self.events.push(event),
                (Effect::ConfirmAbsent(_), _) => {}
                (effect, _) => panic!("cannot carry out {effect:?}"),
            }
        }
        if let Some(status) = decision.status {
            self.objects.0[0]["status"] = json!(status);
            self.patch(0, &json!({}));
        }
        has_changed
    }

    /// A cluster has a ready head from the start.
    fn create(&mut self, mut object: Value) {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        object["metadata"]["uid"] = json!(format!("{} {name}", object["kind"]));
        if object["kind"] == "RayCluster" {
            object["metadata"]["uid"] = json!(name);
            let head = ready_pod(&format!("{name}-head"), &name, "head", keys::HEAD_GROUP);
            self.objects.0.push(head);
        }
        self.objects.0.push(object);
        self.patch(self.objects.0.len() - 1, &json!({}));
    }

    fn patch(&mut self, index: usize, patch: &Value) {
        self.version += 1;
        let object = &mut self.objects.0[index];
        json_patch::merge(object, patch);
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.version.to_string());
        let has_finalizers = metadata["finalizers"].as_array().is_some_and(|all| !all.is_empty());
        if metadata.get("deletionTimestamp").is_some() && !has_finalizers {
            let uid = self.objects.0.remove(index)["metadata"]["uid"].take();
            let objects = &mut self.objects.0;
            objects.retain(|object| object["metadata"]["ownerReferences"][0]["uid"] != uid);
        }
    }

    pub fn delete(&mut self, index: usize) {
        self.patch(index, &json!({"metadata": {"deletionTimestamp": self.now}}));
    }
}

/// A world that has a key to seal with, and that makes lookups.
struct Sealing<'a>(&'a Objects);

impl World for Sealing<'_> {
    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>> {
        self.0.job(namespace, name)
    }

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.0.cluster(namespace, name)
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        self.0.clusters(owner)
    }

    fn pools(&self, _namespace: &str) -> Vec<Arc<RayClusterPool>> {
        Vec::new()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        self.0.owned(kind, owner)
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        self.0.pods(owner)
    }

    fn look_up(&self, lookup: &Lookup) -> LookupResult {
        let parse = |object: &Value| Arc::new(serde_json::from_str(&object.to_string()).unwrap());
        look_up_among(&Vec::from_iter(self.0.0.iter().map(parse)), lookup)
    }

    fn seal(&self, text: &str) -> Result<Option<String>, String> {
        Ok(Some(content_hash(&json!(["key", text]))))
    }
}
