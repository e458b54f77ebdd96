//! What a policy is shown of a workload.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::Deserialize;
use serde_json::Value;

use crate::document::Document;
use crate::lookup::{Found, Lookup};
use crate::pointer::{escape, split_first};
use crate::quantity::Quantity;
use crate::{bindings, reads};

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
    pub pods: PodSets,
    /// The workload at its largest.
    pub totals: Totals,
    /// What `policy.wit` lists, and whatever later hosts add.
    pub extensions: Document,
}

/// A slice of [`PodSet`]s, which is parsed when it is first looked at.
#[derive(Clone)]
pub struct PodSets {
    text: String,
    parsed: OnceCell<Vec<PodSet>>,
}

impl Deref for PodSets {
    type Target = [PodSet];

    fn deref(&self) -> &[PodSet] {
        self.parsed.get_or_init(|| {
            reads::note("/pods");
            // A panic is a fault of the policy. An empty list in its place would let any workload pass.
            serde_json::from_str(&self.text).expect("the host's summary of the Pods")
        })
    }
}

impl fmt::Debug for PodSets {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(formatter)
    }
}

impl<'a> IntoIterator for &'a PodSets {
    type Item = &'a PodSet;
    type IntoIter = std::slice::Iter<'a, PodSet>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// The Pods that one template leads to.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSet {
    /// `head`, `worker` or `other`.
    pub role: String,
    /// The group's name, or the object's kind. It is `submitter` for a Pod that its mode has yet to plan.
    pub name: String,
    /// Its path, for a violation.
    pub field: String,
    /// Its template's JSON Pointer, for a [`Patch`](crate::Patch).
    pub pointer: String,
    /// How many Pods it can grow to.
    pub max_count: u64,
    /// What one Pod holds: the larger of each request and limit.
    pub resources: BTreeMap<String, Quantity>,
    /// Its containers, with the init containers and those that the operator adds.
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
    /// The number of worker Pods.
    pub workers: u64,
    /// The amount of each resource, over all Pods.
    pub resources: BTreeMap<String, Quantity>,
}

impl Subject {
    /// Returns the value at a JSON Pointer, or `null` if there is none.
    ///
    /// The pointer begins with the name of a part, as `/cluster/spec/rayVersion` does. It cannot reach `pods`, `totals`
    /// or `extensions`: use those fields.
    pub fn at(&self, pointer: &str) -> Value {
        let Some((name, below)) = split_first(pointer) else {
            return Value::Null;
        };
        match self.part(&name) {
            Some(part) => part.at(below),
            None => Value::Null,
        }
    }

    /// Returns the part that a pointer's first step names.
    pub(crate) fn part(&self, name: &str) -> Option<&Document> {
        match name {
            "owner" => Some(&self.owner),
            "namespace" => Some(&self.namespace),
            "cluster" => self.cluster.as_ref(),
            "templates" => Some(&self.templates),
            "request" => self.request.as_ref(),
            _ => None,
        }
    }

    /// Whether the owner is a RayJob.
    pub fn is_job(&self) -> bool {
        self.owner.at("/kind") == "RayJob"
    }

    /// Returns one of the owner's labels.
    pub fn label(&self, key: &str) -> Option<String> {
        self.owner.string(&format!("/metadata/labels/{}", escape(key)))
    }

    /// Returns the objects that a lookup has found, in `validate`.
    ///
    /// Returns `None` for a lookup that is not among the policy's
    /// [`validation_lookups`](crate::Policy::validation_lookups).
    pub fn found(&self, lookup: &Lookup) -> Option<Vec<Document>> {
        let shown: Vec<Found> = serde_json::from_value(self.extensions.at("/lookups")).ok()?;
        lookup.result_in(&shown).map(<[Document]>::to_vec)
    }

    /// Returns the containers of all Pods.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.pods.iter().flat_map(|pods| &pods.containers)
    }
}

impl Totals {
    /// Returns how much of a resource, such as `nvidia.com/gpu`, the workload can hold.
    pub fn of(&self, resource: &str) -> f64 {
        self.resources.get(resource).map_or(0.0, Quantity::value)
    }
}

impl TryFrom<bindings::Subject> for Subject {
    type Error = serde_json::Error;

    fn try_from(subject: bindings::Subject) -> Result<Self, Self::Error> {
        // The totals are plain fields, so the SDK cannot tell whether the policy goes on to read them.
        reads::note("/totals");
        Ok(Self {
            owner: Document::part("/owner", subject.owner),
            namespace: Document::part("/namespace", subject.namespace),
            cluster: subject.cluster.map(|text| Document::part("/cluster", text)),
            templates: Document::part("/templates", subject.templates),
            request: subject.request.map(|text| Document::part("/request", text)),
            pods: PodSets {
                text: subject.pods,
                parsed: OnceCell::new(),
            },
            totals: serde_json::from_str(&subject.totals)?,
            extensions: Document::part("/extensions", subject.extensions),
        })
    }
}
