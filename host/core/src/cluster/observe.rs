//! All that a decision about a RayCluster rests on.

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::cluster::is_ours;
use rayprism_api::planned::PlannedBy;
use rayprism_api::pool::Taken;
use rayprism_api::quantity::Resources;
use rayprism_api::{
    Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayClusterSpec, RayJob, RayService, Violation, keys,
};
use serde_json::json;

use super::auth_choice::unrecorded_choice;
use super::memory::Memory;
use super::redis_keys;
use crate::admission::{authored_tags, check_cluster};
use crate::auth::{AuthChoice, with_choice};
use crate::config::Config;
use crate::decision::Draft;
use crate::live_cluster::head_among;
use crate::names::content_hash;
use crate::policy::{Gate, Policies, held_by, stored_denial};
use crate::template::Blueprint;
use crate::world::World;

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub policies: &'a dyn Policies,
    /// Draws a secret token.
    pub new_token: &'a dyn Fn() -> String,
}

pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) config: &'a Config,
    pub(super) world: &'a dyn World,
    pub(super) cluster: &'a RayCluster,
    pub(super) memory: &'a Memory,
    /// This is empty if the cluster's spec cannot be read.
    pub(super) spec: Rc<RayClusterSpec>,
    pub(super) state: State,
    pub(super) pods: Vec<Arc<Pod>>,
    /// The choice that the cluster's annotation has yet to record. The cluster gets no Pod until it does.
    pub(super) unrecorded_auth: Option<AuthChoice>,
    /// The other clusters that have the same keys in Redis. They are looked for only while this one has no head.
    pub(super) redis_sharers: Vec<Arc<RayCluster>>,
    pub(super) owner: Option<Owner>,
    /// This is set once a job has taken the cluster from a pool.
    pub(super) taken: Option<Taken>,
    /// What the other Pods of the cluster's job can hold.
    pub(super) reserved: Resources,
    pub(super) gate: Gate<'a>,
}

/// The resource that a cluster was made for.
pub(super) enum Owner {
    Job(Arc<RayJob>),
    Pool(Arc<RayClusterPool>),
    Service(Arc<RayService>),
}

pub(super) enum State {
    /// `managedBy` names another controller.
    Foreign,
    /// The cluster is being deleted. One of these batch Jobs may be cleaning Redis.
    Deleting(Vec<Arc<Object>>),
    /// A job has taken the cluster from a pool, and has yet to name it in its status, or else to delete it.
    BeingTaken,
    Refused(Vec<Violation>),
    Active(Vec<Support>),
}

/// An object that a cluster needs besides its Pods.
pub(super) struct Support {
    pub draft: Draft,
    pub live: Option<Arc<Object>>,
}

/// Reads the cluster's spec, Pods, owner and policies, and works out its `State`. `memory` is from the last decision.
pub fn observe<'a>(cluster: &'a RayCluster, memory: &'a Memory, sources: &Sources<'a>) -> Observed<'a> {
    let &Sources {
        now,
        config,
        world,
        policies,
        ..
    } = sources;
    let metadata = &cluster.metadata;
    let (violations, spec) = match cluster.spec.parse("spec") {
        Ok(spec) => (check_cluster(metadata, &spec, config), Rc::new(spec)),
        Err(violation) => (vec![violation], Rc::default()),
    };
    let mut pods = world.pods(metadata);
    pods.retain(|pod| !PlannedBy::is_supervisors(&pod.metadata));
    let taken = Taken::of(metadata);
    let owner = Owner::find(metadata, world);
    let unrecorded_auth = unrecorded_choice(cluster, &spec, &pods, memory, config, world);

    let state = if !is_ours(spec.managed_by.as_deref()) {
        State::Foreign
    } else if metadata.is_deleting() {
        // This comes before validation, so that an invalid cluster can still go.
        let mut jobs = world.owned(&Kind::JOB, metadata);
        jobs.retain(|job| !PlannedBy::is_supervisors(&job.metadata));
        State::Deleting(jobs)
    } else if taken.is_some() && owner.is_none() && controlling_job(metadata, world).is_some() {
        State::BeingTaken
    } else if !violations.is_empty() {
        State::Refused(violations)
    } else {
        let once_recorded = unrecorded_auth.map(|choice| with_choice(metadata, Some(choice)));
        let blueprint = Blueprint {
            config,
            metadata: once_recorded.as_ref().unwrap_or(metadata),
            spec: &spec,
        };
        State::Active(support(blueprint, head_among(&pods), sources))
    };

    let selection = policies.select(owner.as_ref().map_or(metadata, Owner::metadata));
    // The job's own review has counted its other Pods, so they matter here only once the cluster has been edited.
    let reserved = match &owner {
        Some(Owner::Job(job)) if metadata.generation > 1 && !selection.is_empty() => {
            held_by(world.owned(&Kind::JOB, &job.metadata).into_iter())
        }
        _ => Resources::default(),
    };
    let hashed_spec = spec.clone();
    let hash = move || authored_hash(cluster, &hashed_spec);
    let has_head = head_among(&pods).is_some();
    Observed {
        gate: Gate::new(now, config, world, policies, selection, stored_denial(metadata), hash),
        redis_sharers: if has_head {
            Vec::new()
        } else {
            redis_keys::sharers(metadata, &spec, world)
        },
        now,
        config,
        world,
        cluster,
        memory,
        spec,
        state,
        pods,
        unrecorded_auth,
        owner,
        taken,
        reserved,
    }
}

