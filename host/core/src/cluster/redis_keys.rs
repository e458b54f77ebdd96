//! Which keys in Redis are a fault-tolerant cluster's, and keeping two clusters' keys apart.

use std::sync::Arc;

use k8s_openapi::api::core::v1::EnvVar;
use rayprism_api::{Json, Meta, RayCluster, RayClusterSpec, keys};

use crate::world::World;

const PREFIX_VARIABLE: &str = "RAY_external_storage_namespace";
/// Holds a prefix that comes from a Secret or a ConfigMap, so that the head's own can be built from it.
const BASE_VARIABLE: &str = "RAYPRISM_STORAGE_NAMESPACE";

/// Where a cluster keeps its state.
struct RedisKeys<'a> {
    namespace: &'a str,
    /// The host and the port, unless only the Pod can tell them.
    server: Option<String>,
    prefix: String,
}

impl<'a> RedisKeys<'a> {
    fn of(metadata: &'a Meta, spec: &RayClusterSpec) -> Option<Self> {
        if !spec.is_fault_tolerant(metadata) {
            return None;
        }
        let options = spec.gcs_fault_tolerance_options.as_ref();
        let prefix = match spec.head_env(PREFIX_VARIABLE) {
            Some(EnvVar {
                value_from: Some(source),
                ..
            }) if source.field_ref.is_some() => metadata.uid.clone(),
            // The operator does not read the value, but the same reference leads to the same one.
            Some(EnvVar {
                value_from: Some(source),
                ..
            }) => format!("{}{:?}", metadata.namespace, Json::of(source)),
            Some(EnvVar { value, .. }) => value.clone().unwrap_or_default(),
            None => {
                let from_spec = options.map(|options| options.external_storage_namespace.as_str());
                let mut chosen = from_spec
                    .into_iter()
                    .chain(metadata.annotation(keys::STORAGE_NAMESPACE));
                chosen
                    .find(|prefix| !prefix.is_empty())
                    .unwrap_or(&metadata.uid)
                    .to_owned()
            }
        };
        let address = match options {
            Some(options) => Some(options.redis_address.as_str()),
            None => spec
                .head_env("RAY_REDIS_ADDRESS")
                .and_then(|variable| variable.value.as_deref()),
        };
        let address = address.filter(|address| !address.contains("$("));
        let server = address.map(|address| canonical_server(address, &metadata.namespace));
        Some(Self {
            namespace: &metadata.namespace,
            server,
            prefix,
        })
    }

    fn overlaps(&self, other: &RedisKeys) -> bool {
        let is_same_server = match (&self.server, &other.server) {
            (Some(own), Some(others)) => own == others,
            _ => self.namespace == other.namespace,
        };
        is_same_server && self.prefix == other.prefix
    }
}

/// Gives one spelling to the addresses by which Pods in any namespace reach one Service.
fn canonical_server(address: &str, namespace: &str) -> String {
    let first = address.split(',').next().unwrap_or_default().to_ascii_lowercase();
    let without_scheme = first.rsplit("://").next().unwrap_or_default();
    let authority = without_scheme
        .rsplit('@')
        .next()
        .unwrap_or_default()
        .trim_end_matches('/');
    let (host, port) = authority.rsplit_once(':').unwrap_or((authority, "6379"));
    match host.split('.').collect::<Vec<_>>()[..] {
        [service] => format!("{service}.{namespace}:{port}"),
        [service, namespace, "svc", ..] => format!("{service}.{namespace}:{port}"),
        _ => format!("{host}:{port}"),
    }
}

/// Returns the other clusters, in any namespace, whose keys are also this one's.
pub(super) fn sharers(metadata: &Meta, spec: &RayClusterSpec, world: &dyn World) -> Vec<Arc<RayCluster>> {
    let Some(own) = RedisKeys::of(metadata, spec) else {
        return Vec::new();
    };
    // Searching a spec's text is much cheaper than parsing it.
    let may_share = |other: &RayCluster| {
        other.metadata.uid == own.prefix
            || other.metadata.annotation(keys::STORAGE_NAMESPACE).is_some()
            || ["externalStorageNamespace", PREFIX_VARIABLE]
                .iter()
                .any(|field| other.spec.text().contains(field))
    };
    let shares = |other: &RayCluster| {
        let Ok(spec) = other.spec.parse("spec") else {
            return false;
        };
        RedisKeys::of(&other.metadata, &spec).is_some_and(|others| own.overlaps(&others))
    };
    let mut clusters = world.all_clusters();
    clusters.retain(|other| other.metadata.uid != metadata.uid && may_share(other) && shares(other));
    clusters
}

