//! The cluster that a pool asks for, after its policies.

use std::collections::BTreeSet;

use rayprism_api::cluster::Canonical;
use rayprism_api::{Kind, Meta, ObjectRef, RayCluster, RayClusterSpec, keys};
use serde_json::{Value, json};

use super::fit::STARTING_FLAGS;
use super::inputs::{self, Versions};
use super::member::Member;
use super::observe::Observed;
use crate::cluster::written;
use crate::decision::Draft;
use crate::names::{self, content_hash};
use crate::template::Blueprint;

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

/// Hashes what a job gets with a pool's cluster. Labels and other annotations do not reach the job, and deployment
/// tools change them every time.
fn pool_hash(cluster: &Meta, spec: &RayClusterSpec) -> String {
    content_hash(&json!([Canonical::of(spec), starting_flags(cluster)]))
}

fn starting_flags(cluster: &Meta) -> [bool; STARTING_FLAGS.len()] {
    STARTING_FLAGS.map(|key| cluster.flag(key))
}

impl Desired {
    /// Takes the cluster that the policies have let through, finds its inputs, and adds the pool's label and hash.
    pub fn of(seen: &Observed, cluster: RayCluster) -> Self {
        let RayCluster { metadata, spec, .. } = cluster;
        let parsed: RayClusterSpec = spec.parse("spec").unwrap_or_default();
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

    /// Returns whether the cluster was made from what the pool asks for at present, by the hash in its annotation.
    pub fn matches(&self, member: &Member) -> bool {
        let Some(stored) = member.metadata().annotation(keys::POOL_HASH) else {
            return false;
        };
        if stored == self.hash || stored == self.hash_as_spelled() {
            return true;
        }
        // An earlier release hashed the spec as it was spelled, and the pool may have been respelled since. A cluster
        // that was never edited still has the spec that it was made from, so that is hashed instead.
        member.metadata().generation == 1 && pool_hash(member.metadata(), member.spec()) == self.hash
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
        // The name is given, so the API server generates none. This field only makes the failed creations of all of the
        // pool's clusters count as one, with one backoff.
        body["metadata"]["generateName"] = json!(prefix);
        let owner = (&Kind::RAY_CLUSTER_POOL, pool);
        Draft::child(&Kind::RAY_CLUSTER, &format!("{prefix}{suffix}"), owner, body)
    }
}
