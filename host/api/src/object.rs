//! What all Kubernetes objects share: a kind, a name and metadata.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::json::Json;
use crate::keys;
pub use crate::tags::StringMap;
use crate::tags::Tags;

/// A Kubernetes kind, with its API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    /// The group and version, such as `batch/v1`.
    pub api_version: Cow<'static, str>,
    /// The kind's name, such as `Job`.
    pub kind: Cow<'static, str>,
}

impl Kind {
    pub const RAY_JOB: Self = Self::known("ray.io/v1", "RayJob");
    pub const RAY_CLUSTER: Self = Self::known("ray.io/v1", "RayCluster");
    pub const RAY_SERVICE: Self = Self::known("ray.io/v1", "RayService");
    pub const RAY_CRON_JOB: Self = Self::known("ray.io/v1", "RayCronJob");
    pub const SUBMISSION_MODE: Self = Self::known("rayprism.dev/v1alpha1", "SubmissionMode");
    pub const RAY_POLICY: Self = Self::known("rayprism.dev/v1alpha1", "RayPolicy");
    pub const RAY_CLUSTER_POOL: Self = Self::known("rayprism.dev/v1alpha1", "RayClusterPool");
    pub const POD: Self = Self::known("v1", "Pod");
    pub const SERVICE: Self = Self::known("v1", "Service");
    pub const SECRET: Self = Self::known("v1", "Secret");
    pub const CONFIG_MAP: Self = Self::known("v1", "ConfigMap");
    pub const NAMESPACE: Self = Self::known("v1", "Namespace");
    pub const SERVICE_ACCOUNT: Self = Self::known("v1", "ServiceAccount");
    pub const EVENT: Self = Self::known("events.k8s.io/v1", "Event");
    /// The same events, in the older API, which alone can select them by their object.
    pub const CORE_EVENT: Self = Self::known("v1", "Event");
    pub const JOB: Self = Self::known("batch/v1", "Job");
    pub const LEASE: Self = Self::known("coordination.k8s.io/v1", "Lease");
    pub const ROLE: Self = Self::known("rbac.authorization.k8s.io/v1", "Role");
    pub const ROLE_BINDING: Self = Self::known("rbac.authorization.k8s.io/v1", "RoleBinding");
    pub const INGRESS: Self = Self::known("networking.k8s.io/v1", "Ingress");
    pub const NETWORK_POLICY: Self = Self::known("networking.k8s.io/v1", "NetworkPolicy");
    pub const ENDPOINT_SLICE: Self = Self::known("discovery.k8s.io/v1", "EndpointSlice");
    pub const GATEWAY: Self = Self::known("gateway.networking.k8s.io/v1", "Gateway");
    pub const HTTP_ROUTE: Self = Self::known("gateway.networking.k8s.io/v1", "HTTPRoute");
    pub const WEBHOOK_CONFIGURATION: Self =
        Self::known("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    pub const ROUTE: Self = Self::known("route.openshift.io/v1", "Route");
    pub const VOLCANO_GROUP: Self = Self::known("scheduling.volcano.sh/v1beta1", "PodGroup");
    pub const COSCHEDULING_GROUP: Self = Self::known("scheduling.x-k8s.io/v1alpha1", "PodGroup");

    /// Makes a kind at compile time.
    pub const fn known(api_version: &'static str, kind: &'static str) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
        }
    }

    pub fn new(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self {
            api_version: api_version.into().into(),
            kind: kind.into().into(),
        }
    }

    /// Returns whether an object of this kind can lead to Ray's Pods, and so to more guests' objects.
    pub fn is_workload(&self) -> bool {
        [
            Self::RAY_JOB,
            Self::RAY_CLUSTER,
            Self::RAY_SERVICE,
            Self::RAY_CRON_JOB,
            Self::RAY_CLUSTER_POOL,
        ]
        .contains(self)
    }

    /// Refers to the object of this kind with that name. A cluster-scoped one has the empty namespace.
    pub fn named(&self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef {
            kind: self.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

/// The kind, the namespace and the name by which an object is addressed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.name)
    }
}

/// An object's metadata, less the managed fields and kubectl's copy of the manifest, which are most of its bulk.
#[apply(crate::sparse!)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Time>,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: Tags,
    #[serde(deserialize_with = "without_last_applied")]
    pub annotations: Tags,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

