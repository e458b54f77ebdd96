//! Everything that a manifest leads to, found by running the controllers against a stand-in for Kubernetes in which
//! every Pod is ready at once.

use std::cell::RefCell;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::condition::MODE_HEALTHY;
use rayprism_api::guest::Event;
use rayprism_api::policy::{Action, Mutation};
use rayprism_api::pool::{ColdCause, ColdStart};
use rayprism_api::{
    AttemptRecord, Json, Kind, Meta, Object, Phase, Pod, RayCluster, RayClusterPool, RayClusterSpec, RayJob, cluster,
    validate,
};
use serde_json::{Value, json};

use crate::admission::{check_cluster, check_job};
use crate::config::Config;
use crate::decision::{Draft, Effect};
use crate::job::{self, Answer, Modes, RayView, Resolution};
use crate::policy::{Finding, NoPolicies, Policies, REFUSED, UNAVAILABLE};
use crate::world::World;

/// Enough for the largest valid cluster, which takes a reconcile for every 250 Pods.
const MAX_RECONCILES: usize = 64;
const PLACEHOLDER_TOKEN: &str = "<generated>";

#[derive(Debug, Default)]
pub struct Rendering {
    pub objects: Vec<Value>,
    /// What the operator itself would post to Ray.
    pub submission: Option<Json>,
    pub warnings: Vec<Event>,
    /// What policies have changed.
    pub mutations: Vec<Mutation>,
    /// What the operator would report only in a policy's status: an audit, or a fault that is ignored.
    pub audited: Vec<Finding>,
    /// For a job beside pools: the one whose cluster it would take, or why there is none.
    pub pool: Option<Result<String, ColdStart>>,
}

/// A pool, and one of its clusters.
#[derive(Clone)]
pub struct RenderedPool(Arc<RayClusterPool>, Arc<RayCluster>);

/// Why the operator would refuse a manifest.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// The objects are those of a cold start, whatever `pools` there are.
pub fn job(
    job: &RayJob,
    config: &Config,
    modes: &dyn Modes,
    policies: &dyn Policies,
    pools: &[RenderedPool],
) -> Result<Rendering, Refused> {
    let mut job = RayJob { metadata: stored(&job.metadata), ..job.clone() };
    let stand_in = StandIn { pools, ..StandIn::new(config, policies) };
    let mut spec = check_job(&job, config).spec;
    // Show what the job leads to once it is admitted, and to whoever manages it.
    if (spec.suspend && spec.can_be_suspended()) || spec.managed_by.is_some() {
        (spec.suspend, spec.managed_by) = (false, None);
        job.spec = Json::of(&spec);
    }
    if let Resolution::Unknown { known } = modes.current(&job, &spec.submission_mode) {
        let (mode, known) = (&spec.submission_mode, known.join(", "));
        let remedy = format!("the modes are {known}, and a SubmissionMode or --module adds one");
        return Err(Refused(format!("spec.submissionMode: there is no mode {mode}; {remedy}")));
    }
    if let Some(name) = spec.selected_cluster() {
        stand_in.assume_cluster(name, &job.metadata.namespace);
    }
    let (mut memory, mut view) = (job::Memory::default(), None);
    for _ in 0..MAX_RECONCILES {
        stand_in.job.replace(Some(Arc::new(job.clone())));
        let sources =
            job::Sources { now: Timestamp::UNIX_EPOCH, config, world: &stand_in, modes, policies, ray: view.as_ref() };
        let decision;
        (decision, memory) = job::decide(&job::observe(&job, &memory, sources));
        let fresh = decision.ray.as_ref().map(unsubmitted);
        let is_settled = !decision.kubernetes.writes_objects() && decision.kubernetes.status.is_none() && fresh == view;
        view = fresh;
        if let Some((request, _)) = decision.ray.and_then(|task| task.submit) {
            stand_in.rendering.borrow_mut().submission = Some(request);
        }
        for effect in decision.kubernetes.effects {
            stand_in.perform(effect, &mut job.metadata)?;
        }
        job.status = decision.kubernetes.status.unwrap_or(job.status);
        let is_faulty =
            job.status.conditions.get(MODE_HEALTHY).is_some() && !job.status.conditions.is_true(MODE_HEALTHY);
        if job.status.phase == Phase::ValidationFailed || is_faulty {
            return Err(Refused(job.status.message));
        } else if is_settled || job.status.phase.is_final() {
            break;
        }
    }
    stand_in.note(memory.mutations(), memory.findings());
    // No cluster here is ever warmed up, so a pool that matches has none ready.
    let would_take = |cold: ColdStart| match cold.cause == ColdCause::NoneReady.to_string() {
        true => Ok(cold.pool),
        false => Err(cold),
    };
    let pool = AttemptRecord::stored(&job).and_then(|record| record.cold_start).map(would_take);
    Ok(Rendering { pool, ..stand_in.rendering.take() })
}

