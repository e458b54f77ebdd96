//! The hash by which a head Pod says which spec it was made from. It is stored data.

use rayprism_api::cluster::{Canonical, without_live_fields};
use rayprism_api::{Meta, RayClusterSpec, StringMap, keys};
use serde_json::json;

use crate::names::{content_hash, string_map};

/// Marks a hash of the canonical form. An operator that does not know the mark rewrites the hash and recreates
/// nothing, so going back to KubeRay or to an earlier release restarts no Pod.
const CANONICAL: &str = "rayprism-2";
/// Marks a hash of the spec as it was spelled, which releases up to 523d305 stored.
const AS_SPELLED: &str = "rayprism-1";
/// Marks the hash on a RayService's cluster as ours. `service/hash.rs` makes that hash.
pub(crate) const HASH_VERSION: &str = "rayprism-1";

/// How a head's hash compares with its cluster's spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HeadHash {
    /// The head was made from this spec, or has no hash that could say otherwise.
    Current,
    /// The head was made from another spec.
    Outdated,
    /// The head counts as current, but KubeRay or an earlier release made its hash. It needs [`Self::annotations`].
    NeedsRewrite,
}

impl HeadHash {
    pub fn compare(head: &Meta, spec: &RayClusterSpec) -> Self {
        let stored = head.annotation(keys::SPEC_HASH);
        let differs_from = |hash: String| stored.is_some_and(|stored| stored != hash);
        match head.annotation(keys::OPERATOR_VERSION) {
            Some(CANONICAL) if differs_from(spec_hash(spec)) => Self::Outdated,
            Some(CANONICAL) => Self::Current,
            Some(AS_SPELLED) if differs_from(hash_as_spelled(spec)) => Self::Outdated,
            _ => Self::NeedsRewrite,
        }
    }

    /// Returns the annotations which say that a head was made from this spec.
    pub fn annotations(spec: &RayClusterSpec) -> StringMap {
        string_map([(keys::OPERATOR_VERSION, CANONICAL), (keys::SPEC_HASH, &spec_hash(spec))])
    }
}

/// Hashes the canonical form of a spec, without the fields that may change on a running cluster, such as its sizes.
pub(crate) fn spec_hash(spec: &RayClusterSpec) -> String {
    content_hash(&json!(Canonical::of(&hashed_part(spec))))
}

fn hash_as_spelled(spec: &RayClusterSpec) -> String {
    content_hash(&json!(hashed_part(spec)))
}

fn hashed_part(spec: &RayClusterSpec) -> RayClusterSpec {
    let mut spec = without_live_fields(spec);
    for group in &mut spec.worker_group_specs {
        group.suspend = None;
    }
    spec
}

#[cfg(test)]
mod tests {
    use rayprism_api::{Pod, RayCluster};

    use super::*;

    const CLUSTERS: &str = include_str!("../../../../tests/released/523d305/workloads/rayclusters.json");
    const PODS: &str = include_str!("../../../../tests/released/523d305/workloads/pods.json");

    #[test]
    fn a_released_head_is_outdated_only_by_an_edit() {
        let clusters: Vec<RayCluster> = serde_json::from_str(CLUSTERS).unwrap();
        let pods: Vec<Pod> = serde_json::from_str(PODS).unwrap();
        for name in ["bare", "warm-sk5mj"] {
            let cluster = clusters.iter().find(|cluster| cluster.metadata.name == name).unwrap();
            let is_its_head = |pod: &&Pod| pod.is_head() && pod.metadata.label(keys::CLUSTER) == Some(name);
            let mut head = pods.iter().find(is_its_head).unwrap().metadata.clone();
            let spec: RayClusterSpec = cluster.spec.parse("spec").unwrap();
            let edited = RayClusterSpec {
                ray_version: "2.61.0".to_owned(),
                ..spec.clone()
            };
            assert_eq!(HeadHash::compare(&head, &spec), HeadHash::NeedsRewrite);
            assert_eq!(HeadHash::compare(&head, &edited), HeadHash::Outdated);

            head.annotations = HeadHash::annotations(&spec).into();
            assert_eq!(HeadHash::compare(&head, &spec), HeadHash::Current);
            assert_eq!(HeadHash::compare(&head, &edited), HeadHash::Outdated);
        }
    }
}
