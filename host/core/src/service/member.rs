//! A cluster that a service's status names.

use std::sync::Arc;

use rayprism_api::{Json, Meta, Object, Pod, RayCluster, RayClusterSpec, keys};

use super::hash::{cluster_hash, is_made_from};
use super::network::serve_service_name;
use super::{ServeReport, ServeState};
use crate::Config;
use crate::template::{Blueprint, HASH_VERSION};

pub(super) struct Member<'a> {
    pub cluster: Arc<RayCluster>,
    pub spec: RayClusterSpec,
    pub pods: Vec<Arc<Pod>>,
    /// The spec that it was made from, as far as that is known.
    pub origin: Origin,
    pub fit: Fit,
    /// What Ray has said in the present life of its head.
    pub report: Option<&'a ServeReport>,
    /// Its own serve Service, which a route sends requests to.
    pub serve_service: Option<Arc<Object>>,
}

/// How a cluster compares with the one that the service asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    Same,
    /// Worker groups have been added after those that it has.
    LacksGroups,
    Different,
}

pub(super) enum Origin {
    /// Its annotations have our hash of it.
    Stamped,
    /// KubeRay made it, and found it to match the service's present spec.
    Service,
    /// KubeRay made it, and only its own spec says from what.
    Itself,
}

impl<'a> Member<'a> {
    /// `is_known_match` counts only for a cluster that another operator made.
    pub fn new(
        cluster: Arc<RayCluster>,
        wanted: &RayClusterSpec,
        is_known_match: bool,
        sources: &super::Sources<'a>,
    ) -> Self {
        let (metadata, spec) = (
            &cluster.metadata,
            cluster.spec.parse::<RayClusterSpec>("spec").unwrap_or_default(),
        );
        let stamp = || {
            let groups = metadata.annotation(keys::WORKER_GROUP_COUNT)?.parse::<usize>().ok()?;
            let is_ours = metadata.annotation(keys::OPERATOR_VERSION) == Some(HASH_VERSION);
            Some((
                metadata
                    .annotation(keys::SERVICE_CLUSTER_HASH)
                    .filter(|_| is_ours)?
                    .to_owned(),
                groups,
            ))
        };
        let (origin, (hash, groups)) = match stamp() {
            Some(stamp) => (Origin::Stamped, stamp),
            None if is_known_match => (Origin::Service, stamp_of(wanted)),
            None => (Origin::Itself, stamp_of(&spec)),
        };
        let fit = match wanted.worker_group_specs.len() {
            _ if !is_made_from(wanted, groups, &hash, &spec) => Fit::Different,
            wanted if wanted > groups => Fit::LacksGroups,
            _ => Fit::Same,
        };
        let pods = sources.world.pods(metadata);
        let serve_service = sources.world.find_owned(&serve_service_name(metadata), metadata);
        let mut member = Self {
            cluster,
            spec,
            pods,
            origin,
            fit,
            report: None,
            serve_service,
        };
        member.report = member.head_life().and_then(|life| sources.reports.get(&life));
        member
    }

    pub fn metadata(&self) -> &Meta {
        &self.cluster.metadata
    }

    pub fn name(&self) -> &str {
        &self.cluster.metadata.name
    }

    pub fn blueprint<'b>(&'b self, config: &'b Config) -> Blueprint<'b> {
        Blueprint {
            config,
            metadata: self.metadata(),
            spec: &self.spec,
        }
    }

    pub fn head(&self) -> Option<&Pod> {
        self.pods
            .iter()
            .map(Arc::as_ref)
            .rfind(|pod| pod.is_head() && !pod.metadata.is_deleting())
    }

    pub fn ready_head(&self) -> Option<&Pod> {
        self.head().filter(|head| head.is_ready())
    }

    /// Changes whenever Ray starts anew. `None` unless the head is ready.
    pub fn head_life(&self) -> Option<String> {
        let head = self.ready_head()?;
        Some(format!(
            "{}.{}",
            head.metadata.uid,
            head.ray_container().map_or(0, |ray| ray.restart_count)
        ))
    }

    pub fn serve(&self) -> Option<&'a ServeState> {
        self.report?.serve.as_ref()?.as_ref().ok()
    }

    /// The config that Ray there last accepted. For a cluster that KubeRay made, Ray is asked.
    pub fn own_config(&self) -> Option<Json> {
        let stored = self
            .metadata()
            .annotation(keys::SERVE_CONFIG)
            .and_then(|it| Json::from_text(it.to_owned()).ok());
        stored.or_else(|| self.serve()?.deployed.clone())
    }

    /// Whether a Service that selected this cluster would have somewhere to send requests.
    pub fn can_take_requests(&self) -> bool {
        let takes = |pod: &Pod| pod.metadata.label(keys::SERVE) == Some("true") && !pod.metadata.is_deleting();
        self.pods.iter().any(|pod| pod.is_ready() && takes(pod))
    }
}

/// The hash of a spec, and how many worker groups it covers.
pub(super) fn stamp_of(spec: &RayClusterSpec) -> (String, usize) {
    (cluster_hash(spec, usize::MAX), spec.worker_group_specs.len())
}
