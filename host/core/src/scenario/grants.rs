//! What a guest is granted in a test, where no admin has said.

use rayprism_api::RayPolicySpec;
use rayprism_api::supervision::{ANY_NAMESPACE, Endpoint, Needs, ReadableKind};

/// Fills each list of grants that the spec leaves empty with exactly what the guest declares.
pub fn grant(needs: &Needs, spec: &mut RayPolicySpec) {
    if spec.allowed_kinds.is_empty() {
        spec.allowed_kinds.clone_from(&needs.creates);
    }
    if spec.readable_kinds.is_empty() {
        let readable = needs.looks_up.iter().map(|kind| ReadableKind {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            namespaces: vec![ANY_NAMESPACE.to_owned()],
        });
        spec.readable_kinds = readable.collect();
    }
    if spec.endpoints.is_empty() {
        // No call is ever sent to this address.
        let endpoints = needs.calls.iter().map(|name| Endpoint {
            name: name.clone(),
            url: Some("http://endpoint.invalid".to_owned()),
            secret_name: None,
        });
        spec.endpoints = endpoints.collect();
    }
}
