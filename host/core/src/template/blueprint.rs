//! A cluster's spec together with the operator's settings: all that its children are built from.

use rayprism_api::{Kind, Meta, RayClusterSpec, StringMap, keys};
use serde_json::Value;

use crate::names::{short_name, string_map};
use crate::{Config, Draft};

pub(crate) const DEFAULT_DASHBOARD_PORT: u16 = 8265;

#[derive(Clone, Copy)]
pub(crate) struct Blueprint<'a> {
    pub config: &'a Config,
    pub metadata: &'a Meta,
    pub spec: &'a RayClusterSpec,
}

impl Blueprint<'_> {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn child(&self, kind: &Kind, name: &str, body: Value) -> Draft {
        Draft::child(kind, name, (&Kind::RAY_CLUSTER, self.metadata), body)
    }

    /// The labels that most children have.
    pub fn labels(&self) -> StringMap {
        string_map([
            (keys::CLUSTER, self.name()),
            (keys::APP_NAME, keys::APP_NAME_VALUE),
            (keys::CREATED_BY, keys::CREATED_BY_VALUE),
        ])
    }

    /// The kind of resource that the cluster was made for.
    pub fn origin(&self) -> &str {
        let origin = self.metadata.label(keys::ORIGIN_KIND);
        origin
            .filter(|kind| ["RayJob", "RayService"].contains(kind))
            .unwrap_or("RayCluster")
    }

    /// The name of the pool that the cluster is in, until a job takes it.
    pub fn pool(&self) -> Option<&str> {
        self.metadata
            .controller()
            .filter(|owner| owner.kind == Kind::RAY_CLUSTER_POOL.kind)
            .map(|pool| &*pool.name)
    }

    pub fn head_service_name(&self) -> String {
        let chosen = self
            .spec
            .head_group_spec
            .head_service
            .as_ref()
            .and_then(|service| service.metadata.name.clone());
        chosen
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| format!("{}-head-svc", self.name()))
    }

    pub fn head_host(&self) -> String {
        format!(
            "{}.{}.svc.{}",
            self.internal_service_name(),
            self.metadata.namespace,
            self.config.cluster_domain
        )
    }

    pub fn head_param(&self, name: &str) -> Option<&str> {
        self.spec.head_group_spec.ray_start_params.get(name).map(String::as_str)
    }

    pub fn gcs_port(&self) -> &str {
        self.head_param("port").unwrap_or("6379")
    }

    /// Where the dashboard listens in the head Pod.
    pub fn dashboard_port(&self) -> u16 {
        let started_on = self.head_param("dashboard-port").and_then(|port| port.parse().ok());
        let mut declared = self
            .spec
            .head_container()
            .into_iter()
            .flat_map(|head| head.ports.iter().flatten());
        let declared = declared.find(|port| port.name.as_deref() == Some("dashboard"));
        started_on
            .or_else(|| declared?.container_port.try_into().ok())
            .unwrap_or(DEFAULT_DASHBOARD_PORT)
    }

    pub fn given_service_account(&self) -> Option<String> {
        self.spec
            .head_group_spec
            .template
            .spec
            .as_ref()?
            .service_account_name
            .clone()
            .filter(|name| !name.is_empty())
    }

    /// The account that the autoscaler runs under.
    pub fn service_account(&self) -> String {
        self.given_service_account().unwrap_or_else(|| short_name(self.name()))
    }
}
