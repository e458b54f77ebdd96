//! Keeping a Service in step with the spec that it was made from.
//!
//! A Service carries a hash of the form in which it was last written, and is written again only when that form
//! changes. So what people and load balancers do to it in between stays.

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use rayprism_api::{Kind, Object, keys};
use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::services::is_external;
use crate::names::content_hash;
use crate::{Draft, Effect};

/// The part of a Service that follows the spec, as a merge patch.
fn followed(service: &Value) -> Value {
    let (metadata, spec) = (&service["metadata"], &service["spec"]);
    let or_empty = |map: &Value| if map.is_object() { map.clone() } else { json!({}) };
    json!({
        "metadata": {"labels": or_empty(&metadata["labels"]), "annotations": or_empty(&metadata["annotations"])},
        "spec": {"selector": spec["selector"], "ports": spec["ports"], "type": spec["type"].as_str().unwrap_or("ClusterIP")},
    })
}

pub(crate) fn with_hash(mut service: Draft) -> Draft {
    service.body["metadata"]["annotations"][keys::APPLIED] = json!(content_hash(&followed(&service.body)));
    service
}

impl Blueprint<'_> {
    /// What makes `live` follow `desired`, which has its hash.
    pub(crate) fn service_update(&self, live: &Object, desired: &Draft) -> Option<Effect> {
        let hash = desired.body["metadata"]["annotations"][keys::APPLIED].as_str();
        if live.metadata.annotation(keys::APPLIED) == hash || live.metadata.is_deleting() {
            return None;
        }
        let (spec, mut patch) = (live.field::<ServiceSpec>("spec"), followed(&desired.body));
        if live.metadata.annotation(keys::APPLIED).is_none() && self.still_works(&spec, &patch["spec"]) {
            let only_hash = json!({"metadata": {"annotations": {keys::APPLIED: hash}}});
            return Some(Effect::patch(&Kind::SERVICE, &live.metadata, only_hash));
        }
        // A headless Service cannot change its type, so it is made again.
        if spec.cluster_ip.as_deref() == Some("None") && patch["spec"]["type"] != "ClusterIP" {
            return Some(Effect::delete(&Kind::SERVICE, &live.metadata));
        }
        // Running workers may have been sent to a port that is open already, so only a person closes it.
        if self.has_private_ports() && is_external(spec.type_.as_deref()) {
            let private = self.undeclared_ports();
            let is_private =
                |port: &&ServicePort| private.iter().any(|it| (&it.name, it.port) == (&port.name, port.port));
            let ports = patch["spec"]["ports"].as_array_mut()?;
            for open in spec.ports.iter().flatten().filter(is_private) {
                if ports.iter().all(|port| port["port"] != open.port) {
                    ports.push(json!(open));
                }
            }
        }
        for key in spec.selector.iter().flat_map(|selector| selector.keys()) {
            patch["spec"]["selector"]
                .as_object_mut()?
                .entry(key)
                .or_insert(Value::Null);
        }
        Some(Effect::patch(&Kind::SERVICE, &live.metadata, patch))
    }

    /// For a Service that KubeRay or an earlier release made. Taking it over must not open a port to the outside.
    fn still_works(&self, live: &ServiceSpec, desired: &Value) -> bool {
        let present = live.ports.iter().flatten().map(|port| port.port);
        let present: Vec<_> = present
            .chain(self.essential_ports().map(|(_, number)| number))
            .collect();
        let mut wanted = desired["ports"].as_array().into_iter().flatten();
        json!(live.selector) == desired["selector"] && wanted.all(|port| present.iter().any(|it| port["port"] == *it))
    }
}
