//! All that a decision about a RayCluster rests on.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::cluster::is_ours;
use rayprism_api::policy::Mutation;
use rayprism_api::pool::Taken;
use rayprism_api::quantity::Resources;
use rayprism_api::tags::Tags;
use rayprism_api::{
    Json, Kind, Meta, Object, Pod, RayCluster, RayClusterPool, RayClusterSpec, RayJob, RayService, Violation, keys,
};
use serde_json::json;

use super::auth::unrecorded_choice;
use crate::admission::{authored_tags, check_cluster};
use crate::auth::{AuthChoice, with_choice};
use crate::names::content_hash;
use crate::policy::{Finding, Memo, Policies, Selection, deleted_refusers, held_by, spec_fingerprint, stored_refusal};
use crate::template::Blueprint;
use crate::{Backoff, Config, Draft, Pacing, World, recent};

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub policies: &'a dyn Policies,
    /// Draws a secret token.
    pub new_token: &'a dyn Fn() -> String,
}

/// What one decision tells the next. A restart loses it, so nothing's safety rests on it.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub pacing: Pacing,
    /// The name of a head that was deleted before any of its containers had started.
    pub unstarted_head: Option<String>,
    /// By group.
    pub(super) crashes: BTreeMap<String, Crashes>,
    pub(super) review: Memo,
    pub(super) accepted: Option<Accepted>,
    /// A generation, and the fingerprint of its spec.
    pub(super) spec: Option<(i64, u64)>,
}

/// A cluster as it was first seen, or as its policies last accepted it.
#[derive(Clone, Debug)]
pub(super) struct Accepted {
    pub spec: Json,
    /// Those of its owner, or else its own.
    pub labels: Tags,
}

impl Memory {
    /// What the cluster's policies have found.
    pub fn findings(&self) -> &[Finding] {
        self.review.findings()
    }

    /// What they change in its Pods.
    pub fn mutations(&self) -> &[Mutation] {
        self.review.mutations()
    }
}

/// Pods of one group that died soon after they started.
#[derive(Clone, Debug, Default)]
pub(super) struct Crashes {
    pub backoff: Backoff,
    pub last: Timestamp,
    pub cause: String,
}

pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) config: &'a Config,
    pub(super) cluster: &'a RayCluster,
    pub(super) memory: &'a Memory,
    /// The default, if the cluster's own cannot be read.
    pub(super) spec: Arc<RayClusterSpec>,
    pub(super) state: State,
    pub(super) pods: Vec<Arc<Pod>>,
    /// What its annotation has yet to say. It gets no Pod until then.
    pub(super) unrecorded_auth: Option<AuthChoice>,
    /// The other clusters that have its keys in Redis. They are looked for only while it has no head.
    pub(super) redis_sharers: Vec<Arc<RayCluster>>,
    /// The job whose own cluster this is.
    pub(super) job: Option<Arc<RayJob>>,
    /// The pool that it is in.
    pub(super) pool: Option<Arc<RayClusterPool>>,
    /// The RayService that it belongs to.
    pub(super) service: Option<Arc<RayService>>,
    /// Set once a job has taken it from one.
    pub(super) taken: Option<Taken>,
    /// What its job's other Pods can hold. It is read only once the cluster has been edited.
    pub(super) reserved: Resources,
    /// Whether its job's review covers it as it stands.
    pub(super) is_approved: bool,
    /// Taken only if its job has given an approval.
    pub(super) spec_fingerprint: Option<u64>,
    pub(super) policies: Selection,
    /// The policies that refused the cluster as it stands, and have been deleted since.
    pub(super) deleted_refusers: Vec<String>,
}

pub(super) enum State {
    /// `managedBy` names another controller.
    Foreign,
    /// With its Jobs, one of which may be cleaning Redis.
    Deleting(Vec<Arc<Object>>),
    /// A job has taken it from a pool, and has yet to name it in its status, or else to delete it.
    BeingTaken,
    Refused(Vec<Violation>),
    /// With each object that it needs besides its Pods, as it should be and as it is.
    Active(Vec<(Draft, Option<Arc<Object>>)>),
}