/// Adds the cluster's name to a prefix that its author has fixed. This is for a spec from which several clusters are
/// made that run side by side. Returns whether there was such a prefix.
pub(crate) fn separate_redis_keys(metadata: &mut Meta, spec: &mut RayClusterSpec) -> bool {
    if !spec.is_fault_tolerant(metadata) || !spec.has_fixed_storage_namespace(metadata) {
        return false;
    }
    let suffix = format!("-{}", metadata.name);
    let extend = |prefix: Option<&mut String>| {
        if let Some(prefix) = prefix.filter(|prefix| !prefix.is_empty()) {
            prefix.push_str(&suffix);
        }
    };
    extend(
        spec.gcs_fault_tolerance_options
            .as_mut()
            .map(|options| &mut options.external_storage_namespace),
    );
    metadata
        .annotations
        .edit(|all| extend(all.get_mut(keys::STORAGE_NAMESPACE)));

    let head = spec
        .head_group_spec
        .template
        .spec
        .as_mut()
        .and_then(|pod| pod.containers.first_mut());
    if let Some(variables) = head.and_then(|head| head.env.as_mut())
        && let Some(variable) = variables.iter_mut().rfind(|variable| variable.name == PREFIX_VARIABLE)
    {
        if variable.value_from.is_none() {
            variable.value.get_or_insert_default().push_str(&suffix);
        } else {
            variable.name = BASE_VARIABLE.to_owned();
            let value = Some(format!("$({BASE_VARIABLE}){suffix}"));
            variables.push(EnvVar {
                name: PREFIX_VARIABLE.to_owned(),
                value,
                value_from: None,
            });
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{template, with};

    #[test]
    fn a_service_has_one_address_from_every_namespace() {
        for address in [
            "redis",
            "redis:6379",
            "redis.a",
            "rediss://u:p@Redis.a.svc.cluster.local:6379/",
            "redis,b",
        ] {
            assert_eq!(canonical_server(address, "a"), "redis.a:6379", "{address}");
        }
        assert_eq!(canonical_server("redis", "b"), "redis.b:6379");
        assert_eq!(canonical_server("192.0.2.1:7000", "b"), "192.0.2.1:7000");
    }

    #[test]
    fn each_way_to_fix_a_prefix_is_recognised_and_separated() {
        let with_variable = |source: Value| {
            let ray = json!({"name": "ray", "env": [with(json!({"name": PREFIX_VARIABLE}), source)]});
            json!({"headGroupSpec": {"template": {"spec": {"containers": [ray]}}}})
        };
        let options = json!({"gcsFaultToleranceOptions": {"redisAddress": "r", "externalStorageNamespace": "shop"}});
        let enabled = json!({keys::FT_ENABLED: "true"});
        for (annotations, spec) in [
            (json!({}), options),
            (
                json!({keys::FT_ENABLED: "true", keys::STORAGE_NAMESPACE: "shop"}),
                json!({}),
            ),
            (enabled.clone(), with_variable(json!({"value": "shop"}))),
            (
                enabled,
                with_variable(json!({"valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}})),
            ),
        ] {
            let spec = with(json!({"headGroupSpec": {"template": template()}}), spec);
            let [old, mut new] = ["old", "new"].map(|name| {
                let metadata = Json::of(&json!({"name": name, "uid": name, "annotations": annotations}));
                (
                    metadata.parse::<Meta>("").unwrap(),
                    Json::of(&spec).parse::<RayClusterSpec>("").unwrap(),
                )
            });
            let old_keys = RedisKeys::of(&old.0, &old.1).unwrap();
            assert!(old_keys.overlaps(&RedisKeys::of(&new.0, &new.1).unwrap()), "{spec}");
            assert!(separate_redis_keys(&mut new.0, &mut new.1));
            let new_keys = RedisKeys::of(&new.0, &new.1).unwrap();
            assert!(
                !old_keys.overlaps(&new_keys) && new_keys.prefix.ends_with("-new"),
                "{spec}"
            );
        }
    }
}
