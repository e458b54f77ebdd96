//! Reading manifests as the API server would store them, for the commands that work without a cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::{RayCluster, RayClusterSpec};
use crate::cron::{RayCronJob, RayCronJobSpec};
use crate::job::{RayJob, RayJobSpec};
use crate::json::{Json, parse_strict, restore_empty_fields, to_value};
use crate::object::{Kind, Meta, Resource};
use crate::policy::{RayPolicy, RayPolicySpec};
use crate::pool::{RayClusterPool, RayClusterPoolSpec};
use crate::service::{RayService, RayServiceSpec};
use crate::validate::Violation;
use crate::yaml::{self, YamlError};

/// A document of a kind that bears on what the operator would do.
#[derive(Debug)]
pub enum Manifest {
    Job(Box<RayJob>),
    Cluster(Box<RayCluster>),
    Service(Box<RayService>),
    CronJob(Box<RayCronJob>),
    Pool(Box<RayClusterPool>),
    Policy(Box<RayPolicy>),
    Namespace(Box<Meta>),
}

impl Manifest {
    pub fn is_workload(&self) -> bool {
        !matches!(self, Self::Policy(_) | Self::Namespace(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error("{subject}: {violation}")]
    Invalid { subject: String, violation: Violation },
    #[error("it is empty")]
    Empty,
}

/// Every kind in Ray's API group and in ours.
const KINDS: [&str; 7] = [
    "RayJob",
    "RayCluster",
    "RayService",
    "RayCronJob",
    "RayClusterPool",
    "SubmissionMode",
    "RayPolicy",
];

/// Returns the workloads, RayPolicies and Namespaces in `text`, with their defaults filled in. It skips other kinds.
pub fn read(text: &str) -> Result<Vec<Manifest>, ManifestError> {
    let documents = yaml::documents(text)?;
    if documents.is_empty() {
        return Err(ManifestError::Empty);
    }
    let mut manifests = Vec::new();
    for (index, document) in documents.into_iter().enumerate() {
        collect(document, index + 1, &mut manifests)?;
    }
    Ok(manifests)
}

/// Adds a document to `manifests`, or each of its items if it is a list. `number` is its place in the file.
fn collect(mut document: Value, number: usize, manifests: &mut Vec<Manifest>) -> Result<(), ManifestError> {
    drop_nulls(&mut document);
    let kind = document["kind"].as_str().unwrap_or_default().to_owned();
    if kind.ends_with("List") {
        if let Value::Array(items) = document["items"].take() {
            for item in items {
                collect(item, number, manifests)?;
            }
        }
        return Ok(());
    }

    let subject = match document["metadata"]["name"].as_str() {
        Some(name) => format!("{kind} {name}"),
        None => format!("document {number}"),
    };
    let manifest = parse(&kind, document).map_err(|violation| ManifestError::Invalid { subject, violation })?;
    manifests.extend(manifest);
    Ok(())
}

/// Parses a document as the manifest of its `kind`. Returns `None` for any other kind and for a malformed Namespace,
/// but a kind that is missing, or that Ray's API group and ours do not have, is an error.
fn parse(kind: &str, document: Value) -> Result<Option<Manifest>, Violation> {
    let manifest = match kind {
        "" => return Err(Violation::new("kind", "is missing, so this is not a Kubernetes object")),
        "RayJob" => Manifest::Job(resource::<RayJobSpec, _>(document, Kind::RAY_JOB)?),
        "RayCluster" => Manifest::Cluster(resource::<RayClusterSpec, _>(document, Kind::RAY_CLUSTER)?),
        "RayService" => Manifest::Service(resource::<RayServiceSpec, _>(document, Kind::RAY_SERVICE)?),
        "RayCronJob" => Manifest::CronJob(resource::<RayCronJobSpec, _>(document, Kind::RAY_CRON_JOB)?),
        "RayClusterPool" => Manifest::Pool(resource::<RayClusterPoolSpec, _>(document, Kind::RAY_CLUSTER_POOL)?),
        "RayPolicy" => Manifest::Policy(resource::<RayPolicySpec, _>(document, Kind::RAY_POLICY)?),
        "Namespace" => match Meta::deserialize(&document["metadata"]) {
            Ok(metadata) => Manifest::Namespace(Box::new(metadata)),
            Err(_) => return Ok(None),
        },
        _ if is_in_our_groups(&document) && !KINDS.contains(&kind) => {
            let message = format!("must be one of {}, not {kind:?}", KINDS.join(", "));
            return Err(Violation::new("kind", message));
        }
        _ => return Ok(None),
    };
    Ok(Some(manifest))
}

fn is_in_our_groups(document: &Value) -> bool {
    let api_version = document["apiVersion"].as_str().unwrap_or_default();
    matches!(api_version.split('/').next(), Some("ray.io" | "rayprism.dev"))
}

/// The fields that a manifest may have.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<Spec> {
    api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    metadata: ObjectMeta,
    spec: Spec,
}

/// Parses a resource of that kind into the form that the API server would store: with its spec's defaults, and without
/// a status. An unknown field or another `apiVersion` is an error.
fn resource<Spec, Status>(mut document: Value, kind: Kind) -> Result<Box<Resource<Status>>, Violation>
where
    Spec: DeserializeOwned + Serialize,
    Status: Default + PartialEq,
{
    // The API server ignores the status of an applied object, too.
    if let Value::Object(fields) = &mut document {
        fields.remove("status");
    }
    let authored_spec = document["spec"].clone();
    let document: Document<Spec> = parse_strict(document, "")?;
    if document.api_version != kind.api_version {
        let message = format!("must be {}, not {:?}", kind.api_version, document.api_version);
        return Err(Violation::new("apiVersion", message));
    }

    // The API server keeps an empty field, and Ray's autoscaler tells it from an absent one.
    let parsed_spec = to_value(&document.spec);
    let mut spec = parsed_spec.clone();
    restore_empty_fields(&mut spec, &authored_spec, &parsed_spec);
    Ok(Box::new(Resource {
        api_version: kind.api_version,
        kind: kind.kind,
        metadata: named_metadata(&document.metadata)?,
        spec: Json::of(&spec),
        status: Status::default(),
    }))
}

/// Converts the metadata, which must have a name or a `generateName`. The latter gets `xxxxx` in place of the API
/// server's five random characters.
fn named_metadata(authored: &ObjectMeta) -> Result<Meta, Violation> {
    let mut metadata = Meta::deserialize(to_value(authored)).map_err(|error| Violation::new("metadata", error))?;
    if metadata.name.is_empty() {
        let Some(prefix) = &authored.generate_name else {
            return Err(Violation::new("metadata.name", "is missing"));
        };
        metadata.name = format!("{prefix}xxxxx");
    }
    Ok(metadata)
}

/// Removes each field that is `null`, since the API server treats that as no field.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}
