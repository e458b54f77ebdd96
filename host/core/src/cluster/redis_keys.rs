//! Which keys in Redis are a fault-tolerant cluster's, and keeping two clusters' keys apart.

use std::sync::Arc;

use k8s_openapi::api::core::v1::EnvVar;
use rayprism_api::{Json, Meta, RayCluster, RayClusterSpec, keys};

use crate::world::World;

/// Ray begins each of its keys with the value of this variable.
const PREFIX_VARIABLE: &str = "RAY_external_storage_namespace";
/// This holds a prefix that comes from a Secret or a ConfigMap, so that the head's own can be built from it.
const BASE_VARIABLE: &str = "RAYPRISM_STORAGE_NAMESPACE";

/// Where a cluster keeps its state.
struct RedisKeys<'a> {
    /// The cluster's namespace in Kubernetes.
    namespace: &'a str,
    /// The host and the port, unless only the Pod can tell them.
    server: Option<String>,
    prefix: String,
}

impl<'a> RedisKeys<'a> {
    /// Returns `None` unless the cluster is fault-tolerant.
    fn of(metadata: &'a Meta, spec: &RayClusterSpec) -> Option<Self> {
        if !spec.is_fault_tolerant(metadata) {
            return None;
        }
        Some(Self {
            namespace: &metadata.namespace,
            server: server_of(metadata, spec),
            prefix: prefix_of(metadata, spec),
        })
    }

    /// Returns whether both have the same prefix on the same server. Where either server is not known, two clusters
    /// count as sharing one if they are in one namespace.
    fn overlaps(&self, other: &RedisKeys) -> bool {
        let is_same_server = match (&self.server, &other.server) {
            (Some(own), Some(others)) => own == others,
            _ => self.namespace == other.namespace,
        };
        is_same_server && self.prefix == other.prefix
    }
}

/// Returns the prefix of the cluster's keys, or a stand-in that is equal where the prefixes are.
fn prefix_of(metadata: &Meta, spec: &RayClusterSpec) -> String {
    if let Some(variable) = spec.head_env(PREFIX_VARIABLE) {
        return match &variable.value_from {
            // A field of the Pod counts as the cluster's own.
            Some(source) if source.field_ref.is_some() => metadata.uid.clone(),
            // The operator does not read the value, but the same reference leads to the same one.
            Some(source) => format!("{}{:?}", metadata.namespace, Json::of(source)),
            None => variable.value.clone().unwrap_or_default(),
        };
    }
    if let Some(options) = &spec.gcs_fault_tolerance_options
        && !options.external_storage_namespace.is_empty()
    {
        return options.external_storage_namespace.clone();
    }
    match metadata.annotation(keys::STORAGE_NAMESPACE) {
        Some(prefix) if !prefix.is_empty() => prefix.to_owned(),
        _ => metadata.uid.clone(),
    }
}

/// Names the prefix of the cluster's keys for a message. Where only the Pod can tell it, this names its variable.
pub(super) fn describe_prefix(metadata: &Meta, spec: &RayClusterSpec) -> String {
    let prefix = prefix_of(metadata, spec);
    let is_referred_to = spec
        .head_env(PREFIX_VARIABLE)
        .is_some_and(|variable| variable.value_from.is_some());
    if is_referred_to || prefix.contains("$(") {
        return format!("the head's {PREFIX_VARIABLE}");
    }
    prefix
}

/// Returns the `host:port` of the cluster's Redis, or `None` if the spec does not spell it out.
fn server_of(metadata: &Meta, spec: &RayClusterSpec) -> Option<String> {
    let address = match &spec.gcs_fault_tolerance_options {
        Some(options) => &options.redis_address,
        None => spec.head_env("RAY_REDIS_ADDRESS")?.value.as_ref()?,
    };
    // Only the kubelet can expand a reference to another variable.
    if address.contains("$(") {
        return None;
    }
    Some(canonical_server(address, &metadata.namespace))
}

