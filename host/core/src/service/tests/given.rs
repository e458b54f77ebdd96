//! What the tables of decisions about a RayService are built from: a situation, and its decision as lines of text.

use rayprism_api::condition::{
    APPLICATIONS_HEALTHY, READY, ROLLBACK_IN_PROGRESS, SUSPENDED, SUSPENDING, UPGRADE_IN_PROGRESS, health_reason,
};
use rayprism_api::service::{ApplicationStatus, ClusterServeStatus, ProxyOptions};
use rayprism_api::{Json, Kind, RayService, RayServiceSpec, RayServiceStatus, keys};
use serde_json::{Value, json};

use crate::cause::{Cause, CauseKind};
use crate::config::Config;
use crate::decision::{Draft, Effect};
use crate::failed_writes::WriteError;
use crate::policy::NoPolicies;
use crate::service::decide::{ServiceDecision, decide};
use crate::service::fit::{hash_of_options, stamp};
use crate::service::memory::Memory;
use crate::service::observe::{Sources, observe};
use crate::service::serve_task::{Drain, ServeReport, ServeReports, ServeState, ServeTask};
use crate::service::state::names_active;
use crate::testing::{NOW, Objects, ago, lines, object, ready_pod, template, with};

/// All that a decision is made from. The service is called `svc`.
pub(super) struct Given {
    service: Value,
    objects: Vec<Value>,
    reports: ServeReports,
    memory: Memory,
}

/// Returns a Serve config with one application, whose import path stands for the config in the tables.
pub(super) fn serve_config(import_path: &str) -> String {
    json!({"applications": [{"name": "app", "import_path": import_path}]}).to_string()
}

pub(super) fn worker_group(name: &str, replicas: i32) -> Value {
    json!({"groupName": name, "replicas": replicas, "minReplicas": 0, "maxReplicas": 9, "template": template()})
}

impl Given {
    /// Returns a valid service that has only its finalizer. Its Serve config is `v1`.
    pub fn new() -> Self {
        let cluster = json!({
            "rayVersion": "2.55.0",
            "enableInTreeAutoscaling": false,
            "headGroupSpec": {"template": template()},
            "workerGroupSpecs": [worker_group("workers", 1)],
        });
        let fields = json!({
            "metadata": {"generation": 1, "finalizers": [keys::SERVICE_FINALIZER]},
            "spec": {"serveConfigV2": serve_config("v1"), "rayClusterConfig": cluster},
        });
        Self {
            service: with(object(&Kind::RAY_SERVICE, "svc", ""), fields),
            objects: Vec::new(),
            reports: ServeReports::new(),
            memory: Memory::default(),
        }
    }