pub fn observe<'a>(cluster: &'a RayCluster, memory: &'a Memory, sources: &Sources<'a>) -> Observed<'a> {
    let (
        &Sources {
            now,
            config,
            world,
            policies,
            new_token,
        },
        metadata,
    ) = (sources, &cluster.metadata);
    let (spec, violations) = match recent::cluster_spec(&cluster.spec, "spec") {
        Ok(spec) => (spec, None),
        Err(violation) => (Arc::default(), Some(vec![violation])),
    };
    let (pods, taken) = (world.pods(metadata), Taken::of(metadata));
    let owner = metadata
        .controller()
        .and_then(|owner| world.job(&metadata.namespace, &owner.name));
    let owner = owner.filter(|job| metadata.is_controlled_by(&job.metadata));
    // Anyone can write an owner reference, so the job must name the cluster too.
    let job = owner.clone().filter(|job| job.status.ray_cluster_name == metadata.name);
    let unrecorded_auth = unrecorded_choice(cluster, &spec, &pods, memory, config, world);
    let state = match violations.unwrap_or_else(|| check_cluster(metadata, &spec, config)) {
        _ if !is_ours(spec.managed_by.as_deref()) => State::Foreign,
        // Before validation, so that an invalid cluster can still go.
        _ if metadata.is_deleting() => State::Deleting(world.owned(&Kind::JOB, metadata)),
        _ if taken.is_some() && owner.is_some() && job.is_none() => State::BeingTaken,
        violations if !violations.is_empty() => State::Refused(violations),
        _ => {
            let head = pods.iter().rfind(|pod| pod.is_head()).map(Arc::as_ref);
            let once_recorded = unrecorded_auth.map(|choice| with_choice(metadata, Some(choice)));
            let blueprint = Blueprint {
                config,
                metadata: once_recorded.as_ref().unwrap_or(metadata),
                spec: &spec,
            };
            let desired = blueprint.support(head, new_token).into_iter();
            let with_live = |draft: Draft| {
                let live = world.find_owned(&draft.target, metadata);
                (draft, live)
            };
            State::Active(desired.map(with_live).collect())
        }
    };
    let pools = if metadata.labels.contains_key(keys::POOL) {
        world.pools(&metadata.namespace)
    } else {
        Vec::new()
    };
    let pool = pools.into_iter().find(|pool| metadata.is_controlled_by(&pool.metadata));
    let service = metadata
        .controller()
        .filter(|owner| owner.kind == Kind::RAY_SERVICE.kind);
    let service = service.and_then(|owner| world.service(&metadata.namespace, &owner.name));
    let service = service.filter(|service| metadata.is_controlled_by(&service.metadata));
    let deleted_refusers = deleted_refusers(&stored_refusal(metadata), policies, || authored_hash(cluster, &spec));
    let authored = owner_metadata(&job, &pool, &service);
    let approval = job
        .as_deref()
        .and_then(|job| Some((job, policies.approval(&job.metadata)?)));
    let policies = policies.select(authored.unwrap_or(metadata));
    let known = memory
        .spec
        .filter(|(generation, _)| *generation == metadata.generation)
        .map(|(_, known)| known);
    let spec_fingerprint = approval.map(|_| known.unwrap_or_else(|| spec_fingerprint(&spec)));
    let is_approved = approval
        .zip(spec_fingerprint)
        .is_some_and(|((job, given), spec)| given == policies.approval(job, metadata, spec));
    let beside = job.iter().filter(|_| metadata.generation > 1 && !policies.is_empty());
    let reserved = held_by(beside.flat_map(|job| world.owned(&Kind::JOB, &job.metadata)));
    let has_head = pods.iter().any(|pod| pod.is_head());
    let redis_sharers = if has_head {
        Vec::new()
    } else {
        super::redis_keys::sharers(metadata, &spec, world)
    };
    Observed {
        now,
        config,
        cluster,
        memory,
        spec,
        state,
        pods,
        unrecorded_auth,
        redis_sharers,
        job,
        pool,
        service,
        taken,
        reserved,
        is_approved,
        spec_fingerprint,
        policies,
        deleted_refusers,
    }
}

fn owner_metadata<'a>(
    job: &'a Option<Arc<RayJob>>,
    pool: &'a Option<Arc<RayClusterPool>>,
    service: &'a Option<Arc<RayService>>,
) -> Option<&'a Meta> {
    let of_others = pool
        .as_ref()
        .map(|pool| &pool.metadata)
        .or(service.as_ref().map(|service| &service.metadata));
    job.as_ref().map(|job| &job.metadata).or(of_others)
}

/// The spec without what autoscalers and queues change.
pub(super) fn shape(spec: &RayClusterSpec) -> RayClusterSpec {
    let mut shape = RayClusterSpec {
        suspend: None,
        ..spec.clone()
    };
    for group in &mut shape.worker_group_specs {
        (group.scale_strategy, group.suspend) = (None, None);
        group.replicas = if spec.is_autoscaling() { 0 } else { group.replicas };
    }
    shape
}

/// A hash of all that a cluster's author writes, which is the same in every process.
pub(crate) fn authored_hash(cluster: &RayCluster, spec: &RayClusterSpec) -> String {
    content_hash(&json!([shape(spec), authored_tags(&cluster.metadata)]))
}

impl Observed<'_> {
    /// Whether a decision may call a policy's guest.
    pub fn needs_review(&self) -> bool {
        !self.policies.is_empty() && !self.is_approved
    }

    pub(super) fn blueprint(&self) -> Blueprint<'_> {
        Blueprint {
            config: self.config,
            metadata: &self.cluster.metadata,
            spec: &self.spec,
        }
    }

    /// For its Pods, whose templates policies may have changed to those of `mutated`.
    pub(super) fn pod_blueprint<'a>(&'a self, mutated: &'a Option<RayClusterSpec>) -> Blueprint<'a> {
        Blueprint {
            spec: mutated.as_ref().unwrap_or(&self.spec),
            ..self.blueprint()
        }
    }

    /// Its job, its pool or its service.
    pub(super) fn owner(&self) -> Option<&Meta> {
        owner_metadata(&self.job, &self.pool, &self.service)
    }

    /// The resource that a user wrote.
    pub(super) fn authored(&self) -> &Meta {
        self.owner().unwrap_or(&self.cluster.metadata)
    }

    pub(super) fn heads(&self) -> Vec<&Pod> {
        self.pods.iter().map(Arc::as_ref).filter(|pod| pod.is_head()).collect()
    }

    /// In a cluster that has been taken, those that are not yet the job's.
    pub(super) fn pods_of_pool(&self) -> impl Iterator<Item = &Pod> {
        let pods = self.pods.iter().filter(|_| self.taken.is_some()).map(Arc::as_ref);
        pods.filter(|pod| pod.metadata.labels.contains_key(keys::POOL))
    }

    /// With its live form, if it has one.
    pub(super) fn head_service(&self) -> Option<&(Draft, Option<Arc<Object>>)> {
        let (State::Active(support), name) = (&self.state, self.blueprint().head_service_name()) else {
            return None;
        };
        support
            .iter()
            .find(|(draft, _)| draft.target.kind == Kind::SERVICE && draft.target.name == name)
    }
}
