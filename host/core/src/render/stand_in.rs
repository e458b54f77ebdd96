//! The stand-in for Kubernetes: it notes what is created, and runs the cluster controller on each RayCluster.

use std::cell::RefCell;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::policy::{Action, Mutation};
use rayprism_api::{
    Json, Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayClusterSpec, RayJob, RayService, cluster, validate,
};
use serde_json::json;

use super::{MAX_RECONCILES, Refused, RenderedPool, Rendering, stored};
use crate::admission::check_cluster;
use crate::policy::{Finding, NoPolicies, Policies, REFUSED, UNAVAILABLE};
use crate::{Config, Draft, Effect, World};

const PLACEHOLDER_TOKEN: &str = "<generated>";

pub(super) struct StandIn<'a> {
    pub config: &'a Config,
    pub policies: &'a dyn Policies,
    pub pools: &'a [RenderedPool],
    /// The one that is being rendered.
    pub own_pool: RefCell<Option<Arc<RayClusterPool>>>,
    pub job: RefCell<Option<Arc<RayJob>>>,
    pub service: RefCell<Option<Arc<RayService>>>,
    pub rendering: RefCell<Rendering>,
    pub cluster: RefCell<Option<Arc<RayCluster>>>,
    pub objects: RefCell<Vec<Arc<Object>>>,
    pub pods: RefCell<Vec<Arc<Pod>>>,
}

impl<'a> StandIn<'a> {
    pub fn new(config: &'a Config, policies: &'a dyn Policies) -> Self {
        let (pools, own_pool, job, service, rendering, cluster, objects, pods) = Default::default();
        Self {
            config,
            policies,
            pools,
            own_pool,
            job,
            service,
            rendering,
            cluster,
            objects,
            pods,
        }
    }

    pub fn note<'f>(&self, mutations: &[Mutation], findings: impl IntoIterator<Item = &'f Finding>) {
        let is_silent = |finding: &&Finding| finding.action == Action::Audit || finding.violation().is_none();
        let mut rendering = self.rendering.borrow_mut();
        (rendering.mutations, rendering.audited) = (
            mutations.to_vec(),
            findings.into_iter().filter(is_silent).cloned().collect(),
        );
    }

    /// A selected cluster is not in the manifest, so a plain one takes its place, and is not shown.
    pub fn assume_cluster(&self, name: &str, namespace: &str) {
        let head =
            json!({"template": {"spec": {"containers": [{"name": "ray", "image": format!("<the image of {name}>")}]}}});
        let metadata = stored(&Meta {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            ..Meta::default()
        });
        let spec = Json::of(&json!({"headGroupSpec": head}));
        _ = self.run_cluster(
            RayCluster {
                metadata,
                spec,
                ..Default::default()
            },
            &NoPolicies,
        );
        self.rendering.take();
    }

    pub fn run_cluster(
        &self,
        mut cluster: RayCluster,
        policies: &dyn Policies,
    ) -> Result<crate::cluster::Memory, Refused> {
        let config = self.config;
        let spec: RayClusterSpec = cluster.spec.parse("spec").map_err(|error| Refused(error.to_string()))?;
        let violations = check_cluster(&cluster.metadata, &spec, config);
        if !violations.is_empty() {
            return Err(Refused(validate::describe(&violations)));
        }
        let mut running = cluster.spec.value();
        json_patch::merge(&mut running, &json!({"suspend": null, "managedBy": null}));
        cluster.spec = Json::of(&running);
        let (mut memory, new_token) = (crate::cluster::Memory::default(), &|| PLACEHOLDER_TOKEN.to_owned());
        for _ in 0..MAX_RECONCILES {
            let sources = crate::cluster::Sources {
                now: Timestamp::UNIX_EPOCH,
                config,
                world: self,
                policies,
                new_token,
            };
            let decision;
            (decision, memory) = crate::cluster::decide(&crate::cluster::observe(&cluster, &memory, &sources));
            let is_settled = !decision.writes_objects();
            decision
                .effects
                .into_iter()
                .try_for_each(|effect| self.perform(effect, &mut cluster.metadata))?;
            if is_settled {
                cluster.status = decision.status.unwrap_or(cluster.status);
                break;
            }
        }
        if ![cluster::READY, cluster::POOLED].contains(&&*cluster.status.state) {
            return Err(Refused(
                self.rendering
                    .take()
                    .warnings
                    .pop()
                    .map(|it| it.message)
                    .unwrap_or_default(),
            ));
        }
        self.cluster.replace(Some(Arc::new(cluster)));
        Ok(memory)
    }

    /// `subject` is the metadata of the resource that the effect was decided for.
    pub fn perform(&self, effect: Effect, subject: &mut Meta) -> Result<(), Refused> {
        match effect {
            Effect::Create(draft) => return self.create(draft),
            Effect::Patch(Draft { body, .. }) => {
                let patch: Meta = serde_json::from_value(body["metadata"].clone()).unwrap_or_default();
                subject.annotations.edit(|all| all.extend(patch.annotations.to_map()));
                subject.finalizers.extend(patch.finalizers);
            }
            Effect::Event(event) if [REFUSED, UNAVAILABLE].contains(&&*event.reason) => {
                return Err(Refused(event.message));
            }
            Effect::Event(event) if event.warning => self.rendering.borrow_mut().warnings.push(event),
            _ => {}
        }
        Ok(())
    }

    fn create(&self, Draft { target, mut body }: Draft) -> Result<(), Refused> {
        self.rendering.borrow_mut().objects.push(body.clone());
        body["metadata"]["uid"] = json!(format!("uid-of-{}", target.name));
        let malformed = |error: serde_json::Error| Refused(format!("{target}: {error}"));
        if target.kind == Kind::RAY_CLUSTER {
            return self
                .run_cluster(serde_json::from_value(body).map_err(malformed)?, self.policies)
                .map(drop);
        } else if target.kind == Kind::POD {
            body["spec"]["schedulingGates"] = json!([]);
            body["status"] =
                json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]});
            self.pods
                .borrow_mut()
                .push(Arc::new(serde_json::from_value(body).map_err(malformed)?));
        } else {
            let object = Object::parse(target.kind.clone(), &body.to_string()).map_err(malformed)?;
            self.objects.borrow_mut().push(Arc::new(object.abridged()));
        }
        Ok(())
    }
}

impl World for StandIn<'_> {
    fn job(&self, _namespace: &str, _name: &str) -> Option<Arc<RayJob>> {
        self.job.borrow().clone()
    }

    fn cluster(&self, _namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.cluster
            .borrow()
            .clone()
            .filter(|cluster| cluster.metadata.name == name)
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        let all = self
            .pools
            .iter()
            .map(|pool| pool.1.clone())
            .chain(self.cluster.borrow().clone());
        all.filter(|cluster| cluster.metadata.is_controlled_by(owner)).collect()
    }

    fn service(&self, _namespace: &str, _name: &str) -> Option<Arc<RayService>> {
        self.service.borrow().clone()
    }

    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>> {
        let all = self
            .pools
            .iter()
            .map(|pool| pool.0.clone())
            .chain(self.own_pool.borrow().clone());
        all.filter(|pool| pool.metadata.namespace == namespace).collect()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        let objects = self.objects.borrow();
        objects
            .iter()
            .filter(|it| it.kind == *kind && it.metadata.is_controlled_by(owner))
            .cloned()
            .collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        self.pods
            .borrow()
            .iter()
            .filter(|pod| pod.metadata.is_controlled_by(owner))
            .cloned()
            .collect()
    }
}
