//! The workload that is supervised, and where its view comes from.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::guest::Guest;
use rayprism_api::supervision::{PodView, Supervised};
use rayprism_api::{Json, Meta};
use serde_json::json;

use super::pods;
use super::tasks::ActivitySubject;
use crate::admission::authored_tags;
use crate::config::Config;
use crate::live_cluster::LiveCluster;
use crate::policy::{Gate, Policy};
use crate::template::Dashboard;
use crate::world::World;

pub(crate) struct Scene<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub gate: &'a Gate<'a>,
    pub kind: Supervised,
    pub metadata: &'a Meta,
    pub spec: &'a Json,
    /// The cluster that the workload runs on, if it has one.
    pub cluster: Option<&'a LiveCluster>,
    /// The id of the job to ask Ray about, which may be empty. It is `None` while Ray is not to be asked at all.
    pub activity_of: Option<&'a str>,
    /// For a job, the guests of the modes that have a call under way, by their keys in the record.
    pub calling_modes: Option<&'a BTreeMap<String, Arc<dyn Guest>>>,
}

impl<'a> Scene<'a> {
    /// Returns the policies that supervise this kind of workload, in their order.
    pub fn supervisors(&self) -> impl Iterator<Item = &'a Arc<Policy>> + use<'a> {
        let kind = self.kind;
        let policies = self.gate.selection.policies.iter();
        policies.filter(move |policy| policy.supervises(kind))
    }

    /// Returns the workload as its author has written it. What the operator writes is left out, so that its own
    /// writes do not change the view.
    pub(super) fn resource(&self) -> Json {
        let metadata = self.metadata;
        let kind = self.kind.kind();
        let [labels, annotations] = authored_tags(metadata).map(BTreeMap::from_iter);
        let shown = json!({
            "name": metadata.name,
            "namespace": metadata.namespace,
            "uid": metadata.uid,
            "creationTimestamp": metadata.creation_timestamp,
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": metadata.owner_references,
        });
        // The spec stays text, which is much cheaper than a tree.
        Json::of(&BTreeMap::from([
            ("apiVersion", Json::of(&kind.api_version)),
            ("kind", Json::of(&kind.kind)),
            ("metadata", Json::of(&shown)),
            ("spec", self.spec.clone()),
        ]))
    }

    pub fn pods(&self) -> Vec<PodView> {
        self.cluster
            .map(|cluster| pods::of(cluster, self.world))
            .unwrap_or_default()
    }

    /// Returns whom to ask for Ray's activity and about what, if Ray is to be asked and has a head that runs.
    pub(super) fn activity_source(&self) -> Option<(Dashboard, ActivitySubject)> {
        let job_id = self.activity_of?.to_owned();
        let cluster = self.cluster?;
        let dashboard = cluster.blueprint(self.config).dashboard(cluster.staying_head()?)?;
        let head_life = cluster.head_life()?;
        Some((dashboard, ActivitySubject { head_life, job_id }))
    }
}
