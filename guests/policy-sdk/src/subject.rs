use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Document, Quantity, Value, export};

/// A Ray workload, as it would run. `policy.wit` says when a policy sees which parts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Subject {
    /// The RayJob or RayCluster that a user wrote, without the cluster's spec.
    pub owner: Document,
    /// The namespace's `name`, `labels` and `annotations`.
    pub namespace: Document,
    /// The RayCluster, unless the job selects an existing one.
    pub cluster: Option<Document>,
    /// An array of the Pod templates beside the cluster, such as the submitter's.
    pub templates: Document,
    /// The body for Ray's `POST /api/jobs/`.
    pub request: Option<Document>,
    /// The head, each worker group and each of `templates`.
    pub pods: Vec<PodSet>,
    /// The workload at its largest.
    pub totals: Totals,
    /// What later hosts add.
    pub extensions: Document,
}

/// The Pods that one template leads to.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSet {
    /// `head`, `worker` or `other`.
    pub role: String,
    /// The group's name, or the object's.
    pub name: String,
    /// Its path, for a violation.
    pub field: String,
    /// Its template's JSON Pointer, for a [`Patch`](crate::Patch).
    pub pointer: String,
    /// How many Pods it can grow to.
    pub max_count: u64,
    /// What one Pod holds: the larger of each request and limit.
    pub resources: BTreeMap<String, Quantity>,
    /// Init containers and those that the operator adds, too.
    pub containers: Vec<Container>,
    /// The volumes that are images.
    pub image_volumes: Vec<ImageVolume>,
}

/// One of a Pod's containers.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Container {
    /// Its name.
    pub name: String,
    /// Its image.
    pub image: String,
    /// Whether it is an init container.
    pub init: bool,
    /// Its path, for a violation.
    pub field: String,
    /// Its JSON Pointer, for a [`Patch`](crate::Patch). One that the operator adds, such as the autoscaler, has none.
    pub pointer: Option<String>,
}

/// A volume that holds an image's files.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct ImageVolume {
    /// The image.
    pub image: String,
    /// The path of its reference, for a violation.
    pub field: String,
}

/// Sums over a workload at its largest.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Worker Pods.
    pub workers: u64,
    /// By resource, over all Pods.
    pub resources: BTreeMap<String, Quantity>,
}

impl Subject {
    /// The value at a JSON Pointer that begins with a part, such as `/cluster/spec/rayVersion`, or `null` if there is none.
    pub fn at(&self, pointer: &str) -> Value {
        let Self { owner, namespace, cluster, templates, request, .. } = self;
        let parts = [
            ("/owner", Some(owner)),
            ("/namespace", Some(namespace)),
            ("/cluster", cluster.as_ref()),
            ("/templates", Some(templates)),
            ("/request", request.as_ref()),
        ];
        let below = |(root, part): (&str, Option<&Document>)| {
            Some(part?.at(pointer.strip_prefix(root).filter(|it| it.is_empty() || it.starts_with('/'))?))
        };
        parts.into_iter().find_map(below).unwrap_or_default()
    }

    /// Whether the owner is a RayJob.
    pub fn is_job(&self) -> bool {
        self.owner.at("/kind") == "RayJob"
    }

    /// One of the owner's labels.
    pub fn label(&self, key: &str) -> Option<String> {
        self.owner.at("/metadata/labels")[key].as_str().map(str::to_owned)
    }

    /// Those of all Pods.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.pods.iter().flat_map(|pods| &pods.containers)
    }
}

impl Totals {
    /// How much of a resource, such as `nvidia.com/gpu`, the workload can hold.
    pub fn of(&self, resource: &str) -> f64 {
        self.resources.get(resource).map_or(0.0, Quantity::value)
    }
}

impl TryFrom<export::Subject> for Subject {
    type Error = serde_json::Error;

    fn try_from(subject: export::Subject) -> Result<Self, Self::Error> {
        Ok(Self {
            owner: Document::new(subject.owner),
            namespace: Document::new(subject.namespace),
            cluster: subject.cluster.map(Document::new),
            templates: Document::new(subject.templates),
            request: subject.request.map(Document::new),
            pods: serde_json::from_str(&subject.pods)?,
            totals: serde_json::from_str(&subject.totals)?,
            extensions: Document::new(subject.extensions),
        })
    }
}
