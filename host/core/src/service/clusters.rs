//! Creating a service's clusters, changing them in place, and deleting those that are out of use.

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::service::{ServiceUpgradeType, workers_have_proxies};
use rayprism_api::{Json, Kind, Meta, RayClusterSpec, StringMap, keys};
use serde_json::{Value, json};

use super::member::{Fit, Member, Origin, inherited_metadata, stamp_of};
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Role;
use super::sizes::Sizes;
use super::{network, serve};
use crate::cause::Cause;
use crate::cluster::{separate_redis_keys, written};
use crate::decision::{Draft, Effect};
use crate::names::string_map;
use crate::template::HASH_VERSION;
use crate::time::seconds_after;

const DEFAULT_DELETION_DELAY_SECONDS: i32 = 60;
/// This is added to the deletion delay, since the nodes' proxies follow a change to a Service a moment later.
const PROPAGATION_SECONDS: i64 = 3;

/// Creates the cluster that the spec describes. A failure becomes the service's cause.
///
/// In an incremental upgrade its groups start at `replicas: 0`. Beside any other cluster of the service, a fixed Redis
/// prefix gets the cluster's name added, so that the two share no keys.
pub(super) fn create(seen: &Observed, out: &mut Outcome, name: &str) {
    let service = &seen.service.metadata;
    let mut metadata = inherited_metadata(service, name);
    metadata.annotations.edit(|all| all.extend(initial_annotations(seen)));

    let mut spec = seen.spec.ray_cluster_config.clone();
    if seen.incremental().is_some() && seen.active.is_some() {
        // The autoscaler adds workers as the cluster's capacity grows.
        for group in &mut spec.worker_group_specs {
            group.replicas = 0;
        }
    }
    if !seen.clusters.is_empty() {
        separate_redis_keys(&mut metadata, &mut spec);
    }

    let mut body = json!({"metadata": metadata, "spec": spec});
    written::complete_cluster(&mut body["spec"], &seen.service.spec.value()["rayClusterConfig"]);
    let draft = Draft::child(&Kind::RAY_CLUSTER, name, (&Kind::RAY_SERVICE, service), body);
    let created = out.actions.create(draft, "RayCluster");
    out.note(created);
}

/// Returns the annotations that a cluster starts with if it is made from the service's present spec.
fn initial_annotations(seen: &Observed) -> StringMap {
    let mut annotations = stamp(&seen.spec.ray_cluster_config);
    // Serve keeps the place of its proxies for as long as it runs, so this is set once.
    if let Ok(Some(config)) = &seen.serve_config
        && !workers_have_proxies(config)
    {
        annotations.insert(keys::NO_WORKER_PROXIES.to_owned(), "true".to_owned());
    }
    annotations
}

/// Returns the annotations that say that a cluster was made from `spec`.
fn stamp(spec: &RayClusterSpec) -> StringMap {
    let (hash, groups) = stamp_of(spec);
    string_map([
        (keys::OPERATOR_VERSION, HASH_VERSION),
        (keys::SERVICE_CLUSTER_HASH, &hash),
        (keys::WORKER_GROUP_COUNT, &groups.to_string()),
        (keys::SIZES, Json::of(&Sizes::of(spec)).text()),
    ])
}

/// Returns whether the cluster's annotations say what it was made from. Those of KubeRay's clusters do not at first.
pub(super) fn is_stamped(member: &Member) -> bool {
    matches!(member.origin, Origin::Stamped)
}

/// What a cluster should have: its whole spec, and the annotations that are to be set.
struct Update {
    spec: RayClusterSpec,
    annotations: StringMap,
}

/// Writes all that is due to a cluster in one patch, and warns if that fails.
///
/// A cluster that KubeRay made gets its stamp: the annotations that say what it was made from. A stamped target gets
/// the edits that need no new cluster. Any cluster that `stores_config` gets `own_config` in an annotation.
pub(super) fn update(
    seen: &Observed,
    out: &mut Outcome,
    member: &Member,
    role: Role,
    own_config: Option<Json>,
) -> Result<(), Cause> {
    let mut update = Update {
        spec: member.spec().clone(),
        annotations: StringMap::new(),
    };
    match member.origin {
        Origin::Service => update.annotations = initial_annotations(seen),
        Origin::Itself => update.annotations = stamp(member.spec()),
        Origin::Stamped if role == Role::Target => edit_in_place(&mut update, member, &seen.spec.ray_cluster_config),
        Origin::Stamped => {}
    }
    if let Some(config) = own_config
        && stores_config(seen, out, member, role)
    {
        let text = config.text().to_owned();
        update.annotations.insert(keys::SERVE_CONFIG.to_owned(), text);
    }

    let updated = write_update(seen, out, member, update);
    if let Err(cause) = &updated {
        out.actions.warn("FailedToUpdateRayCluster", &cause.message);
    }
    updated
}

