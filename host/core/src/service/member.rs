//! A cluster that a service's status names.

use std::ops::Deref;
use std::sync::Arc;

use rayprism_api::{Json, Kind, Meta, Object, ObjectRef, Pod, RayCluster, RayClusterSpec, StringMap, keys};

use super::hash::{cluster_hash, is_made_from};
use super::serve_task::{ServeReport, ServeReports, ServeState};
use crate::live_cluster::LiveCluster;
use crate::names::string_map;
use crate::template::HASH_VERSION;
use crate::world::World;

pub(super) struct Member<'a> {
    cluster: LiveCluster,
    /// The spec that the cluster was made from, as far as that is known.
    pub origin: Origin,
    pub fit: Fit,
    /// What Ray has said in the present life of the head.
    pub report: Option<&'a ServeReport>,
    /// The cluster's own serve Service, which a route sends requests to.
    pub serve_service: Option<Arc<Object>>,
}

/// How a cluster compares with the one that the service asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    Same,
    /// Worker groups have been added after those that the cluster has.
    LacksGroups,
    Different,
}

pub(super) enum Origin {
    /// The cluster's annotations have our hash of the spec.
    Stamped,
    /// KubeRay made the cluster, and found it to match the service's present spec.
    Service,
    /// KubeRay made the cluster, and only the cluster's own spec says from what.
    Itself,
}

impl Deref for Member<'_> {
    type Target = LiveCluster;

    fn deref(&self) -> &LiveCluster {
        &self.cluster
    }
}

impl<'a> Member<'a> {
    /// Reads what belongs to a cluster, and compares the cluster with `wanted`, the spec that the service asks for.
    ///
    /// The comparison uses the hash that we have stamped on the cluster. One with no such stamp is taken to be made
    /// from `wanted` if `is_known_match`, and otherwise from its own spec.
    pub fn new(
        cluster: Arc<RayCluster>,
        wanted: &RayClusterSpec,
        is_known_match: bool,
        world: &dyn World,
        reports: &'a ServeReports,
    ) -> Self {
        let cluster = LiveCluster::new(cluster, world);
        let metadata = cluster.metadata();
        let (origin, (hash, groups)) = match stored_stamp(metadata) {
            Some(stamp) => (Origin::Stamped, stamp),
            None if is_known_match => (Origin::Service, stamp_of(wanted)),
            None => (Origin::Itself, stamp_of(cluster.spec())),
        };
        let fit = if !is_made_from(wanted, groups, &hash, cluster.spec()) {
            Fit::Different
        } else if wanted.worker_group_specs.len() > groups {
            Fit::LacksGroups
        } else {
            Fit::Same
        };
        let serve_service = world.find_owned(&serve_service_name(metadata), metadata);
        let mut member = Self {
            cluster,
            origin,
            fit,
            report: None,
            serve_service,
        };
        member.report = member.ready_head_life().and_then(|life| reports.get(&life));
        member
    }

    /// Returns the [`LiveCluster::head_life`], if the head is ready. Serve is asked only then.
    pub fn ready_head_life(&self) -> Option<String> {
        self.ready_head()?;
        self.head_life()
    }

    /// Returns what Serve runs, or `None` if the head is not ready, has not been asked, or did not answer.
    pub fn serve(&self) -> Option<&'a ServeState> {
        self.report?.serve.as_ref()?.as_ref().ok()
    }

    /// Returns the config that Ray there last accepted, by the cluster's annotation. KubeRay's clusters have none.
    pub fn stored_config(&self) -> Option<Json> {
        let text = self.metadata().annotation(keys::SERVE_CONFIG)?;
        Json::from_text(text.to_owned()).ok()
    }

    /// Returns whether a Service that selected this cluster would have somewhere to send requests.
    pub fn can_take_requests(&self) -> bool {
        let takes = |pod: &Pod| pod.metadata.label(keys::SERVE) == Some("true") && !pod.metadata.is_deleting();
        self.pods.iter().any(|pod| pod.is_ready() && takes(pod))
    }
}

/// Returns the hash of a spec, and how many worker groups it covers.
pub(super) fn stamp_of(spec: &RayClusterSpec) -> (String, usize) {
    (cluster_hash(spec, usize::MAX), spec.worker_group_specs.len())
}

/// Reads the hash and the number of worker groups from a cluster's annotations, if they are in our format.
fn stored_stamp(cluster: &Meta) -> Option<(String, usize)> {
    if cluster.annotation(keys::OPERATOR_VERSION) != Some(HASH_VERSION) {
        return None;
    }
    let hash = cluster.annotation(keys::SERVICE_CLUSTER_HASH)?;
    let groups = cluster.annotation(keys::WORKER_GROUP_COUNT)?.parse().ok()?;
    Some((hash.to_owned(), groups))
}

/// Returns a reference to the serve Service of a RayService or of a cluster, under its usual name.
pub(super) fn serve_service_name(owner: &Meta) -> ObjectRef {
    Kind::SERVICE.named(&owner.namespace, &format!("{}-serve-svc", owner.name))
}

/// Returns the metadata of a service's cluster called `name`: the service's labels and annotations other than the
/// host's, and two labels that name the service.
pub(super) fn inherited_metadata(service: &Meta, name: &str) -> Meta {
    let inherited = |mut tags: StringMap| {
        tags.retain(|key, _| !key.starts_with(keys::HOST_PREFIX));
        tags
    };
    let annotations = inherited(service.annotations.to_map());
    let mut labels = inherited(service.labels.to_map());
    labels.extend(string_map([
        (keys::ORIGIN_NAME, &service.name),
        (keys::ORIGIN_KIND, "RayService"),
    ]));
    Meta {
        name: name.to_owned(),
        namespace: service.namespace.clone(),
        labels: labels.into(),
        annotations: annotations.into(),
        ..Meta::default()
    }
}
