//! A policy's case files: a config and a manifest, and what the policy should make of them.
//!
//! Users keep these files, so add only optional fields.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use rayprism_api::manifest::{self, Manifest};
use rayprism_api::{Json, Meta, Object, Violation};
use rayprism_core::policy::{Template, Workload};
use rayprism_core::scenario::object_of;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize)]
pub(super) struct Case {
    #[serde(default)]
    pub config: Json,
    /// A RayJob or a RayCluster.
    resource: Value,
    /// The namespace's `name`, `labels` and `annotations`.
    #[serde(default)]
    pub namespace: Meta,
    /// The Pods that a job's mode would run beside the cluster.
    #[serde(default)]
    templates: Vec<Json>,
    /// What the lookups of `validate` can find.
    #[serde(default)]
    objects: Vec<Map<String, Value>>,
    /// This is absent until the case is first blessed.
    #[serde(default)]
    pub expect: Option<Outcome>,
}

/// What a policy makes of a case.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outcome {
    /// The new value of each field that the policy has changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changes: BTreeMap<String, Value>,
    /// The config's violations if it has any, and otherwise the workload's.
    pub violations: Vec<Violation>,
    /// The guest's fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Case {
    /// Returns the objects that exist. One that names no namespace is in the workload's.
    pub fn objects(&self, workload: &Workload) -> Result<Vec<Arc<Object>>, Violation> {
        let owner = workload.owner.value();
        let namespace = owner["metadata"]["namespace"].as_str().unwrap_or_default();
        let mut objects = Vec::new();
        for (index, manifest) in self.objects.iter().enumerate() {
            let object = object_of(manifest, namespace);
            objects.push(Arc::new(
                object.map_err(|error| Violation::new(format!("objects[{index}]"), error))?,
            ));
        }
        Ok(objects)
    }

    pub fn workload(&self) -> Result<Workload, Box<dyn Error>> {
        match manifest::read(&self.resource.to_string())?.pop() {
            Some(Manifest::Job(job)) => {
                let templates = self.templates.iter().map(submitter).collect();
                Ok(Workload::of_job(&job, templates)?)
            }
            Some(Manifest::Cluster(cluster)) if self.templates.is_empty() => Ok(Workload::of_cluster(&cluster)),
            _ => {
                let message = "must be a RayJob, or a RayCluster with no templates beside it";
                Err(Violation::new("resource", message).into())
            }
        }
    }
}

fn submitter(template: &Json) -> Template {
    Template {
        name: "submitter".to_owned(),
        template: template.value().into(),
        count: 1,
    }
}

impl Outcome {
    pub fn of_invalid_config(violations: Vec<Violation>) -> Self {
        Self {
            violations,
            ..Self::default()
        }
    }

    pub fn of_fault(fault: impl ToString) -> Self {
        Self {
            error: Some(fault.to_string()),
            ..Self::default()
        }
    }
}
