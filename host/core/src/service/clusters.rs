//! Creating a service's clusters, changing them in place, and deleting those that are out of use.

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::service::{ServiceUpgradeType, workers_have_proxies};
use rayprism_api::{Json, Kind, RayClusterSpec, StringMap, keys};
use serde_json::json;

use super::member::{Fit, Member, Origin, inherited_metadata, stamp_of};
use super::observe::Observed;
use super::outcome::Outcome;
use super::sizes::Sizes;
use super::{network, serve};
use crate::cluster::{separate_redis_keys, written};
use crate::decision::{Draft, Effect};
use crate::names::string_map;
use crate::template::HASH_VERSION;
use crate::time::seconds_after;

const DEFAULT_DELETION_DELAY: i32 = 60;
/// The delay counts from when a Service was changed, and the nodes' proxies follow a moment later.
const PROPAGATION_SECONDS: i64 = 3;

/// The annotations that say that a cluster was made from this spec.
fn stamp(spec: &RayClusterSpec) -> StringMap {
    let (hash, groups) = stamp_of(spec);
    string_map([
        (keys::OPERATOR_VERSION, HASH_VERSION),
        (keys::SERVICE_CLUSTER_HASH, &hash),
        (keys::WORKER_GROUP_COUNT, &groups.to_string()),
        (keys::SIZES, Json::of(&Sizes::of(spec)).text()),
    ])
}

/// Serve keeps the place of its proxies for as long as it runs, so this is set once.
fn proxy_annotation(seen: &Observed) -> Option<(String, String)> {
    let config = seen.serve_config.as_ref().ok()?.as_ref()?;
    (!workers_have_proxies(config)).then(|| (keys::NO_WORKER_PROXIES.to_owned(), true.to_string()))
}

pub(super) fn create(seen: &Observed, out: &mut Outcome, name: &str) {
    let (service, mut spec) = (&seen.service.metadata, seen.spec.ray_cluster_config.clone());
    let mut metadata = inherited_metadata(service, name);
    metadata
        .annotations
        .edit(|all| all.extend(stamp(&spec).into_iter().chain(proxy_annotation(seen))));
    if seen.incremental().is_some() && seen.active.is_some() {
        // The autoscaler adds workers as the cluster's capacity grows.
        spec.worker_group_specs.iter_mut().for_each(|group| group.replicas = 0);
    }
    if !seen.clusters.is_empty() {
        separate_redis_keys(&mut metadata, &mut spec);
    }
    let mut body = json!({"metadata": metadata, "spec": spec});
    written::complete_cluster(&mut body["spec"], &seen.service.spec.value()["rayClusterConfig"]);
    let draft = Draft::child(&Kind::RAY_CLUSTER, name, (&Kind::RAY_SERVICE, service), body);
    let written = out.actions.create(draft, "RayCluster");
    out.note(written);
}

/// One patch has all that is due. Returns false while a cluster that KubeRay made cannot be stamped as ours.
pub(super) fn update(seen: &Observed, out: &mut Outcome, member: &Member, is_target: bool, own: Option<Json>) -> bool {
    let (metadata, wanted, mut spec) = (member.metadata(), &seen.spec.ray_cluster_config, member.spec().clone());
    let mut annotations = match member.origin {
        Origin::Stamped => StringMap::new(),
        Origin::Service => stamp(wanted).into_iter().chain(proxy_annotation(seen)).collect(),
        Origin::Itself => stamp(member.spec()),
    };
    if is_target && annotations.is_empty() {
        let (sizes, earlier) = (Sizes::of(wanted), metadata.annotation(keys::SIZES));
        earlier
            .and_then(|text| serde_json::from_str::<Sizes>(text).ok())
            .inspect(|it| it.edit(&sizes, &mut spec));
        annotations.insert(keys::SIZES.to_owned(), Json::of(&sizes).text().to_owned());
        if member.fit == Fit::LacksGroups {
            let is_new = |name: &String| member.spec().worker_group_specs.iter().all(|it| it.group_name != *name);
            spec.worker_group_specs.extend(
                wanted
                    .worker_group_specs
                    .iter()
                    .filter(|it| is_new(&it.group_name))
                    .cloned(),
            );
            annotations.extend(stamp(wanted));
        }
    }
    // Without upgrades, the spec's config is the cluster's own for as long as it is a good one.
    let is_in_spec =
        seen.strategy == ServiceUpgradeType::None && is_target && serve::config_rejection(out, member).is_none();
    let keeps_config = !is_in_spec || metadata.annotation(keys::SERVE_CONFIG).is_some();
    annotations.extend(
        own.filter(|_| keeps_config)
            .map(|it| (keys::SERVE_CONFIG.to_owned(), it.text().to_owned())),
    );
    annotations.retain(|key, value| metadata.annotation(key) != Some(value));

    let mut patch = json!({"metadata": {"annotations": annotations}});
    let written = if metadata.is_deleting() || (spec == *member.spec() && annotations.is_empty()) {
        Ok(())
    } else if spec == *member.spec() {
        out.actions
            .attempt(Effect::patch(&Kind::RAY_CLUSTER, metadata, patch))
            .map_err(|failure| failure.cause)
    } else {
        let groups = written::worker_groups(&spec.worker_group_specs, &seen.service.spec.value()["rayClusterConfig"]);
        patch["spec"] = json!({"suspend": spec.suspend, "workerGroupSpecs": groups});
        out.actions
            .update(Effect::patch(&Kind::RAY_CLUSTER, metadata, patch), "RayCluster")
    };
    let is_stamped = written.is_ok() || matches!(member.origin, Origin::Stamped);
    if let Err(cause) = &written {
        out.actions.warn("FailedToUpdateRayCluster", &cause.message);
    }
    out.note(written);
    is_stamped
}

/// A cluster that the status does not name, and that no request is sent to, gets a deadline, and then goes.
pub(super) fn retire_unused(seen: &Observed, out: &mut Outcome) {
    let delay = seen
        .spec
        .ray_cluster_deletion_delay_seconds
        .unwrap_or(DEFAULT_DELETION_DELAY);
    for cluster in seen
        .clusters
        .iter()
        .map(|cluster| &cluster.metadata)
        .filter(|it| !it.is_deleting())
    {
        if seen.members().any(|member| member.name() == cluster.name) || network::leads_to(seen, cluster) {
            continue;
        }
        let written = match cluster
            .annotation(keys::DELETE_AT)
            .and_then(|text| text.parse::<Timestamp>().ok())
        {
            Some(deadline) if !out.actions.elapsed_or_requeue(deadline) => Ok(()),
            Some(_) => out
                .actions
                .delete(Effect::delete(&Kind::RAY_CLUSTER, cluster), "RayCluster"),
            None => {
                let deadline = whole_seconds(seconds_after(seen.now, i64::from(delay) + PROPAGATION_SECONDS));
                let patch = json!({"metadata": {"annotations": {keys::DELETE_AT: deadline}}});
                out.actions
                    .attempt(Effect::patch(&Kind::RAY_CLUSTER, cluster, patch))
                    .map_err(|failure| failure.cause)
            }
        };
        out.note(written);
    }
}
