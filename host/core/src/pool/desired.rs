//! The cluster that a pool asks for, after its policies.

use std::collections::BTreeSet;
use std::convert::Infallible;

use rayprism_api::cluster::Canonical;
use rayprism_api::{Json, Kind, Meta, ObjectRef, RayCluster, RayClusterPoolSpec, RayClusterSpec, keys, validate};
use serde_json::{Value, json};

use super::fit::STARTING_FLAGS;
use super::member::Member;
use super::observe::authored_hash;
use super::{Memory, Observed, Versions, inputs};
use crate::actions::Actions;
use crate::cluster::written;
use crate::names::{self, content_hash, fingerprint};
use crate::policy::{self, Ruling, Workload, review};
use crate::template::Blueprint;
use crate::{Draft, recent};

pub(super) const INVALID: &str = "InvalidSpec";

pub(super) struct Desired {
    /// Without a name.
    body: Value,
    /// What each of the pool's clusters carries in an annotation.
    hash: String,
    starting_flags: [bool; STARTING_FLAGS.len()],
    /// The Secrets and ConfigMaps that its Pods read.
    pub inputs: BTreeSet<ObjectRef>,
}

/// Why the pool may create nothing.
pub(super) struct Objection {
    pub reason: &'static str,
    pub message: String,
    /// `None` if the policies have not been asked.
    pub ruling: Option<Ruling>,
}

pub(super) fn desired(seen: &Observed, actions: &mut Actions, memory: &mut Memory) -> Result<Desired, Objection> {
    let earlier = std::mem::take(&mut memory.review);
    let Some(spec) = seen.spec.as_ref().filter(|_| seen.violations.is_empty()) else {
        let message = validate::describe(&seen.violations);
        actions.warn(INVALID, &message);
        return Err(Objection {
            reason: INVALID,
            message,
            ruling: None,
        });
    };
    let mut cluster = as_authored(&seen.pool.metadata, spec);
    let ruling = match seen.policies.loading() {
        Some(cause) => Ruling::loading(&cause),
        None if seen.policies.is_empty() => Ruling::Admitted,
        None => {
            memory.review = earlier;
            let workload = || Workload::of_pool(&seen.pool.metadata, cluster.clone());
            let run = || Ok::<_, Infallible>(review(workload(), &seen.policies, seen.config, true));
            let key = fingerprint(&(seen.policies.fingerprint(), authored_hash(seen.pool)));
            let Ok(review) = memory.review.get_or_run(key, seen.now, run);
            memory
                .review
                .retry_at()
                .into_iter()
                .chain(seen.policies.expires())
                .for_each(|time| actions.wake_by(time));
            review.warn(actions);
            cluster = review.workload.cluster.clone().unwrap_or(cluster);
            review.ruling(|_| true)
        }
    };
    let ruling = ruling.upholding(&seen.deleted_refusers);
    let Some(message) = ruling.objection(actions) else {
        return Ok(Desired::of(seen, cluster));
    };
    let reason = if matches!(ruling, Ruling::Refused { .. }) {
        policy::REFUSED
    } else {
        policy::UNAVAILABLE
    };
    Err(Objection {
        reason,
        message,
        ruling: Some(ruling),
    })
}

fn as_authored(
    Meta {
        name,
        namespace,
        labels,
        annotations,
        ..
    }: &Meta,
    spec: &RayClusterPoolSpec,
) -> RayCluster {
    let (namespace, labels, mut annotations) = (namespace.clone(), labels.clone(), annotations.clone());
    annotations.edit(|all| all.retain(|key, _| !key.starts_with(keys::HOST_PREFIX)));
    let metadata = Meta {
        name: format!("{name}-xxxxx"),
        namespace,
        labels,
        annotations,
        ..Meta::default()
    };
    RayCluster {
        metadata,
        spec: Json::of(&spec.ray_cluster_spec),
        ..RayCluster::default()
    }
}

/// Hashes what a job gets with a pool's cluster. Labels and other annotations do not reach the job, and deployment
/// tools change them every time.
fn pool_hash(cluster: &Meta, spec: &RayClusterSpec) -> String {
    content_hash(&json!([Canonical::of(spec), starting_flags(cluster)]))
}

fn starting_flags(cluster: &Meta) -> [bool; STARTING_FLAGS.len()] {
    STARTING_FLAGS.map(|key| cluster.flag(key))
}

impl Desired {
    fn of(seen: &Observed, RayCluster { metadata, spec, .. }: RayCluster) -> Self {
        let pool = &seen.pool.metadata;
        let parsed = recent::cluster_spec(&spec, "spec").unwrap_or_default();
        let inputs = inputs::of(Blueprint {
            config: seen.config,
            metadata: &metadata,
            spec: &parsed,
        });
        let mut spec = spec.value();
        // Ray's autoscaler crashes on a cluster that lacks the field.
        if spec["workerGroupSpecs"].is_null() {
            spec["workerGroupSpecs"] = json!([]);
        }
        let hash = pool_hash(&metadata, &parsed);
        let mut body =
            json!({"metadata": {"labels": metadata.labels, "annotations": metadata.annotations}, "spec": spec});
        body["metadata"]["labels"][keys::POOL] = json!(pool.name);
        body["metadata"]["annotations"][keys::POOL_HASH] = json!(hash);
        Self {
            body,
            hash,
            starting_flags: starting_flags(&metadata),
            inputs,
        }
    }

    /// Whether the cluster was made from what the pool asks for at present.
    pub fn matches(&self, member: &Member) -> bool {
        let Some(stored) = member.metadata().annotation(keys::POOL_HASH) else {
            return false;
        };
        if stored == self.hash || stored == self.hash_as_spelled() {
            return true;
        }
        // The pool may have been respelled since an earlier release hashed it. An unedited cluster has the old spelling.
        member.metadata().generation == 1 && pool_hash(member.metadata(), &member.spec) == self.hash
    }

    /// Returns the hash that releases up to 523d305 stored.
    fn hash_as_spelled(&self) -> String {
        content_hash(&json!([self.body["spec"], self.starting_flags]))
    }

    /// A cluster outlives its time in the pool, so a name must never come round again.
    pub fn draft(&self, Observed { pool, now, .. }: &Observed, versions: &Versions, index: usize) -> Draft {
        let authored = pool.spec.value();
        let (pool, prefix) = (&pool.metadata, format!("{}-", pool.metadata.name));
        let name = prefix.clone() + &names::suffix(&[&pool.uid, &now.to_string(), &index.to_string()]);
        let mut body = self.body.clone();
        written::complete_cluster(&mut body["spec"], &authored["rayClusterSpec"]);
        if !versions.is_empty() {
            body["metadata"]["annotations"][keys::POOL_INPUTS] = json!(inputs::annotation(versions));
        }
        // Refusals of all of them then count as one.
        body["metadata"]["generateName"] = json!(prefix);
        Draft::child(&Kind::RAY_CLUSTER, &name, (&Kind::RAY_CLUSTER_POOL, pool), body)
    }
}