/// Returns the first of the comma-separated `addresses` as `host:port`. A Service's host becomes `service.namespace`,
/// so that it reads the same from any namespace. `namespace` is that of the cluster which has the address.
fn canonical_server(addresses: &str, namespace: &str) -> String {
    let first = addresses.split(',').next().unwrap_or_default().to_ascii_lowercase();
    let without_scheme = first.rsplit("://").next().unwrap_or_default();
    let without_user = without_scheme.rsplit('@').next().unwrap_or_default();
    let authority = without_user.trim_end_matches('/');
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
    // A cluster that fixes no prefix has its UID for one. Searching a spec's text is much cheaper than parsing it.
    let may_share = |other: &RayCluster| {
        let text = other.spec.text();
        other.metadata.uid == own.prefix
            || other.metadata.annotation(keys::STORAGE_NAMESPACE).is_some()
            || text.contains("externalStorageNamespace")
            || text.contains(PREFIX_VARIABLE)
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
    if let Some(options) = &mut spec.gcs_fault_tolerance_options {
        extend_if_set(&mut options.external_storage_namespace, &suffix);
    }
    metadata.annotations.edit(|annotations| {
        if let Some(prefix) = annotations.get_mut(keys::STORAGE_NAMESPACE) {
            extend_if_set(prefix, &suffix);
        }
    });
    if let Some(pod) = &mut spec.head_group_spec.template.spec
        && let Some(ray) = pod.containers.first_mut()
        && let Some(variables) = &mut ray.env
    {
        extend_prefix_variable(variables, &suffix);
    }
    true
}

fn extend_if_set(prefix: &mut String, suffix: &str) {
    if !prefix.is_empty() {
        prefix.push_str(suffix);
    }
}

/// Appends `suffix` to the value of `PREFIX_VARIABLE`, if that is set. One that has a `valueFrom` is renamed, and a new
/// variable refers to it.
fn extend_prefix_variable(variables: &mut Vec<EnvVar>, suffix: &str) {
    // Of several variables with one name, the last counts.
    let Some(variable) = variables.iter_mut().rfind(|variable| variable.name == PREFIX_VARIABLE) else {
        return;
    };
    if variable.value_from.is_none() {
        variable.value.get_or_insert_default().push_str(suffix);
        return;
    }
    // Only the kubelet knows the value, so it is the one that appends the suffix.
    variable.name = BASE_VARIABLE.to_owned();
    variables.push(EnvVar {
        name: PREFIX_VARIABLE.to_owned(),
        value: Some(format!("$({BASE_VARIABLE}){suffix}")),
        value_from: None,
    });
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
    fn a_message_names_the_prefix_that_the_head_really_has() {
        let metadata = Meta {
            uid: "uid".to_owned(),
            ..Meta::default()
        };
        let variable = |source: Value| json!([with(json!({"name": PREFIX_VARIABLE}), source)]);
        let secret = json!({"valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}});
        let unknown = "the head's RAY_external_storage_namespace";
        for (env, expected) in [
            (json!([]), "uid"),
            (variable(json!({"value": "shop"})), "shop"),
            (variable(json!({"value": "$(TEAM)"})), unknown),
            (variable(secret), unknown),
        ] {
            let pod = json!({"containers": [{"name": "ray", "env": env}]});
            let spec = Json::of(&json!({"headGroupSpec": {"template": {"spec": pod}}}));
            assert_eq!(describe_prefix(&metadata, &spec.parse("").unwrap()), expected);
        }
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
            let parsed: RayClusterSpec = Json::of(&spec).parse("").unwrap();
            let named = |name: &str| -> Meta {
                Json::of(&json!({"name": name, "uid": name, "annotations": annotations}))
                    .parse("")
                    .unwrap()
            };
            let old = named("old");
            let old_keys = RedisKeys::of(&old, &parsed).unwrap();
            let mut new = named("new");
            let mut new_spec = parsed.clone();
            assert!(old_keys.overlaps(&RedisKeys::of(&new, &new_spec).unwrap()), "{spec}");

            assert!(separate_redis_keys(&mut new, &mut new_spec));
            let new_keys = RedisKeys::of(&new, &new_spec).unwrap();
            assert!(!old_keys.overlaps(&new_keys), "{spec}");
            assert!(new_keys.prefix.ends_with("-new"), "{spec}");
        }
    }
}
