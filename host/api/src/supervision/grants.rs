//! What an admin lets a guest read, create and call. The doc comments of fields are the CRDs' descriptions.

use super::lookup::Lookup;
use super::needs::Needs;
use crate::object::Kind;
use crate::text;
use crate::validate::Violation;

/// In a list of namespaces, this stands for all of them.
pub const ANY_NAMESPACE: &str = "*";

#[apply(crate::schema!)]
pub struct ReadableKind {
    /// The group and version, such as `v1` or `ray.io/v1`.
    #[serde_with(skip_apply)]
    pub api_version: String,
    /// The kind's name, such as `ConfigMap`.
    #[serde_with(skip_apply)]
    pub kind: String,
    /// The namespaces in which the guest may look, or `*` for all. The default is only the workload's own.
    pub namespaces: Vec<String>,
}

#[apply(crate::schema!)]
pub struct Endpoint {
    /// The name by which the guest calls it.
    #[serde_with(skip_apply)]
    pub name: String,
    /// The `http` or `https` URL to which each call's path is added. Leave it out if the Secret has it.
    pub url: Option<String>,
    /// A Secret in the operator's namespace. Its keys may be `url`, `token` for a bearer token, `username` and
    /// `password`, `ca.crt`, and `header.NAME` for any other header.
    pub secret_name: Option<String>,
}

/// What a SubmissionMode or a RayPolicy grants its guest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grants<'a> {
    pub readable_kinds: &'a [ReadableKind],
    pub endpoints: &'a [Endpoint],
    pub allowed_kinds: &'a [Kind],
}

impl ReadableKind {
    fn is(&self, kind: &Kind) -> bool {
        self.api_version == kind.api_version && self.kind == kind.kind
    }

    fn covers(&self, namespace: &str, own_namespace: &str) -> bool {
        if self.namespaces.is_empty() {
            return namespace == own_namespace;
        }
        self.namespaces
            .iter()
            .any(|listed| listed == namespace || listed == ANY_NAMESPACE)
    }
}

impl Endpoint {
    /// Returns what is wrong with the endpoint, as far as that shows without its Secret.
    fn mistake(&self) -> Option<&'static str> {
        if self.name.is_empty() || !text::is_label_value(&self.name) {
            return Some("its name must be 1 to 63 letters, digits, dashes, dots and underscores");
        }
        match &self.url {
            None if self.secret_name.is_none() => Some("it needs a url, or a secretName whose Secret has one"),
            Some(url) if !url.starts_with("http://") && !url.starts_with("https://") => {
                Some("its url must begin with http:// or https://")
            }
            _ => None,
        }
    }
}

impl<'a> Grants<'a> {
    pub fn endpoint(&self, name: &str) -> Option<&'a Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.name == name)
    }

    /// Returns whether a guest may make this lookup for a workload in `own_namespace`.
    pub fn allows(&self, lookup: &Lookup, own_namespace: &str) -> bool {
        let namespace = lookup.namespace_or(own_namespace);
        self.readable_kinds
            .iter()
            .any(|readable| readable.is(&lookup.kind()) && readable.covers(namespace, own_namespace))
    }

    /// Returns a violation for each thing that the guest needs and is not granted, and for each faulty endpoint.
    pub fn violations(&self, needs: &Needs) -> Vec<Violation> {
        let mut violations = Vec::new();
        for kind in &needs.looks_up {
            if !self.readable_kinds.iter().any(|readable| readable.is(kind)) {
                let message = format!("the guest looks up {kind}, which is not listed");
                violations.push(Violation::new("spec.readableKinds", message));
            }
        }
        for kind in &needs.creates {
            if !self.allowed_kinds.contains(kind) {
                let message = format!("the guest creates {kind}, which is not listed");
                violations.push(Violation::new("spec.allowedKinds", message));
            }
        }
        for name in &needs.calls {
            if self.endpoint(name).is_none() {
                let message = format!("the guest calls the endpoint {name}, which is not listed");
                violations.push(Violation::new("spec.endpoints", message));
            }
        }
        for (index, endpoint) in self.endpoints.iter().enumerate() {
            let is_repeated = self.endpoints[..index].iter().any(|other| other.name == endpoint.name);
            let repetition = is_repeated.then_some("an earlier endpoint has the same name");
            if let Some(mistake) = endpoint.mistake().or(repetition) {
                violations.push(Violation::new(format!("spec.endpoints[{index}]"), mistake));
            }
        }
        violations
    }
}