    pub fn metadata(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.service["metadata"], &patch);
        self
    }

    /// Edits the spec, which makes a new generation.
    pub fn spec(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.service["spec"], &patch);
        let generation = self.resource().metadata.generation + 1;
        self.metadata(json!({"generation": generation}))
    }

    pub fn status(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.service["status"], &patch);
        self
    }

    /// Adds a cluster that was made from the present spec, and whose head is ready and takes requests.
    pub fn cluster(mut self, name: &str) -> Self {
        let spec: RayServiceSpec = self.resource().spec.parse("spec").unwrap();
        let config = spec.serve_config().unwrap().unwrap();
        let mut annotations = json!(stamp(&spec.ray_cluster_config));
        annotations[keys::PROXY_OPTIONS_HASH] = json!(hash_of_options(&ProxyOptions::of(&config)));
        annotations[keys::SERVE_CONFIG] = json!(config.text());
        let fields = json!({"metadata": {"annotations": annotations}, "spec": spec.ray_cluster_config});
        self.objects.push(with(object(&Kind::RAY_CLUSTER, name, "svc"), fields));
        self.head(name)
    }

    /// Adds a head that is ready and takes requests.
    pub fn head(mut self, cluster: &str) -> Self {
        let head = ready_pod(&format!("{cluster}-head"), cluster, "head", "headgroup");
        let labels = json!({keys::CLUSTER: cluster, keys::SERVE: "true"});
        self.objects.push(with(head, json!({"metadata": {"labels": labels}})));
        self
    }

    pub fn unready_worker(mut self, cluster: &str, age_seconds: i64) -> Self {
        let worker = ready_pod(&format!("{cluster}-worker"), cluster, "worker", "workers");
        let changes = json!({"metadata": {"creationTimestamp": ago(age_seconds)}, "status": {"conditions": []}});
        self.objects.push(with(worker, changes));
        self
    }

    /// Edits the object of that name.
    pub fn object(mut self, name: &str, patch: Value) -> Self {
        let object = self
            .objects
            .iter_mut()
            .find(|object| object["metadata"]["name"] == name);
        json_patch::merge(object.unwrap(), &patch);
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.objects.retain(|object| object["metadata"]["name"] != name);
        self
    }

    /// Edits what the head of a cluster has reported.
    pub fn report(mut self, cluster: &str, edit: impl FnOnce(&mut ServeReport)) -> Self {
        edit(self.reports.entry(format!("{cluster}-head.0")).or_default());
        self
    }

    /// Has a cluster's Serve report its one application.
    pub fn application(self, cluster: &str, status: &str, message: &str) -> Self {
        self.report(cluster, |report| report.serve = Some(Ok(serve_state(status, message))))
    }

    /// Has a cluster answer the probe that the next decision sends it.
    pub fn probed(self, cluster: &str, result: Result<(), String>) -> Self {
        let task = self.decide().0.tasks.remove(&format!("{cluster}-head.0")).unwrap();
        self.report(cluster, |report| report.probed = Some((task.probe.unwrap(), result)))
    }

    /// Has every Serve accept the config that it is sent, and run it.
    pub fn serve_catches_up(mut self) -> Self {
        let (decision, _) = self.decide();
        for (head, task) in decision.tasks {
            let report = ServeReport {
                serve: Some(Ok(serve_state("RUNNING", ""))),
                accepted: task.config,
                is_proxy_healthy: Some(true),
                ..ServeReport::default()
            };
            self.reports.insert(head, report);
        }
        self
    }

    /// Brings Serve and the network in line with the stored status, and counts the events about that as reported.
    pub fn settled(mut self) -> Self {
        let is_cluster_or_pod = |object: &Value| object["kind"] == "RayCluster" || object["kind"] == "Pod";
        self.objects.retain(is_cluster_or_pod);
        // The route lists a pending cluster only once that has its Service, so the route is made a second time.
        let mut given = self.network_created().without("svc-httproute").network_created();
        given = given.serve_catches_up();
        given.memory = given.decide().1;
        given
    }

    /// Stores the status of the next decision, and carries out none of its effects.
    pub fn status_saved(mut self) -> Self {
        let (decision, memory) = self.decide();
        self.service["status"] = json!(decision.kubernetes.status.unwrap());
        self.memory = memory;
        self
    }

    /// Carries out the next decision's patches of clusters and Pods, and stores its status.
    pub fn reconciled(mut self) -> Self {
        let (decision, memory) = self.decide();
        for effect in decision.kubernetes.effects {
            if let Effect::Patch(draft) = effect {
                self = self.object(&draft.target.name, draft.body);
            }
        }
        if let Some(status) = decision.kubernetes.status {
            self.service["status"] = json!(status);
        }
        self.memory = memory;
        self
    }

    /// Returns the message of a condition in the next status.
    pub fn message_of(self, condition: &str) -> String {
        let status = self.decide().0.kubernetes.status.unwrap();
        status.conditions.get(condition).unwrap().message.clone()
    }

    /// Has the API server reject the first effect of the next decision.
    pub fn first_write_fails(mut self) -> Self {
        let (decision, _) = self.decide();
        let write = &decision.kubernetes.effects[0];
        let failed_writes = &mut self.memory.pacing.failed_writes;
        failed_writes.record_failure(write, WriteError::Forbidden, "denied".to_owned(), NOW);
        self
    }

    fn network_created(mut self) -> Self {
        let (decision, _) = self.decide();
        for effect in decision.kubernetes.effects {
            if let Effect::Create(draft) = effect
                && draft.target.kind != Kind::RAY_CLUSTER
            {
                self.add_network_object(draft);
            }
        }
        self
    }

    /// Adds an object as Kubernetes and the Gateway's controller leave it when all is well.
    fn add_network_object(&mut self, draft: Draft) {
        let name = &draft.target.name;
        let mut created = with(draft.body, json!({"metadata": {"uid": name, "generation": 1}}));
        if draft.target.kind == Kind::SERVICE {
            let cluster = created["spec"]["selector"][keys::CLUSTER].as_str().unwrap();
            let endpoint = json!({
                "addresses": [],
                "conditions": {"ready": true},
                "targetRef": {"uid": format!("{cluster}-head")},
            });
            let slice = object(&Kind::ENDPOINT_SLICE, &format!("{name}-slice"), name);
            self.objects.push(with(slice, json!({"endpoints": [endpoint]})));
        } else {
            let conditions = ["Accepted", "Programmed", "ResolvedRefs"]
                .map(|name| json!({"type": name, "status": "True", "observedGeneration": 1}));
            created["status"] = if draft.target.kind == Kind::GATEWAY {
                json!({"conditions": conditions})
            } else {
                json!({"parents": [{"conditions": conditions}]})
            };
        }
        self.objects.push(created);
    }

    fn resource(&self) -> RayService {
        serde_json::from_str(&self.service.to_string()).unwrap()
    }

    fn decide(&self) -> (ServiceDecision, Memory) {
        let sources = Sources {
            now: NOW,
            config: &Config::default(),
            world: &Objects(self.objects.clone()),
            policies: &NoPolicies,
            reports: &self.reports,
        };
        decide(&observe(&self.resource(), &self.memory, &sources))
    }

    /// Returns a line for each effect, for the status, for the wake-up, and for each head's task.
    pub fn decided(self) -> Vec<String> {
        let (decision, _) = self.decide();
        let mut lines = lines(&decision.kubernetes, describe_status);
        lines.extend(decision.tasks.values().map(describe_task));
        lines
    }
}

