//! The stand-in for the EndpointSlice controller. Only a RayService's decisions read its work.

use rayprism_api::{Kind, Pod, StringMap};
use serde_json::{Value, json};

use super::server::{Server, Stored};

/// Gives each Service of a RayService a slice with the Pods that it selects.
pub(super) fn run(server: &mut Server) {
    let is_served = |stored: &Stored| {
        let owner = stored.metadata().controller();
        stored.target.kind == Kind::SERVICE && owner.is_some_and(|owner| owner.kind == "RayService")
    };
    for service in server.select(is_served) {
        let selector = service.manifest["spec"]["selector"].clone();
        let selector: StringMap = serde_json::from_value(selector).unwrap_or_default();
        let is_selected = |pod: &&Pod| {
            selector
                .iter()
                .all(|(key, value)| pod.metadata.label(key) == Some(value))
        };
        let pods = server.of_kind(&Kind::POD);
        let selected = pods
            .iter()
            .filter_map(|stored| stored.pod.as_deref())
            .filter(is_selected);
        let slice = json!({
            "metadata": {
                "labels": {"kubernetes.io/service-name": service.target.name},
                "ownerReferences": [service.metadata().as_controller(&Kind::SERVICE)],
            },
            "addressType": "IPv4",
            "endpoints": Vec::from_iter(selected.filter(|pod| pod.is_running()).map(endpoint)),
        });
        let target = Kind::ENDPOINT_SLICE.named(&service.target.namespace, &service.target.name);
        // Without room for the slice, the Service has no endpoints.
        _ = server.apply(&target, &slice);
    }
}

fn endpoint(pod: &Pod) -> Value {
    let metadata = &pod.metadata;
    json!({
        "addresses": [pod.status.pod_ip],
        "conditions": {"ready": pod.is_ready() && !metadata.is_deleting()},
        "targetRef": {"kind": "Pod", "name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid},
    })
}
