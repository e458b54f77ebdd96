//! One of a service's clusters.

use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::{Json, Kind, Meta, Object, ObjectRef, Pod, RayCluster, StringMap, keys};

use super::fit::{Comparison, Origin, Wanted};
use super::serve_task::{Drain, ServeReport, ServeReports, ServeState};
use crate::live_cluster::LiveCluster;
use crate::names::string_map;
use crate::time::seconds_after;
use crate::world::World;

/// About this long passes from a drain's last step until Ray says that its job has ended.
const DRAIN_END_SECONDS: i64 = 2;

pub(super) struct Member<'a> {
    cluster: LiveCluster,
    /// The spec that the cluster was made from, as far as that is known.
    pub origin: Origin,
    /// How the cluster compares with what the service asks for.
    pub comparison: Comparison,
    /// What Ray has said in the present life of the head.
    pub report: Option<&'a ServeReport>,
    /// The cluster's own serve Service, which a route sends requests to.
    pub serve_service: Option<Arc<Object>>,
}

impl Deref for Member<'_> {
    type Target = LiveCluster;

    fn deref(&self) -> &LiveCluster {
        &self.cluster
    }
}

impl<'a> Member<'a> {
    /// Reads what belongs to a cluster, and compares the cluster with `wanted`. `is_known_match` says that KubeRay, if
    /// it made the cluster, has found the two to match.
    pub fn new(
        cluster: Arc<RayCluster>,
        wanted: &Wanted,
        is_known_match: bool,
        world: &dyn World,
        reports: &'a ServeReports,
    ) -> Self {
        let cluster = LiveCluster::new(cluster, world);
        let metadata = cluster.metadata();
        let origin = Origin::of(metadata, is_known_match);
        let comparison = Comparison::of(&cluster, origin, wanted);
        let serve_service = world.find_owned(&serve_service_name(metadata), metadata);
        let mut member = Self {
            cluster,
            origin,
            comparison,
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

    /// Returns what has come of an order about draining, once it has been carried out or given up.
    pub fn drain_result(&self, order: Drain) -> Option<&'a Result<(), String>> {
        let (ended, result) = self.report?.drained.as_ref()?;
        (*ended == order).then_some(result)
    }

    /// Returns whether a Service that selected this cluster would have somewhere to send requests.
    pub fn can_take_requests(&self) -> bool {
        self.pods_with_proxy().any(Pod::is_ready)
    }

    /// Returns whether a Pod that has taken requests still runs, even if it is not ready.
    pub fn has_live_proxy(&self) -> bool {
        self.pods_with_proxy().any(|pod| pod.is_running() && !pod.is_dead())
    }

    fn pods_with_proxy(&self) -> impl Iterator<Item = &Pod> {
        let pods = self.pods.iter().map(Arc::as_ref);
        pods.filter(|pod| pod.metadata.label(keys::SERVE) == Some("true") && !pod.metadata.is_deleting())
    }
}

/// What a service has noted on one of its clusters.
impl LiveCluster {
    /// Returns the cluster's own Serve config, from its annotation or else its head's. KubeRay's clusters have none.
    pub(super) fn stored_config(&self) -> Option<Json> {
        let on_head = || self.staying_head()?.metadata.annotation(keys::SERVE_CONFIG);
        let text = self.metadata().annotation(keys::SERVE_CONFIG).or_else(on_head)?;
        Json::from_text(text.to_owned()).ok()
    }

    /// Returns whether no client's request has ever been sent to the cluster. One that does not say so may have had
    /// some.
    pub(super) fn is_unused(&self) -> bool {
        self.metadata().flag(keys::UNUSED)
    }

    /// Returns the end of the deletion delay, if the cluster has been retired.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.metadata().annotation(keys::DELETE_AT)?.parse().ok()
    }

    /// Returns the deadline of the job that drains a retired cluster. It is a little earlier than the cluster's own, so
    /// that a cluster with no connections goes on time.
    pub(super) fn drain_deadline(&self) -> Option<Timestamp> {
        Some(seconds_after(self.deadline()?, -DRAIN_END_SECONDS))
    }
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
