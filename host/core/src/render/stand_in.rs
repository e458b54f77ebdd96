//! The stand-in for Kubernetes. It records what is created, and runs the cluster controller on each RayCluster.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::cluster::{POOLED, READY};
use rayprism_api::policy::{Action, Mutation};
use rayprism_api::supervision::Lookup;
use rayprism_api::{
    Json, Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayClusterSpec, RayJob, RayService, validate,
};
use serde_json::json;

use super::rendering::{Refused, Rendering};
use crate::admission::check_cluster;
use crate::cluster::{Memory, Sources, decide, observe};
use crate::config::Config;
use crate::decision::{Draft, Effect};
use crate::lookups::{LookUp, LookupResult};
use crate::policy::{NoPolicies, Policies, PolicyFailure, REFUSED, UNAVAILABLE};
use crate::world::World;

/// The clock stands still, so that the output is the same each time.
pub(super) const NOW: Timestamp = Timestamp::UNIX_EPOCH;
/// This is enough for the largest valid cluster, which takes a reconcile for every 250 Pods.
pub(super) const MAX_RECONCILES: usize = 64;
const PLACEHOLDER_TOKEN: &str = "<generated>";

/// Completes metadata as the API server would. The UID comes from the name, so that the output is the same each time.
pub fn stored(metadata: &Meta) -> Meta {
    let mut metadata = metadata.clone();
    if metadata.namespace.is_empty() {
        metadata.namespace = "default".to_owned();
    }
    metadata.uid = uid_of(&metadata.name);
    metadata.resource_version = "1".to_owned();
    metadata.generation = 1;
    metadata
}

fn uid_of(name: &str) -> String {
    format!("uid-of-{name}")
}

/// Removes `suspend` and `managedBy` from a spec, to show what it leads to once a queue has let it start.
pub(super) fn as_admitted(spec: &Json) -> Json {
    without_field(&without_field(spec, "suspend"), "managedBy")
}

pub(super) fn without_field(spec: &Json, field: &str) -> Json {
    let mut spec = spec.value();
    json_patch::merge(&mut spec, &json!({field: null}));
    Json::of(&spec)
}

/// All that exists while one workload is rendered.
pub(super) struct StandIn<'a> {
    pub config: &'a Config,
    pub policies: &'a dyn Policies,
    look_up: LookUp<'a>,
    pub rendering: Rendering,

    pub job: Option<Arc<RayJob>>,
    pub service: Option<Arc<RayService>>,
    pub pools: Vec<Arc<RayClusterPool>>,
    /// The clusters of pools that were rendered earlier.
    pub pooled_clusters: Vec<Arc<RayCluster>>,
    /// The workload's own cluster, once that is ready.
    pub cluster: Option<Arc<RayCluster>>,
    pods: Vec<Arc<Pod>>,
    /// The created objects of every other kind.
    objects: Vec<Arc<Object>>,
}

impl<'a> StandIn<'a> {
    pub fn new(config: &'a Config, policies: &'a dyn Policies, look_up: LookUp<'a>) -> Self {
        Self {
            config,
            policies,
            look_up,
            rendering: Rendering::default(),
            job: None,
            service: None,
            pools: Vec::new(),
            pooled_clusters: Vec::new(),
            cluster: None,
            pods: Vec::new(),
            objects: Vec::new(),
        }
    }