/// The objects are those of one of its clusters.
pub fn pool(
    pool: &RayClusterPool,
    config: &Config,
    policies: &dyn Policies,
) -> Result<(Rendering, RenderedPool), Refused> {
    let (now, stand_in) = (Timestamp::UNIX_EPOCH, StandIn::new(config, policies));
    let mut pool = RayClusterPool { metadata: stored(&pool.metadata), ..pool.clone() };
    let mut spec = pool.spec.value();
    spec["replicas"].as_i64().filter(|replicas| *replicas == 0).inspect(|_| spec["replicas"] = json!(1));
    pool.spec = Json::of(&spec);
    let sources = crate::pool::Sources { now, config, world: &stand_in, policies, inspections: &Default::default() };
    let (decision, memory) = crate::pool::decide(&crate::pool::observe(&pool, &Default::default(), &sources));
    let (mut effects, pool) = (decision.kubernetes.effects, Arc::new(pool));
    effects
        .truncate(effects.iter().position(|effect| effect.written().is_some()).map_or(usize::MAX, |first| first + 1));
    stand_in.own_pool.replace(Some(pool.clone()));
    effects.into_iter().try_for_each(|effect| stand_in.perform(effect, &mut Meta::default()))?;
    stand_in.note(memory.mutations(), memory.findings());
    let mut rendering = stand_in.rendering.take();
    match stand_in.cluster.take() {
        Some(cluster) => Ok((rendering, RenderedPool(pool, cluster))),
        None => Err(Refused(rendering.warnings.pop().map(|warning| warning.message).unwrap_or_default())),
    }
}

pub fn cluster(cluster: &RayCluster, config: &Config, policies: &dyn Policies) -> Result<Rendering, Refused> {
    let stand_in = StandIn::new(config, policies);
    let memory =
        stand_in.run_cluster(RayCluster { metadata: stored(&cluster.metadata), ..cluster.clone() }, policies)?;
    stand_in.note(memory.mutations(), memory.findings());
    Ok(stand_in.rendering.take())
}

/// As the API server would complete it. The UID comes from the name, so the output is the same each time.
pub fn stored(metadata: &Meta) -> Meta {
    let namespace = if metadata.namespace.is_empty() { "default" } else { &metadata.namespace };
    let uid = format!("uid-of-{}", metadata.name);
    Meta { namespace: namespace.to_owned(), uid, resource_version: "1".to_owned(), generation: 1, ..metadata.clone() }
}

fn unsubmitted(task: &job::RayTask) -> RayView {
    let answer = Answer::Given { session: "<session>".to_owned(), job: None };
    RayView::new(task, answer, Timestamp::UNIX_EPOCH)
}

struct StandIn<'a> {
    config: &'a Config,
    policies: &'a dyn Policies,
    pools: &'a [RenderedPool],
    /// The one that is being rendered.
    own_pool: RefCell<Option<Arc<RayClusterPool>>>,
    job: RefCell<Option<Arc<RayJob>>>,
    rendering: RefCell<Rendering>,
    cluster: RefCell<Option<Arc<RayCluster>>>,
    objects: RefCell<Vec<Arc<Object>>>,
    pods: RefCell<Vec<Arc<Pod>>>,
}

impl<'a> StandIn<'a> {
    fn new(config: &'a Config, policies: &'a dyn Policies) -> Self {
        let (pools, own_pool, job, rendering, cluster, objects, pods) = Default::default();
        Self { config, policies, pools, own_pool, job, rendering, cluster, objects, pods }
    }

