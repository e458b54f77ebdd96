//! Manifests, as `kubectl apply` would take them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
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

/// The workloads, RayPolicies and Namespaces in `text`, with their defaults filled in.
/// Other kinds are passed over.
pub fn read(text: &str) -> Result<Vec<Manifest>, ManifestError> {
    let (documents, mut manifests) = (yaml::documents(text)?, Vec::new());
    if documents.is_empty() {
        return Err(ManifestError::Empty);
    }
    for (index, document) in documents.into_iter().enumerate() {
        collect(document, index + 1, &mut manifests)?;
    }
    Ok(manifests)
}

fn collect(mut document: Value, number: usize, manifests: &mut Vec<Manifest>) -> Result<(), ManifestError> {
    drop_nulls(&mut document);
    let kind = document["kind"].as_str().unwrap_or_default().to_owned();
    let subject = match document["metadata"]["name"].as_str() {
        Some(name) => format!("{kind} {name}"),
        None => format!("document {number}"),
    };
    let invalid = |violation| ManifestError::Invalid { subject, violation };
    let group = document["apiVersion"]
        .as_str()
        .and_then(|version| version.split('/').next());
    let is_misspelt = matches!(group, Some("ray.io" | "rayprism.dev")) && !KINDS.contains(&kind.as_str());
    match kind.as_str() {
        "" => {
            return Err(invalid(Violation::new(
                "kind",
                "is missing, so this is not a Kubernetes object",
            )));
        }
        "RayJob" => manifests.push(Manifest::Job(
            resource::<RayJobSpec, _>(document, Kind::RAY_JOB).map_err(invalid)?,
        )),
        "RayCluster" => {
            let cluster = resource::<RayClusterSpec, _>(document, Kind::RAY_CLUSTER).map_err(invalid)?;
            manifests.push(Manifest::Cluster(cluster));
        }
        "RayService" => {
            let service = resource::<RayServiceSpec, _>(document, Kind::RAY_SERVICE).map_err(invalid)?;
            manifests.push(Manifest::Service(service));
        }
        "RayCronJob" => {
            let cron_job = resource::<RayCronJobSpec, _>(document, Kind::RAY_CRON_JOB).map_err(invalid)?;
            manifests.push(Manifest::CronJob(cron_job));
        }
        "RayClusterPool" => {
            let pool = resource::<RayClusterPoolSpec, _>(document, Kind::RAY_CLUSTER_POOL).map_err(invalid)?;
            manifests.push(Manifest::Pool(pool));
        }
        "RayPolicy" => {
            manifests.push(Manifest::Policy(
                resource::<RayPolicySpec, _>(document, Kind::RAY_POLICY).map_err(invalid)?,
            ));
        }
        "Namespace" => manifests.extend(Box::deserialize(&document["metadata"]).ok().map(Manifest::Namespace)),
        list if list.ends_with("List") => {
            if let Some(Value::Array(items)) = document.get_mut("items").map(Value::take) {
                items
                    .into_iter()
                    .try_for_each(|item| collect(item, number, manifests))?;
            }
        }
        _ if is_misspelt => {
            return Err(invalid(Violation::new(
                "kind",
                format!("must be one of {}, not {kind:?}", KINDS.join(", ")),
            )));
        }
        _ => {}
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<Spec> {
    api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    metadata: ObjectMeta,
    spec: Spec,
}

fn resource<Spec, Status>(mut document: Value, kind: Kind) -> Result<Box<Resource<Status>>, Violation>
where
    Spec: serde::de::DeserializeOwned + serde::Serialize,
    Status: Default + PartialEq,
{
    // The API server ignores the status of an applied object, too.
    document.as_object_mut().map(|fields| fields.remove("status"));
    let authored = document["spec"].clone();
    let Document::<Spec> {
        api_version,
        metadata,
        spec,
        ..
    } = parse_strict(document, "")?;
    if api_version != kind.api_version {
        return Err(Violation::new(
            "apiVersion",
            format!("must be {}, not {api_version:?}", kind.api_version),
        ));
    }
    let generated = metadata.generate_name.as_ref().map(|prefix| format!("{prefix}xxxxx"));
    let mut metadata = Meta::deserialize(to_value(&metadata)).map_err(|error| Violation::new("metadata", error))?;
    if metadata.name.is_empty() {
        metadata.name = generated.ok_or_else(|| Violation::new("metadata.name", "is missing"))?;
    }
    // The API server keeps an empty field, and Ray's autoscaler tells it from an absent one.
    let parsed = to_value(&spec);
    let mut spec = parsed.clone();
    restore_empty_fields(&mut spec, &authored, &parsed);
    let Kind { api_version, kind } = kind;
    Ok(Box::new(Resource {
        api_version,
        kind,
        metadata,
        spec: Json::of(&spec),
        status: Status::default(),
    }))
}

/// The API server treats `field: null` as no field.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