/// Adds the edits that need no new cluster: other sizes, resuming a suspended cluster, and more worker groups.
fn edit_in_place(update: &mut Update, member: &Member, wanted: &RayClusterSpec) {
    let sizes = Sizes::of(wanted);
    if let Some(earlier) = Sizes::stored(member.metadata()) {
        earlier.edit(&sizes, &mut update.spec);
    }
    let text = Json::of(&sizes).text().to_owned();
    update.annotations.insert(keys::SIZES.to_owned(), text);

    if member.fit == Fit::LacksGroups {
        let existing = &member.spec().worker_group_specs;
        for group in &wanted.worker_group_specs {
            if !existing.iter().any(|other| other.group_name == group.group_name) {
                update.spec.worker_group_specs.push(group.clone());
            }
        }
        update.annotations.extend(stamp(wanted));
    }
}

/// Returns whether the cluster's own Serve config is to be written to its annotation. It is, unless the service has no
/// upgrades, the cluster is the target, Ray has not rejected the spec's config, and there is no such annotation yet.
fn stores_config(seen: &Observed, out: &Outcome, member: &Member, role: Role) -> bool {
    // Without upgrades, the spec's config is the cluster's own for as long as Ray accepts it.
    let is_in_spec = seen.strategy == ServiceUpgradeType::None
        && role == Role::Target
        && serve::config_rejection(out, member).is_none();
    !is_in_spec || member.metadata().annotation(keys::SERVE_CONFIG).is_some()
}

/// Patches what differs from the cluster, unless that is being deleted. Only a change to its spec gets an event.
fn write_update(seen: &Observed, out: &mut Outcome, member: &Member, update: Update) -> Result<(), Cause> {
    let metadata = member.metadata();
    if metadata.is_deleting() {
        return Ok(());
    }
    let Update { spec, mut annotations } = update;
    annotations.retain(|key, value| metadata.annotation(key) != Some(value));

    if spec != *member.spec() {
        // `edit_in_place` changes only `suspend` and the groups. A patch replaces the whole list of groups, so it gets
        // back the empty fields that the author wrote and that our types leave out.
        let as_authored = &seen.service.spec.value()["rayClusterConfig"];
        let groups = written::groups_with_empty_fields(&spec.worker_group_specs, as_authored);
        let body = json!({
            "metadata": {"annotations": annotations},
            "spec": {"suspend": spec.suspend, "workerGroupSpecs": groups},
        });
        let patch = Effect::patch(&Kind::RAY_CLUSTER, metadata, body);
        return out.actions.update(patch, "RayCluster");
    }
    if annotations.is_empty() {
        return Ok(());
    }
    annotate(out, metadata, json!(annotations))
}

fn annotate(out: &mut Outcome, cluster: &Meta, annotations: Value) -> Result<(), Cause> {
    let body = json!({"metadata": {"annotations": annotations}});
    let patch = Effect::patch(&Kind::RAY_CLUSTER, cluster, body);
    out.actions.attempt(patch).map_err(|failure| failure.cause)
}

/// Retires each cluster that the stored status does not name, and that no Service or route leads to. The first call
/// gives it a deadline, and a call after that deadline deletes it.
pub(super) fn retire_unused(seen: &Observed, out: &mut Outcome) {
    for cluster in &seen.clusters {
        let cluster = &cluster.metadata;
        if cluster.is_deleting() || seen.member(&cluster.name).is_some() || network::leads_to(seen, cluster) {
            continue;
        }
        let retired = retire(seen, out, cluster);
        out.note(retired);
    }
}

/// Gives a cluster a deadline, so that its requests can finish, and deletes it once that has passed.
fn retire(seen: &Observed, out: &mut Outcome, cluster: &Meta) -> Result<(), Cause> {
    let Some(deadline) = stored_deadline(cluster) else {
        let given_delay = seen.spec.ray_cluster_deletion_delay_seconds;
        let delay = i64::from(given_delay.unwrap_or(DEFAULT_DELETION_DELAY_SECONDS));
        let deadline = whole_seconds(seconds_after(seen.now, delay + PROPAGATION_SECONDS));
        return annotate(out, cluster, json!({keys::DELETE_AT: deadline}));
    };
    if !out.actions.elapsed_or_requeue(deadline) {
        return Ok(());
    }
    let deletion = Effect::delete(&Kind::RAY_CLUSTER, cluster);
    out.actions.delete(deletion, "RayCluster")
}

fn stored_deadline(cluster: &Meta) -> Option<Timestamp> {
    cluster.annotation(keys::DELETE_AT)?.parse().ok()
}