fn serve_state(status: &str, message: &str) -> ServeState {
    let application = ApplicationStatus {
        status: status.to_owned(),
        message: message.to_owned(),
        ..ApplicationStatus::default()
    };
    ServeState {
        applications: [("app".to_owned(), application)].into(),
        ..ServeState::default()
    }
}

/// Lists the reason of `Ready` with the kind of its cause, the reason of `ApplicationsHealthy` if that is news, the
/// other conditions that are true, and the clusters.
fn describe_status(status: &RayServiceStatus) -> String {
    let mut parts = Vec::new();
    if let Some(ready) = status.conditions.get(READY) {
        let summary = if ready.status == "True" { READY } else { &ready.reason };
        parts.push(match Cause::from_status(&ready.message).kind {
            CauseKind::Unknown => summary.to_owned(),
            kind => format!("{summary} [{}]", kind.name()),
        });
    }
    if let Some(health) = status.conditions.get(APPLICATIONS_HEALTHY) {
        let is_only_starting = !names_active(status) && health.reason == health_reason::DEPLOYING;
        if health.status != "True" && !is_only_starting {
            parts.push(health.reason.clone());
        }
    }
    for name in [UPGRADE_IN_PROGRESS, ROLLBACK_IN_PROGRESS, SUSPENDING, SUSPENDED] {
        if status.conditions.is_true(name) {
            parts.push(name.to_owned());
        }
    }
    parts.extend(describe_cluster("active", &status.active_service_status));
    parts.extend(describe_cluster("pending", &status.pending_service_status));
    if parts.is_empty() {
        return "empty".to_owned();
    }
    parts.join(", ")
}

/// Gives a cluster's role, its name, and any share as `capacity/traffic`. A generated name is shown as `svc-*`.
fn describe_cluster(role: &str, status: &ClusterServeStatus) -> Option<String> {
    let name = match status.ray_cluster_name.as_str() {
        "" => return None,
        name if name.starts_with("svc-") => "svc-*",
        name => name,
    };
    Some(match (status.target_capacity, status.traffic_routed_percent) {
        (Some(capacity), Some(traffic)) => format!("{role} {name} {capacity}/{traffic}"),
        (None, Some(traffic)) => format!("{role} {name} -/{traffic}"),
        (_, None) => format!("{role} {name}"),
    })
}

fn describe_task(task: &ServeTask) -> String {
    let mut text = describe_deployment(task);
    if task.probe.is_some() {
        text += ", and probe it";
    }
    match task.drain {
        Some(Drain::Run(_)) => text + ", and drain it",
        Some(Drain::Stop(_)) => text + ", and stop its drain",
        None => text,
    }
}

fn describe_deployment(task: &ServeTask) -> String {
    let cluster = task.dashboard.pod.trim_end_matches("-head");
    let Some(config) = task.config.as_ref().map(Json::value) else {
        return format!("watch {cluster}");
    };
    let application = config["applications"][0]["import_path"].as_str().unwrap_or("nothing");
    match config["target_capacity"].as_i64() {
        Some(capacity) => format!("run {application} on {cluster} at {capacity}%"),
        None => format!("run {application} on {cluster}"),
    }
}
