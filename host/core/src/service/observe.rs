//! All that a decision about a RayService rests on.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::discovery::v1::Endpoint;
use rayprism_api::condition::ROLLBACK_IN_PROGRESS;
use rayprism_api::planned::PlannedBy;
use rayprism_api::service::{ConfigUpgrade, IncrementalOptions, ProxyOptions, ServiceSettings, ServiceUpgradeType};
use rayprism_api::{Json, Kind, Meta, Object, RayCluster, RayService, RayServiceSpec, Violation, keys};
use serde_json::json;

use super::fit::Wanted;
use super::member::Member;
use super::memory::Memory;
use super::serve_task::ServeReports;
use super::state::{State, has_ready_reason, names_active, names_pending, ready_reason};
use crate::admission::{authored_tags, check_service};
use crate::config::Config;
use crate::names::content_hash;
use crate::policy::{Gate, Policies, stored_denial};
use crate::world::World;

/// Where an observation comes from.
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub policies: &'a dyn Policies,
    /// The latest answers to an earlier decision's tasks.
    pub reports: &'a ServeReports,
}

/// A RayService, and all that belongs to it, at one moment.
pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) config: &'a Config,
    pub(super) world: &'a dyn World,
    pub(super) service: &'a RayService,
    pub(super) memory: &'a Memory,
    /// The service's spec, or an empty one if that cannot be read.
    pub(super) spec: RayServiceSpec,
    pub(super) violations: Vec<Violation>,
    /// The spec's `serveConfigV2` as Ray takes it, unless it is empty.
    pub(super) serve_config: Result<Option<Json>, Violation>,
    /// The options in that config. Without a config, they are Serve's defaults.
    pub(super) proxy_options: ProxyOptions,
    pub(super) settings: ServiceSettings,
    pub(super) setting_violations: Vec<Violation>,
    /// The strategy in effect, which the operator's settings have a say in.
    pub(super) strategy: ServiceUpgradeType,
    pub(super) state: State,
    /// The cluster that the status names as active, if it exists.
    pub(super) active: Option<Member<'a>>,
    /// The cluster that the status names as pending, if it exists.
    pub(super) pending: Option<Member<'a>>,
    /// The clusters that the status does not name, and that are not being deleted.
    pub(super) retired: Vec<Member<'a>>,
    /// All of the service's clusters.
    pub(super) clusters: Vec<Arc<RayCluster>>,
    /// The service's own Services, its Gateway and its route.
    pub(super) network: Vec<Arc<Object>>,
    /// How many Pods requests go to.
    pub(super) endpoints: usize,
    pub(super) gate: Gate<'a>,
}

pub fn observe<'a>(service: &'a RayService, memory: &'a Memory, sources: &Sources<'a>) -> Observed<'a> {
    let &Sources {
        now,
        config,
        world,
        policies,
        reports,
    } = sources;
    let RayService { metadata, status, .. } = service;

    let (spec, violations) = read_spec(service, config);
    let strategy = strategy_in_effect(&spec, config);
    let state = State::of(service, &spec, &violations);

    let (settings, setting_violations) = read_settings(metadata, strategy);
    let serve_config = spec.serve_config();
    let readable_config = serve_config.as_ref().ok().and_then(Option::as_ref);
    let proxy_options = readable_config.map(ProxyOptions::of).unwrap_or_default();
    let wanted = Wanted {
        now,
        config,
        cluster: &spec.ray_cluster_config,
        serve_config: readable_config,
        proxy_options: &proxy_options,
        config_upgrade: settings.config_upgrade,
    };

    let mut clusters = world.clusters(metadata);
    clusters.retain(|cluster| !PlannedBy::is_supervisors(&cluster.metadata));
    let newest_matches = is_newest_cluster_a_match(service, strategy);
    let mut active = None;
    let mut pending = None;
    let mut retired = Vec::new();
    for cluster in &clusters {
        let member = |is_known_match| Member::new(cluster.clone(), &wanted, is_known_match, world, reports);
        if cluster.metadata.name == status.active_service_status.ray_cluster_name {
            // The newest cluster is the pending one if the status names one.
            active = Some(member(newest_matches && !names_pending(status)));
        } else if cluster.metadata.name == status.pending_service_status.ray_cluster_name {
            pending = Some(member(newest_matches));
        } else if !cluster.metadata.is_deleting() {
            retired.push(member(false));
        }
    }

    let network = read_network(service, strategy, world);
    let members = active.iter().chain(&pending);
    let cluster_services = members.filter_map(|member| member.serve_service.as_ref());
    let endpoints = count_endpoints(network.iter().chain(cluster_services), world);

    let selection = policies.select(metadata);
    let denial = stored_denial(metadata);
    let gate = Gate::new(now, config, world, policies, selection, denial, || {
        authored_hash(service)
    });
    Observed {
        now,
        config,
        world,
        service,
        memory,
        spec,
        violations,
        serve_config,
        proxy_options,
        settings,
        setting_violations,
        strategy,
        state,
        active,
        pending,
        retired,
        clusters,
        network,
        endpoints,
        gate,
    }
}

/// Returns the spec, and the host's rules that it breaks.
fn read_spec(service: &RayService, config: &Config) -> (RayServiceSpec, Vec<Violation>) {
    match service.spec.parse("spec") {
        Ok(spec) => {
            let violations = check_service(&service.metadata, &spec, config);
            (spec, violations)
        }
        Err(violation) => (RayServiceSpec::default(), vec![violation]),
    }
}

