//! All that a decision about a RayService rests on.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::discovery::v1::Endpoint;
use rayprism_api::cluster::is_ours;
use rayprism_api::condition::{READY, ROLLBACK_IN_PROGRESS, SUSPENDED, SUSPENDING};
use rayprism_api::service::{IncrementalOptions, ServiceUpgradeType};
use rayprism_api::{Json, Kind, Meta, Object, RayCluster, RayService, RayServiceSpec, Violation, keys};
use serde_json::json;

use super::member::Member;
use super::memory::Memory;
use super::serve_task::ServeReports;
use crate::admission::{authored_tags, check_service};
use crate::config::Config;
use crate::names::content_hash;
use crate::policy::{Gate, Policies, stored_denial};
use crate::world::World;

// The reasons of the condition `Ready` that a later observation reads.
pub(super) const VALIDATION_FAILED: &str = "ValidationFailed";
pub(super) const TIMED_OUT: &str = "InitializingTimeout";

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub policies: &'a dyn Policies,
    /// The latest answers to an earlier decision's tasks.
    pub reports: &'a ServeReports,
}

pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) config: &'a Config,
    pub(super) service: &'a RayService,
    pub(super) memory: &'a Memory,
    /// The default, if the service's own cannot be read.
    pub(super) spec: RayServiceSpec,
    pub(super) violations: Vec<Violation>,
    pub(super) serve_config: Result<Option<Json>, Violation>,
    pub(super) strategy: ServiceUpgradeType,
    pub(super) state: State,
    pub(super) active: Option<Member<'a>>,
    pub(super) pending: Option<Member<'a>>,
    /// All of the service's, those two included.
    pub(super) clusters: Vec<Arc<RayCluster>>,
    /// Its Services, its Gateway and its route.
    pub(super) network: Vec<Arc<Object>>,
    /// How many Pods requests go to.
    pub(super) endpoints: usize,
    pub(super) gate: Gate<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    /// `managedBy` names another controller.
    Foreign,
    Deleting,
    /// The spec asks for a suspension, and the status has yet to say so.
    SuspensionDue,
    /// Once begun it finishes, whatever the spec says by then.
    Suspending,
    Suspended,
    /// It did not become ready in time. Only a suspension ends this.
    TimedOut,
    Running,
}

pub fn observe<'a>(service: &'a RayService, memory: &'a Memory, sources: &Sources<'a>) -> Observed<'a> {
    let (
        &Sources {
            now,
            config,
            world,
            policies,
            ..
        },
        RayService { metadata, status, .. },
    ) = (sources, service);
    let (violations, spec) = match service.spec.parse("spec") {
        Ok(spec) => (check_service(metadata, &spec, config), spec),
        Err(violation) => (vec![violation], RayServiceSpec::default()),
    };
    let strategy = match spec.upgrade_type() {
        Some(ServiceUpgradeType::Incremental) if !config.gates.incremental_upgrade => ServiceUpgradeType::None,
        None if !config.upgrade_services => ServiceUpgradeType::None,
        chosen => chosen.unwrap_or(ServiceUpgradeType::NewCluster),
    };
    let ready_reason = status.conditions.get(READY).map(|ready| ready.reason.as_str());
    let state = match status.conditions.is_true(SUSPENDED) {
        _ if !is_ours(spec.managed_by.as_deref()) => State::Foreign,
        _ if metadata.is_deleting() => State::Deleting,
        _ if status.conditions.is_true(SUSPENDING) => State::Suspending,
        true => State::Suspended,
        false if spec.suspend && violations.is_empty() => State::SuspensionDue,
        false if ready_reason == Some(TIMED_OUT) => State::TimedOut,
        false => State::Running,
    };

    // KubeRay has then compared this very spec with its newest cluster, and kept that.
    let is_newest_a_match = status.observed_generation == metadata.generation
        && strategy != ServiceUpgradeType::None
        && ready_reason != Some(VALIDATION_FAILED)
        && !status.conditions.is_true(ROLLBACK_IN_PROGRESS);
    let clusters = world.clusters(metadata);
    let member = |name: &str, is_newest: bool| {
        let cluster = clusters.iter().find(|cluster| cluster.metadata.name == name)?.clone();
        Some(Member::new(
            cluster,
            &spec.ray_cluster_config,
            is_newest && is_newest_a_match,
            world,
            sources.reports,
        ))
    };
    let pending_name = &status.pending_service_status.ray_cluster_name;
    let active = member(&status.active_service_status.ray_cluster_name, pending_name.is_empty());
    let pending = member(pending_name, true);

    // Reading a kind starts its watch, and most clusters do not have Gateway API.
    let may_have_route =
        strategy == ServiceUpgradeType::Incremental || status.active_service_status.traffic_routed_percent.is_some();
    let kinds = [Kind::SERVICE, Kind::GATEWAY, Kind::HTTP_ROUTE];
    let kinds = &kinds[..if may_have_route { 3 } else { 1 }];
    let network: Vec<_> = kinds.iter().flat_map(|kind| world.owned(kind, metadata)).collect();
    let of_clusters = active
        .iter()
        .chain(&pending)
        .filter_map(|member| member.serve_service.as_ref());
    let serve_services = network
        .iter()
        .chain(of_clusters)
        .filter(|it| it.metadata.labels.contains_key(keys::SERVE));
    let endpoints = count_endpoints(serve_services.map(|it| &it.metadata), world);
    Observed {
        serve_config: spec.serve_config(),
        gate: Gate::new(
            now,
            config,
            policies,
            policies.select(metadata),
            stored_denial(metadata),
            || authored_hash(service),
        ),
        now,
        config,
        service,
        memory,
        spec,
        violations,
        strategy,
        state,
        active,
        pending,
        clusters,
        network,
        endpoints,
    }
}

/// A Pod that has two addresses is in two slices.
fn count_endpoints<'s>(services: impl Iterator<Item = &'s Meta>, world: &dyn World) -> usize {
    let slices = services.flat_map(|service| world.owned(&Kind::ENDPOINT_SLICE, service));
    let endpoints = slices.flat_map(|slice| slice.field::<Vec<Endpoint>>("endpoints"));
    let ready = endpoints.filter(|it| it.conditions.as_ref().is_some_and(|it| it.ready == Some(true)));
    BTreeSet::from_iter(ready.filter_map(|endpoint| endpoint.target_ref?.uid)).len()
}

/// A hash of what policies see of a service, which is the same in every process.
fn authored_hash(service: &RayService) -> String {
    content_hash(&json!([service.spec.value(), authored_tags(&service.metadata)]))
}

impl<'a> Observed<'a> {
    pub(super) fn members(&self) -> impl Iterator<Item = &Member<'a>> {
        self.active.iter().chain(&self.pending)
    }

    /// `None` unless upgrades are incremental.
    pub(super) fn incremental(&self) -> Option<&IncrementalOptions> {
        self.spec
            .incremental_options()
            .filter(|_| self.strategy == ServiceUpgradeType::Incremental)
    }

    /// The service's Gateway, or its route.
    pub(super) fn only(&self, kind: &Kind) -> Option<&Object> {
        self.network.iter().map(Arc::as_ref).find(|object| object.kind == *kind)
    }
}