    fn note<'f>(&self, mutations: &[Mutation], findings: impl IntoIterator<Item = &'f Finding>) {
        let is_silent = |finding: &&Finding| finding.action == Action::Audit || finding.violation().is_none();
        let mut rendering = self.rendering.borrow_mut();
        (rendering.mutations, rendering.audited) =
            (mutations.to_vec(), findings.into_iter().filter(is_silent).cloned().collect());
    }

    /// A selected cluster is not in the manifest, so a plain one takes its place, and is not shown.
    fn assume_cluster(&self, name: &str, namespace: &str) {
        let head =
            json!({"template": {"spec": {"containers": [{"name": "ray", "image": format!("<the image of {name}>")}]}}});
        let metadata = stored(&Meta { name: name.to_owned(), namespace: namespace.to_owned(), ..Meta::default() });
        let spec = Json::of(&json!({"headGroupSpec": head}));
        _ = self.run_cluster(RayCluster { metadata, spec, ..Default::default() }, &NoPolicies);
        self.rendering.take();
    }

    fn run_cluster(&self, mut cluster: RayCluster, policies: &dyn Policies) -> Result<crate::cluster::Memory, Refused> {
        let config = self.config;
        let mut spec: RayClusterSpec = cluster.spec.parse("spec").map_err(|error| Refused(error.to_string()))?;
        let violations = check_cluster(&cluster.metadata, &spec, config);
        if !violations.is_empty() {
            return Err(Refused(validate::describe(&violations)));
        }
        (spec.suspend, spec.managed_by) = (None, None);
        cluster.spec = Json::of(&spec);
        let (mut memory, new_token) = (crate::cluster::Memory::default(), &|| PLACEHOLDER_TOKEN.to_owned());
        for _ in 0..MAX_RECONCILES {
            let sources =
                crate::cluster::Sources { now: Timestamp::UNIX_EPOCH, config, world: self, policies, new_token };
            let decision;
            (decision, memory) = crate::cluster::decide(&crate::cluster::observe(&cluster, &memory, &sources));
            let is_settled = !decision.writes_objects();
            decision.effects.into_iter().try_for_each(|effect| self.perform(effect, &mut cluster.metadata))?;
            if is_settled {
                cluster.status = decision.status.unwrap_or(cluster.status);
                break;
            }
        }
        if ![cluster::READY, cluster::POOLED].contains(&&*cluster.status.state) {
            return Err(Refused(self.rendering.take().warnings.pop().map(|it| it.message).unwrap_or_default()));
        }
        self.cluster.replace(Some(Arc::new(cluster)));
        Ok(memory)
    }

    /// `subject` is the metadata of the resource that the effect was decided for.
    fn perform(&self, effect: Effect, subject: &mut Meta) -> Result<(), Refused> {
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
            return self.run_cluster(serde_json::from_value(body).map_err(malformed)?, self.policies).map(drop);
        } else if target.kind == Kind::POD {
            body["spec"]["schedulingGates"] = json!([]);
            body["status"] =
                json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": [{"type": "Ready", "status": "True"}]});
            self.pods.borrow_mut().push(Arc::new(serde_json::from_value(body).map_err(malformed)?));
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
        self.cluster.borrow().clone().filter(|cluster| cluster.metadata.name == name)
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        self.pools
            .iter()
            .map(|pool| pool.1.clone())
            .filter(|cluster| cluster.metadata.is_controlled_by(owner))
            .collect()
    }

    fn pools(&self, namespace: &str) -> Vec<Arc<RayClusterPool>> {
        let all = self.pools.iter().map(|pool| pool.0.clone()).chain(self.own_pool.borrow().clone());
        all.filter(|pool| pool.metadata.namespace == namespace).collect()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        let objects = self.objects.borrow();
        objects.iter().filter(|it| it.kind == *kind && it.metadata.is_controlled_by(owner)).cloned().collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        self.pods.borrow().iter().filter(|pod| pod.metadata.is_controlled_by(owner)).cloned().collect()
    }
}
