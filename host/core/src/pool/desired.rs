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

/// What each of a pool's clusters is to be.
pub(super) struct Desired {
    /// The RayCluster, without a name.
    body: Value,
    /// What each of the pool's clusters carries in an annotation.
    hash: String,
    starting_flags: [bool; STARTING_FLAGS.len()],
    /// The Secrets and ConfigMaps that the cluster's Pods read.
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

/// Returns one of the pool's clusters as its author wrote it, under a name of the right length.
fn as_authored(pool: &Meta, spec: &RayClusterPoolSpec) -> RayCluster {
    let mut annotations = pool.annotations.to_map();
    annotations.retain(|key, _| !key.starts_with(keys::HOST_PREFIX));
    let metadata = Meta {
        name: format!("{}-xxxxx", pool.name),
        namespace: pool.namespace.clone(),
        labels: pool.labels.clone(),
        annotations: annotations.into(),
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
    fn of(seen: &Observed, cluster: RayCluster) -> Self {
        let RayCluster { metadata, spec, .. } = cluster;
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
        let mut body = json!({
            "metadata": {"labels": metadata.labels, "annotations": metadata.annotations},
            "spec": spec,
        });
        body["metadata"]["labels"][keys::POOL] = json!(seen.pool.metadata.name);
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
        // The pool may have been respelled since an earlier release hashed it. An unedited cluster says from what.
        member.metadata().generation == 1 && pool_hash(member.metadata(), &member.spec) == self.hash
    }

    /// Returns the hash that releases up to 523d305 stored.
    fn hash_as_spelled(&self) -> String {
        content_hash(&json!([self.body["spec"], self.starting_flags]))
    }

    /// Builds a new cluster. `versions` are those of its inputs, and `index` tells the clusters of one reconcile apart.
    pub fn draft(&self, seen: &Observed, versions: &Versions, index: usize) -> Draft {
        let pool = &seen.pool.metadata;
        let prefix = format!("{}-", pool.name);
        // A cluster outlives its time in the pool, so a name must never come round again.
        let suffix = names::suffix(&[&pool.uid, &seen.now.to_string(), &index.to_string()]);

        let mut body = self.body.clone();
        written::complete_cluster(&mut body["spec"], &seen.pool.spec.value()["rayClusterSpec"]);
        if !versions.is_empty() {
            body["metadata"]["annotations"][keys::POOL_INPUTS] = json!(inputs::annotation(versions));
        }
        // By this field, the API errors of all of the pool's new clusters count as one.
        body["metadata"]["generateName"] = json!(prefix);
        let owner = (&Kind::RAY_CLUSTER_POOL, pool);
        Draft::child(&Kind::RAY_CLUSTER, &format!("{prefix}{suffix}"), owner, body)
    }
}