/// Builds each object that the cluster needs besides its Pods, and pairs it with the live one if that exists.
fn support(blueprint: Blueprint, head: Option<&Pod>, sources: &Sources) -> Vec<Support> {
    let with_live = |draft: Draft| Support {
        live: sources.world.find_owned(&draft.target, blueprint.metadata),
        draft,
    };
    blueprint
        .support(head, sources.new_token)
        .into_iter()
        .map(with_live)
        .collect()
}

fn controlling_job(cluster: &Meta, world: &dyn World) -> Option<Arc<RayJob>> {
    let job = world.job(&cluster.namespace, &cluster.controller()?.name)?;
    cluster.is_controlled_by(&job.metadata).then_some(job)
}

impl Owner {
    /// Returns the job, pool or service that controls the cluster, if that exists. A job counts only while its status
    /// names the cluster.
    fn find(cluster: &Meta, world: &dyn World) -> Option<Self> {
        if let Some(job) = controlling_job(cluster, world) {
            // Anyone can write an owner reference, so the job must name the cluster too.
            return (job.status.ray_cluster_name == cluster.name).then_some(Self::Job(job));
        }
        if cluster.labels.contains_key(keys::POOL) {
            let mut pools = world.pools(&cluster.namespace).into_iter();
            if let Some(pool) = pools.find(|pool| cluster.is_controlled_by(&pool.metadata)) {
                return Some(Self::Pool(pool));
            }
        }
        let reference = cluster
            .controller()
            .filter(|owner| owner.kind == Kind::RAY_SERVICE.kind)?;
        let service = world.service(&cluster.namespace, &reference.name)?;
        cluster
            .is_controlled_by(&service.metadata)
            .then_some(Self::Service(service))
    }

    fn metadata(&self) -> &Meta {
        match self {
            Self::Job(job) => &job.metadata,
            Self::Pool(pool) => &pool.metadata,
            Self::Service(service) => &service.metadata,
        }
    }
}

/// Returns the spec without what autoscalers and queues change: `suspend`, each group's `scaleStrategy`, and under
/// autoscaling its `replicas`.
pub(super) fn shape(spec: &RayClusterSpec) -> RayClusterSpec {
    let mut shape = RayClusterSpec {
        suspend: None,
        ..spec.clone()
    };
    for group in &mut shape.worker_group_specs {
        group.scale_strategy = None;
        group.suspend = None;
        if spec.is_autoscaling() {
            group.replicas = 0;
        }
    }
    shape
}

/// Hashes the `shape` of the spec, and the labels and annotations that the cluster's author has written. The hash is
/// stored, and is the same in every process.
pub(crate) fn authored_hash(cluster: &RayCluster, spec: &RayClusterSpec) -> String {
    content_hash(&json!([shape(spec), authored_tags(&cluster.metadata)]))
}

impl Observed<'_> {
    pub(super) fn blueprint(&self) -> Blueprint<'_> {
        Blueprint {
            config: self.config,
            metadata: &self.cluster.metadata,
            spec: &self.spec,
        }
    }

    /// Returns the blueprint for the cluster's Pods, whose templates policies may have changed to those of `mutated`.
    pub(super) fn pod_blueprint<'a>(&'a self, mutated: &'a Option<RayClusterSpec>) -> Blueprint<'a> {
        Blueprint {
            spec: mutated.as_ref().unwrap_or(&self.spec),
            ..self.blueprint()
        }
    }

    /// Returns the job whose own cluster this is.
    pub(super) fn job(&self) -> Option<&RayJob> {
        match &self.owner {
            Some(Owner::Job(job)) => Some(job),
            _ => None,
        }
    }

    /// Returns whether the cluster is a workload in its own right: a user or a guest has written it. Its owner need not
    /// be at hand, as when that has just been deleted.
    pub(super) fn stands_alone(&self) -> bool {
        let metadata = &self.cluster.metadata;
        let owner_kinds = [Kind::RAY_JOB, Kind::RAY_SERVICE, Kind::RAY_CLUSTER_POOL];
        let has_owner = metadata
            .controller()
            .is_some_and(|owner| owner_kinds.iter().any(|kind| kind.kind == owner.kind));
        !has_owner || metadata.annotations.contains_key(keys::PLANNED)
    }

    /// Returns the resource that a user wrote: the cluster's owner, or else the cluster.
    pub(super) fn authored(&self) -> &Meta {
        self.owner.as_ref().map_or(&self.cluster.metadata, Owner::metadata)
    }

    pub(super) fn head(&self) -> Option<&Pod> {
        head_among(&self.pods)
    }

    /// Returns every Pod that claims to be the head. There should be at most one.
    pub(super) fn heads(&self) -> Vec<&Pod> {
        self.pods.iter().map(Arc::as_ref).filter(|pod| pod.is_head()).collect()
    }

    /// Returns the Pods that still have the pool's label, if a job has taken the cluster. While the cluster is in its
    /// pool, this returns none.
    pub(super) fn pods_of_pool(&self) -> impl Iterator<Item = &Pod> {
        let pods = if self.taken.is_some() { &self.pods[..] } else { &[] };
        pods.iter()
            .map(Arc::as_ref)
            .filter(|pod| pod.metadata.labels.contains_key(keys::POOL))
    }

    pub(super) fn head_service(&self) -> Option<&Support> {
        let State::Active(support) = &self.state else {
            return None;
        };
        let target = Kind::SERVICE.named(&self.cluster.metadata.namespace, &self.blueprint().head_service_name());
        support.iter().find(|object| object.draft.target == target)
    }
}
