//! Names and selectors for the resource that installs a guest: a SubmissionMode or a RayPolicy.

use rayprism_api::{Kind, ObjectRef};
use rayprism_operator::kube::Api;
use rayprism_runtime::Role;
use serde_json::{Value, json};

use crate::output::warning;

/// A list shows this as the state of a resource whose status no operator has written.
pub const NOT_LOADED: &str = "no operator has loaded it";

/// Returns the kind of resource that installs a guest in that role.
pub fn kind(role: Role) -> Kind {
    match role {
        Role::Mode => Kind::SUBMISSION_MODE,
        Role::Policy => Kind::RAY_POLICY,
    }
}

/// Refers to the resource of that name. Both kinds are cluster-scoped.
pub fn reference(role: Role, name: &str) -> ObjectRef {
    kind(role).named("", name)
}

/// Derives a resource's name from its guest's, and from the one namespace that it is for, if any.
pub fn default_name(guest: &str, only_namespace: Option<&str>) -> String {
    match only_namespace {
        Some(namespace) => format!("{}.{}", slug(guest), slug(namespace)),
        None => slug(guest),
    }
}

/// Turns a guest's name into one that Kubernetes and Cargo accept.
pub fn slug(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// Returns a selector that picks just one namespace for `target`, and warns if that namespace does not exist.
pub async fn namespace_selector(api: &dyn Api, target: &ObjectRef, namespace: &str) -> Value {
    if let Ok(None) = api.find(&Kind::NAMESPACE.named("", namespace)).await {
        warning(format_args!(
            "there is no namespace {namespace}, so {target} serves no job until there is"
        ));
    }
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}