fn without_last_applied<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tags, D::Error> {
    let mut annotations = StringMap::deserialize(deserializer)?;
    annotations.remove(keys::LAST_APPLIED);
    Ok(annotations.into())
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)
    }

    /// Whether the annotation `key` is `true`, in upper or lower case.
    pub fn flag(&self, key: &str) -> bool {
        self.annotation(key)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Returns when the grace period of the object's deletion is over.
    pub fn grace_period_end(&self) -> Option<jiff::Timestamp> {
        match (&self.deletion_timestamp, self.deletion_grace_period_seconds) {
            // Kubernetes sets the deletion timestamp to the end of the period, so nothing is added to it.
            (Some(end), Some(_)) => Some(end.0),
            // The cache marks what we delete before the API server has said how long the period is.
            _ => None,
        }
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    /// Returns the finalizers with `finalizer` added if it is `wanted`, and removed if not. Returns `None` if that
    /// would change nothing.
    pub fn finalizers_with<'a>(&'a self, finalizer: &'a str, wanted: bool) -> Option<Vec<&'a str>> {
        if self.has_finalizer(finalizer) == wanted {
            return None;
        }
        let mut finalizers: Vec<_> = self.finalizers.iter().map(String::as_str).collect();
        if wanted {
            finalizers.push(finalizer);
        } else {
            finalizers.retain(|held| *held != finalizer);
        }
        Some(finalizers)
    }

    /// Returns the reference to the owner that controls this object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller().is_some_and(|controller| controller.uid == owner.uid)
    }

    /// Returns the owner reference that makes this object, which is of that kind, the controller of another.
    pub fn as_controller(&self, kind: &Kind) -> OwnerReference {
        OwnerReference {
            api_version: kind.api_version.to_string(),
            kind: kind.kind.to_string(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

/// A custom resource. Its spec stays text, so a cache of them is small and a malformed one still lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource<Status: Default + PartialEq> {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub metadata: Meta,
    pub spec: Json,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub status: Status,
}

/// An object of any kind.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Object {
    #[serde(flatten)]
    pub kind: Kind,
    pub metadata: Meta,
    /// Every top-level field but the type and the metadata.
    #[serde(flatten)]
    pub body: BTreeMap<String, Json>,
}

impl Object {
    /// Parses an object of that kind. The items of a list do not name their kind, so the caller does.
    pub fn parse(kind: Kind, text: &str) -> serde_json::Result<Self> {
        Ok(Self {
            kind,
            ..serde_json::from_str(text)?
        })
    }

    /// Drops a Secret's data, which no decision may read, and a Job's Pod template, which is large and which none
    /// needs.
    pub fn abridged(mut self) -> Self {
        if self.kind == Kind::SECRET {
            self.body.remove("data");
            self.body.remove("stringData");
        } else if self.kind == Kind::JOB {
            let mut spec: BTreeMap<String, Json> = self.field("spec");
            spec.remove("template");
            self.body.insert("spec".to_owned(), Json::of(&spec));
        }
        self
    }

    pub fn reference(&self) -> ObjectRef {
        self.kind.named(&self.metadata.namespace, &self.metadata.name)
    }

    /// Parses a top-level field, such as `spec`. One that is absent, or not of that type, reads as the default.
    pub fn field<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        self.try_field(name).unwrap_or_default()
    }

    /// Does as [`Self::field`], but a field of another type is an error.
    pub fn try_field<T: DeserializeOwned + Default>(&self, name: &str) -> serde_json::Result<T> {
        match self.body.get(name) {
            Some(json) => serde_json::from_str(json.text()),
            None => Ok(T::default()),
        }
    }
}

/// This is written by hand, since `flatten` would parse the whole body, and cannot keep it as text.
impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Object;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Object, A::Error> {
        let mut object = Object {
            kind: Kind::known("", ""),
            metadata: Meta::default(),
            body: BTreeMap::new(),
        };
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "apiVersion" => object.kind.api_version = fields.next_value()?,
                "kind" => object.kind.kind = fields.next_value()?,
                "metadata" => object.metadata = fields.next_value()?,
                _ => {
                    object.body.insert(name, fields.next_value()?);
                }
            }
        }
        Ok(object)
    }
}