    /// Returns the rendering, with the policies' mutations, and with those of their failures that are audits or that
    /// are not violations.
    pub fn finish<'f>(
        self,
        mutations: &[Mutation],
        policy_failures: impl IntoIterator<Item = &'f PolicyFailure>,
    ) -> Rendering {
        let is_silent = |failure: &&PolicyFailure| failure.action == Action::Audit || failure.violation().is_none();
        Rendering {
            mutations: mutations.to_vec(),
            audited: policy_failures.into_iter().filter(is_silent).cloned().collect(),
            ..self.rendering
        }
    }

    /// Returns the latest warning, as the reason why a cluster has not come up.
    pub fn last_warning(&self) -> Refused {
        let message = self.rendering.warnings.last().map(|warning| warning.message.clone());
        Refused(message.unwrap_or_default())
    }

    /// Starts a plain cluster in place of one that a job selects, which is not in the manifest. It is not shown.
    pub fn assume_cluster(&mut self, name: &str, namespace: &str) {
        let metadata = Meta {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            ..Meta::default()
        };
        let ray = json!({"name": "ray", "image": format!("<the image of {name}>")});
        let cluster = RayCluster {
            metadata: stored(&metadata),
            spec: Json::of(&json!({"headGroupSpec": {"template": {"spec": {"containers": [ray]}}}})),
            ..Default::default()
        };
        // If no cluster can have that name, the job is rendered without one.
        _ = self.run_cluster(cluster, &NoPolicies);
        self.rendering = Rendering::default();
    }

    /// Validates a cluster, runs its controller, and keeps it as `self.cluster`. Returns the controller's memory. If
    /// the cluster does not become ready or pooled, the error is the latest warning.
    pub fn run_cluster(&mut self, mut cluster: RayCluster, policies: &dyn Policies) -> Result<Memory, Refused> {
        let spec: RayClusterSpec = cluster.spec.parse("spec").map_err(|error| Refused(error.to_string()))?;
        let violations = check_cluster(&cluster.metadata, &spec, self.config);
        if !violations.is_empty() {
            return Err(Refused(validate::describe(&violations)));
        }
        cluster.spec = as_admitted(&cluster.spec);
        let memory = self.reconcile_until_settled(&mut cluster, policies)?;
        if !matches!(cluster.status.state.as_str(), READY | POOLED) {
            return Err(self.last_warning());
        }
        self.cluster = Some(Arc::new(cluster));
        Ok(memory)
    }

    /// Runs the cluster's controller until a decision writes no object, at most `MAX_RECONCILES` times. `cluster` gets
    /// the status of that last decision.
    fn reconcile_until_settled(
        &mut self,
        cluster: &mut RayCluster,
        policies: &dyn Policies,
    ) -> Result<Memory, Refused> {
        let mut memory = Memory::for_preview();
        for _ in 0..MAX_RECONCILES {
            let sources = Sources {
                now: NOW,
                config: self.config,
                world: &*self,
                policies,
                new_token: &|| PLACEHOLDER_TOKEN.to_owned(),
            };
            let (decision, next_memory) = decide(&observe(cluster, &memory, &sources));
            memory = next_memory;

            let is_settled = !decision.writes_objects();
            for effect in decision.effects {
                self.perform(effect, &mut cluster.metadata)?;
            }
            if is_settled {
                if let Some(status) = decision.status {
                    cluster.status = status;
                }
                break;
            }
        }
        Ok(memory)
    }

    /// Carries out an effect, as far as rendering needs. An event that a policy denies the workload or is unavailable
    /// becomes the error, and other warnings are collected. Applies and deletions are ignored.
    ///
    /// `subject` is the metadata of the resource that the effect was decided for. It gains the annotations and the
    /// finalizers of any patch, whatever the patch's target, and the rest of the patch is dropped.
    pub fn perform(&mut self, effect: Effect, subject: &mut Meta) -> Result<(), Refused> {
        match effect {
            Effect::Create(draft) => self.create(draft)?,
            Effect::Patch(draft) => {
                let patch: Meta = serde_json::from_value(draft.body["metadata"].clone()).unwrap_or_default();
                let added = patch.annotations.to_map();
                subject.annotations.edit(|annotations| annotations.extend(added));
                subject.finalizers.extend(patch.finalizers);
            }
            Effect::Event(event) if [REFUSED, UNAVAILABLE].contains(&event.reason.as_str()) => {
                return Err(Refused(event.message));
            }
            Effect::Event(event) if event.warning => self.rendering.warnings.push(event),
            _ => {}
        }
        Ok(())
    }

    /// Adds the object to the rendering, and makes it exist. A RayCluster is run until it is ready, and a Pod is ready
    /// at once, with no scheduling gate.
    fn create(&mut self, Draft { target, mut body }: Draft) -> Result<(), Refused> {
        self.rendering.objects.push(body.clone());
        body["metadata"]["uid"] = json!(uid_of(&target.name));
        let malformed = |error: serde_json::Error| Refused(format!("{target}: {error}"));
        if target.kind == Kind::RAY_CLUSTER {
            let cluster = serde_json::from_value(body).map_err(malformed)?;
            self.run_cluster(cluster, self.policies)?;
        } else if target.kind == Kind::POD {
            let ready = json!({"type": "Ready", "status": "True"});
            body["spec"]["schedulingGates"] = json!([]);
            body["status"] = json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": [ready]});
            let pod = serde_json::from_value(body).map_err(malformed)?;
            self.pods.push(Arc::new(pod));
        } else {
            let object = Object::parse(target.kind.clone(), &body.to_string()).map_err(malformed)?;
            self.objects.push(Arc::new(object.abridged()));
        }
        Ok(())
    }
}

impl World for StandIn<'_> {
    fn look_up(&self, lookup: &Lookup) -> LookupResult {
        (self.look_up)(lookup)
    }

    fn job(&self, _namespace: &str, _name: &str) -> Option<Arc<RayJob>> {
        self.job.clone()
    }

    fn cluster(&self, _namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.cluster.clone().filter(|cluster| cluster.metadata.name == name)
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        let all = self.pooled_clusters.iter().chain(&self.cluster);
        let owned = all.filter(|cluster| cluster.metadata.is_controlled_by(owner));
        owned.cloned().collect()
    }

    fn service(&self, _namespace: &str, _name: &str) -> Option<Arc<RayService>> {
        self.service.clone()
    }

    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>> {
        let in_namespace = self.pools.iter().filter(|pool| pool.metadata.namespace == namespace);
        in_namespace.cloned().collect()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        let of_kind = self.objects.iter().filter(|object| object.kind == *kind);
        let owned = of_kind.filter(|object| object.metadata.is_controlled_by(owner));
        owned.cloned().collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        let owned = self.pods.iter().filter(|pod| pod.metadata.is_controlled_by(owner));
        owned.cloned().collect()
    }
}
