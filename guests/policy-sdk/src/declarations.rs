//! What a policy tells the host that it needs, in its descriptor's extensions.

use serde::Serialize;

/// A kind of workload that can be supervised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Workload {
    /// Any RayJob.
    RayJob,
    /// A RayCluster that no job, service or pool owns.
    RayCluster,
    /// Any RayService.
    RayService,
}

/// A part of the [`View`](crate::View) that a supervisor gets only if it asks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Part {
    /// The workload's whole status. It changes often, and each change costs a call.
    Status,
    /// The RayCluster's spec.
    Cluster,
    /// The cluster's Pods.
    Pods,
    /// Of Ray's activity, the size of the driver's log.
    Log,
    /// Of Ray's activity, the tasks by state.
    Tasks,
    /// Of Ray's activity, the cores in use.
    Cpu,
    /// Of Ray's activity, the demands that it has not placed.
    Demands,
    /// Of Ray's activity, the drivers.
    Drivers,
    /// Of Ray's activity, Serve's applications.
    Applications,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
}

/// Whatever is empty is left out, so a policy that only mutates and validates loads in any host.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Declarations {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub supervises: Vec<Workload>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<Part>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub looks_up: Vec<Kind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub creates: Vec<Kind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub validates_with_lookups: bool,
}
