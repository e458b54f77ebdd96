//! Creating a service's clusters, and changing them in place.

use rayprism_api::service::{ServePorts, ServiceUpgradeType};
use rayprism_api::{Json, Kind, Meta, RayClusterSpec, StringMap, keys};
use serde_json::{Value, json};

use super::configs::TakenBack;
use super::fit::{Origin, hash_of_options, stamp};
use super::member::{Member, inherited_metadata};
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Role;
use super::serve::{self, Learned};
use super::serve_task::Drain;
use super::sizes::Sizes;
use crate::cause::Cause;
use crate::cluster::{separate_redis_keys, written};
use crate::decision::{Draft, Effect, replacing};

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

/// Returns the annotations of a new cluster. Those about its proxies never change, since Serve reads its options once.
fn initial_annotations(seen: &Observed) -> StringMap {
    let mut annotations = stamp_of_spec(seen);
    annotations.insert(keys::UNUSED.to_owned(), true.to_string());
    let options_hash = hash_of_options(&seen.proxy_options);
    annotations.insert(keys::PROXY_OPTIONS_HASH.to_owned(), options_hash);
    let ports = seen.proxy_options.ports();
    if ports != ServePorts::default() {
        annotations.insert(keys::SERVE_PORTS.to_owned(), Json::of(&ports).text().to_owned());
    }
    annotations
}

/// Returns the annotations that say that a cluster was made from the service's present spec.
fn stamp_of_spec(seen: &Observed) -> StringMap {
    let mut annotations = stamp(&seen.spec.ray_cluster_config);
    if !seen.proxy_options.workers_have_proxies() {
        annotations.insert(keys::NO_WORKER_PROXIES.to_owned(), true.to_string());
    }
    annotations
}

/// What a cluster should have: its whole spec, and the annotations that are to be set or removed.
struct Update {
    spec: RayClusterSpec,
    annotations: StringMap,
    removed: Vec<&'static str>,
}

impl Update {
    fn set(&mut self, key: &str, value: &str) {
        self.annotations.insert(key.to_owned(), value.to_owned());
    }
}

/// Writes all that is due to a cluster in one patch, and warns if that fails.
///
/// A cluster that KubeRay made gets its stamp: the annotations that say what it was made from. A stamped target gets
/// the edits that need no new cluster. What has been `learned` from Serve is stored.
pub(super) fn update(
    seen: &Observed,
    out: &mut Outcome,
    member: &Member,
    role: Role,
    mut learned: Learned,
) -> Result<(), Cause> {
    let mut update = Update {
        spec: member.spec().clone(),
        annotations: StringMap::new(),
        removed: Vec::new(),
    };
    match member.origin {
        Origin::Service => {
            update.annotations = stamp_of_spec(seen);
            // KubeRay has deployed this very config.
            learned.own_config = seen.spec_config().cloned().or(learned.own_config);
        }
        Origin::Itself => update.annotations = stamp(member.spec()),
        Origin::Stamped if role == Role::Target => edit_in_place(&mut update, member, &seen.spec.ray_cluster_config),
        Origin::Stamped => {}
    }
    // A config that cannot be read says nothing of the options.
    if seen.serve_config.is_ok() {
        update.set(keys::PROXY_OPTIONS_HASH, &member.comparison.proxy_options_hash);
    }
    if role == Role::Target {
        track_failed_edit(seen, member, &learned, &mut update);
    }
    open_for_requests(seen, out, member, role, &mut update);

    let mut updated = Ok(());
    if let Some(config) = &learned.own_config {
        if keeps_config_on_head(seen, out, member, role, &learned) {
            updated = store_on_head(out, member, config);
        } else {
            update.set(keys::SERVE_CONFIG, config.text());
        }
    }
    updated = updated.and(write_update(seen, out, member, update));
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
    update.set(keys::SIZES, Json::of(&sizes).text());

    if member.comparison.lacks_groups {
        let existing = &member.spec().worker_group_specs;
        for group in &wanted.worker_group_specs {
            if !existing.iter().any(|other| other.group_name == group.group_name) {
                update.spec.worker_group_specs.push(group.clone());
            }
        }
        update.annotations.extend(stamp(wanted));
    }
}

