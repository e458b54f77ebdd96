//! A cluster together with the operator's settings: all that the cluster's children are built from.

use rayprism_api::text::non_empty;
use rayprism_api::{Kind, Meta, RayClusterSpec, StringMap, keys};
use serde_json::Value;

use crate::config::Config;
use crate::decision::Draft;
use crate::names::{short_name, string_map};

#[derive(Clone, Copy)]
pub(crate) struct Blueprint<'a> {
    pub config: &'a Config,
    /// The RayCluster's metadata.
    pub metadata: &'a Meta,
    pub spec: &'a RayClusterSpec,
}

impl Blueprint<'_> {
    /// Returns the cluster's name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Completes `body` as an object that the cluster controls.
    pub fn child(&self, kind: &Kind, name: &str, body: Value) -> Draft {
        Draft::child(kind, name, (&Kind::RAY_CLUSTER, self.metadata), body)
    }

    /// Returns the labels that most children have.
    pub fn labels(&self) -> StringMap {
        string_map([
            (keys::CLUSTER, self.name()),
            (keys::APP_NAME, keys::APP_NAME_VALUE),
            (keys::CREATED_BY, keys::CREATED_BY_VALUE),
        ])
    }

    /// Returns the kind of resource that the cluster was made for, by its label: `RayJob`, `RayService`, or else
    /// `RayCluster`.
    pub fn origin(&self) -> &str {
        match self.metadata.label(keys::ORIGIN_KIND) {
            Some(kind @ ("RayJob" | "RayService")) => kind,
            _ => "RayCluster",
        }
    }

    /// Returns the name of the pool that the cluster is in, until a job takes it.
    pub fn pool(&self) -> Option<&str> {
        let owner = self.metadata.controller()?;
        (owner.kind == Kind::RAY_CLUSTER_POOL.kind).then_some(&owner.name)
    }

    /// Returns one of the head's `rayStartParams`.
    pub fn head_param(&self, name: &str) -> Option<&str> {
        self.spec.head_group_spec.ray_start_params.get(name).map(String::as_str)
    }

    /// Returns the service account that the head's template names.
    pub fn given_service_account(&self) -> Option<String> {
        let pod = self.spec.head_group_spec.template.spec.as_ref()?;
        non_empty(pod.service_account_name.as_deref()).map(String::from)
    }

    /// Returns the service account that the autoscaler runs under.
    pub fn service_account(&self) -> String {
        self.given_service_account().unwrap_or_else(|| short_name(self.name()))
    }
}