/// Returns the settings in the service's annotations, and what is wrong with them under that strategy.
fn read_settings(service: &Meta, strategy: ServiceUpgradeType) -> (ServiceSettings, Vec<Violation>) {
    let (settings, mut violations) = ServiceSettings::of(service);
    if settings.config_upgrade == ConfigUpgrade::NewCluster && strategy == ServiceUpgradeType::None {
        let field = format!("metadata.annotations.{}", keys::CONFIG_UPGRADE);
        violations.push(Violation::new(field, "cannot be NewCluster while upgrades are off"));
    }
    (settings, violations)
}

/// Returns the spec's strategy, or the operator's default if it names none. Asking for incremental upgrades while their
/// feature gate is off means no upgrades at all.
fn strategy_in_effect(spec: &RayServiceSpec, config: &Config) -> ServiceUpgradeType {
    match spec.upgrade_type() {
        Some(ServiceUpgradeType::Incremental) if !config.gates.incremental_upgrade => ServiceUpgradeType::None,
        Some(chosen) => chosen,
        None if config.upgrade_services => ServiceUpgradeType::NewCluster,
        None => ServiceUpgradeType::None,
    }
}

/// Returns whether the status shows that its writer has compared this very spec with the newest cluster, and has kept
/// that cluster. This is how a cluster that KubeRay made is known to match.
fn is_newest_cluster_a_match(service: &RayService, strategy: ServiceUpgradeType) -> bool {
    let status = &service.status;
    status.observed_generation == service.metadata.generation
        && strategy != ServiceUpgradeType::None
        && !has_ready_reason(status, ready_reason::VALIDATION_FAILED)
        && !status.conditions.is_true(ROLLBACK_IN_PROGRESS)
}

/// Returns the service's own Services. Its Gateway and route are included only if upgrades are incremental, or the
/// status still has a share of the traffic, which shows that they were.
fn read_network(service: &RayService, strategy: ServiceUpgradeType, world: &dyn World) -> Vec<Arc<Object>> {
    let mut network = world.owned(&Kind::SERVICE, &service.metadata);
    // Reading a kind starts its watch, and most Kubernetes clusters do not have Gateway API.
    let has_routed = service.status.active_service_status.traffic_routed_percent.is_some();
    if strategy == ServiceUpgradeType::Incremental || has_routed {
        network.extend(world.owned(&Kind::GATEWAY, &service.metadata));
        network.extend(world.owned(&Kind::HTTP_ROUTE, &service.metadata));
    }
    network.retain(|object| !PlannedBy::is_supervisors(&object.metadata));
    network
}

/// Counts the ready Pods behind the serve Services among `objects`.
fn count_endpoints<'o>(objects: impl Iterator<Item = &'o Arc<Object>>, world: &dyn World) -> usize {
    // A Pod that has two addresses is in two slices.
    let mut pod_uids = BTreeSet::new();
    for service in objects.filter(|object| is_serve_service(object)) {
        for slice in world.owned(&Kind::ENDPOINT_SLICE, &service.metadata) {
            let endpoints: Vec<Endpoint> = slice.field("endpoints");
            pod_uids.extend(endpoints.into_iter().filter_map(ready_pod_uid));
        }
    }
    pod_uids.len()
}

fn ready_pod_uid(endpoint: Endpoint) -> Option<String> {
    if endpoint.conditions?.ready != Some(true) {
        return None;
    }
    endpoint.target_ref?.uid
}

/// Returns whether this is a Service that takes Serve's requests, whatever its name.
pub(super) fn is_serve_service(object: &Object) -> bool {
    object.metadata.labels.contains_key(keys::SERVE)
}

/// Hashes what policies see of a service. The hash is the same in every process.
fn authored_hash(service: &RayService) -> String {
    content_hash(&json!([service.spec.value(), authored_tags(&service.metadata)]))
}

impl<'a> Observed<'a> {
    /// Returns the active cluster and then the pending one, as far as they exist.
    pub(super) fn members(&self) -> impl Iterator<Item = &Member<'a>> {
        self.active.iter().chain(&self.pending)
    }

    pub(super) fn member(&self, name: &str) -> Option<&Member<'a>> {
        self.members().find(|member| member.name() == name)
    }

    pub(super) fn is_pending(&self, member: &Member) -> bool {
        member.name() == self.service.status.pending_service_status.ray_cluster_name
    }

    /// Returns the spec's Serve config, unless that is empty or cannot be read.
    pub(super) fn spec_config(&self) -> Option<&Json> {
        self.serve_config.as_ref().ok()?.as_ref()
    }

    /// Returns the `target_capacity` that Serve is to have on the active or the pending cluster.
    ///
    /// A cluster that is alone gets none, although the status says 100. Under any capacity that has risen, Serve keeps
    /// each deployment's `initial_replicas`, and would never scale down to `min_replicas`.
    pub(super) fn capacity_of(&self, member: &Member) -> Option<i32> {
        let status = &self.service.status;
        if !names_active(status) || !names_pending(status) {
            None
        } else if self.is_pending(member) {
            status.pending_service_status.target_capacity
        } else {
            status.active_service_status.target_capacity
        }
    }

    /// Returns the pace of upgrades, if they are incremental.
    pub(super) fn incremental(&self) -> Option<&IncrementalOptions> {
        match self.strategy {
            ServiceUpgradeType::Incremental => self.spec.incremental_options(),
            ServiceUpgradeType::NewCluster | ServiceUpgradeType::None => None,
        }
    }

    pub(super) fn gateway(&self) -> Option<&Object> {
        self.network_object(&Kind::GATEWAY)
    }

    pub(super) fn route(&self) -> Option<&Object> {
        self.network_object(&Kind::HTTP_ROUTE)
    }

    fn network_object(&self, kind: &Kind) -> Option<&Object> {
        self.network.iter().map(Arc::as_ref).find(|object| object.kind == *kind)
    }
}