/// Records an edit that has failed, and forgets one that the spec no longer has.
fn track_failed_edit(seen: &Observed, member: &Member, learned: &Learned, update: &mut Update) {
    if let Some(record) = &learned.failed_edit {
        update.set(keys::TAKEN_BACK, Json::of(record).text());
    } else if TakenBack::of(seen, member).is_none() {
        update.removed.push(keys::TAKEN_BACK);
    }
}

/// Removes the two annotations that keep requests from a cluster, each once its reason has passed.
fn open_for_requests(seen: &Observed, out: &Outcome, member: &Member, role: Role, update: &mut Update) {
    let is_about_to_serve = role == Role::Target && serve::is_proven(seen, out, member);
    if is_about_to_serve || !seen.is_pending(member) {
        update.removed.push(keys::UNUSED);
    }
    let is_drain_stopped = |deadline| member.drain_result(Drain::Stop(deadline)).is_some();
    if role == Role::Target && member.drain_deadline().is_some_and(is_drain_stopped) {
        update.removed.push(keys::DELETE_AT);
    }
}

/// Returns whether the cluster's own config is stored on its head, and not on the RayCluster.
///
/// A service without upgrades leaves its RayCluster as it is, as under KubeRay, for as long as a new head could be sent
/// the spec's config.
fn keeps_config_on_head(seen: &Observed, out: &Outcome, member: &Member, role: Role, learned: &Learned) -> bool {
    seen.strategy == ServiceUpgradeType::None
        && role == Role::Target
        && member.metadata().annotation(keys::SERVE_CONFIG).is_none()
        && !member.comparison.has_other_proxy_options
        && learned.failed_edit.is_none()
        && serve::config_rejection(out, member).is_none()
}

fn store_on_head(out: &mut Outcome, member: &Member, config: &Json) -> Result<(), Cause> {
    let Some(head) = member.staying_head() else {
        return Ok(());
    };
    // A second patch of the same version would fail. The first one leads to another reconcile.
    let is_being_patched = out
        .actions
        .writes(&Kind::POD.named(&head.metadata.namespace, &head.metadata.name));
    if is_being_patched || head.metadata.annotation(keys::SERVE_CONFIG) == Some(config.text()) {
        return Ok(());
    }
    let body = json!({"metadata": {"annotations": {keys::SERVE_CONFIG: config.text()}}});
    let patch = Effect::patch(&Kind::POD, &head.metadata, body);
    out.actions.attempt(patch).map_err(|failure| failure.cause)
}

/// Patches what differs from the cluster, unless that is being deleted. Only a change to its spec gets an event.
fn write_update(seen: &Observed, out: &mut Outcome, member: &Member, mut update: Update) -> Result<(), Cause> {
    let metadata = member.metadata();
    if metadata.is_deleting() {
        return Ok(());
    }
    update
        .annotations
        .retain(|key, value| metadata.annotation(key) != Some(value));
    update.removed.retain(|key| metadata.annotations.contains_key(key));
    let has_other_annotations = !update.annotations.is_empty() || !update.removed.is_empty();
    let annotations = replacing(update.removed, &update.annotations);

    if update.spec != *member.spec() {
        // `edit_in_place` changes only `suspend` and the groups. A patch replaces the whole list of groups, so it gets
        // back the empty fields that the author wrote and that our types leave out.
        let as_authored = &seen.service.spec.value()["rayClusterConfig"];
        let groups = written::groups_with_empty_fields(&update.spec.worker_group_specs, as_authored);
        let body = json!({
            "metadata": {"annotations": annotations},
            "spec": {"suspend": update.spec.suspend, "workerGroupSpecs": groups},
        });
        let patch = Effect::patch(&Kind::RAY_CLUSTER, metadata, body);
        return out.actions.update(patch, "RayCluster");
    }
    if !has_other_annotations {
        return Ok(());
    }
    annotate(out, metadata, annotations)
}

pub(super) fn annotate(out: &mut Outcome, cluster: &Meta, annotations: Value) -> Result<(), Cause> {
    let body = json!({"metadata": {"annotations": annotations}});
    let patch = Effect::patch(&Kind::RAY_CLUSTER, cluster, body);
    out.actions.attempt(patch).map_err(|failure| failure.cause)
}
