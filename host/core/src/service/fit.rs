//! How a cluster compares with what its service asks for, and the annotations that say what it was made from.

use jiff::Timestamp;
use rayprism_api::service::{ConfigUpgrade, ProxyOptions};
use rayprism_api::{Json, Meta, RayClusterSpec, StringMap, keys};

use super::hash::{cluster_hash, is_made_from};
use super::sizes::Sizes;
use crate::config::Config;
use crate::live_cluster::LiveCluster;
use crate::names::{content_hash, string_map};
use crate::template::HASH_VERSION;

/// What a service asks of a cluster.
pub(super) struct Wanted<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub cluster: &'a RayClusterSpec,
    /// This is `None` if the spec's config is empty or cannot be read.
    pub serve_config: Option<&'a Json>,
    pub proxy_options: &'a ProxyOptions,
    pub config_upgrade: ConfigUpgrade,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit {
    Same,
    /// The cluster will do once it has been edited in place.
    Editable,
    Different,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The cluster's annotations have our hash of the spec.
    Stamped,
    /// KubeRay made the cluster, and found it to match the service's present spec.
    Service,
    /// KubeRay made the cluster, and only the cluster's own spec says from what.
    Itself,
}

impl Origin {
    pub fn of(cluster: &Meta, is_known_match: bool) -> Self {
        match stored_stamp(cluster) {
            Some(_) => Self::Stamped,
            None if is_known_match => Self::Service,
            None => Self::Itself,
        }
    }
}

/// The result of comparing one cluster.
pub(super) struct Comparison {
    pub fit: Fit,
    /// Whether worker groups have been added after those that the cluster has.
    pub lacks_groups: bool,
    /// The hash of the options that the cluster's proxies start with.
    pub proxy_options_hash: String,
    /// Whether the spec's config has other options for the proxies.
    pub has_other_proxy_options: bool,
}

impl Comparison {
    /// Compares by the hash that we have stamped on the cluster. One with no stamp is taken to be made from `wanted` or
    /// from its own spec, as its origin says.
    pub fn of(cluster: &LiveCluster, origin: Origin, wanted: &Wanted) -> Self {
        let (hash, groups) = stored_stamp(cluster.metadata()).unwrap_or_else(|| match origin {
            Origin::Service => hash_and_groups(wanted.cluster),
            _ => hash_and_groups(cluster.spec()),
        });
        let lacks_groups = wanted.cluster.worker_group_specs.len() > groups;
        let proxy_options_hash = proxy_options_hash(cluster, wanted);
        let has_other_proxy_options =
            wanted.serve_config.is_some() && proxy_options_hash != hash_of_options(wanted.proxy_options);
        // KubeRay has deployed the spec's config on a cluster that it found to match.
        let needs_other_config = origin != Origin::Service && lacks_config_of_its_own(cluster, wanted);

        let needs_replacing = !is_made_from(wanted.cluster, groups, &hash, cluster.spec())
            || has_other_proxy_options
            // No request is at stake on a cluster that has had none.
            || (needs_other_config && !cluster.is_unused() && cluster.stored_config().is_some())
            || may_have_stopped_grpc(cluster, wanted);
        let fit = if needs_replacing {
            Fit::Different
        } else if lacks_groups || needs_other_config {
            Fit::Editable
        } else {
            Fit::Same
        };
        Self {
            fit,
            lacks_groups,
            proxy_options_hash,
            has_other_proxy_options,
        }
    }
}

/// Returns whether each config is to have a cluster of its own, and this cluster is not known to have the spec's.
fn lacks_config_of_its_own(cluster: &LiveCluster, wanted: &Wanted) -> bool {
    wanted.config_upgrade == ConfigUpgrade::NewCluster
        && wanted.serve_config.is_some()
        && cluster.stored_config().as_ref() != wanted.serve_config
}

/// Past its deadline, draining stops a cluster's gRPC servers, and Serve does not start them again.
fn may_have_stopped_grpc(cluster: &LiveCluster, wanted: &Wanted) -> bool {
    let is_past_deadline = cluster.drain_deadline().is_some_and(|deadline| deadline <= wanted.now);
    is_past_deadline && wanted.proxy_options.ports().grpc.is_some()
}

/// Returns the hash in the cluster's annotation. A cluster that KubeRay or an earlier release made has none at first,
/// and is taken to have the options of its own config, or else the spec's, on the port that its Services use.
fn proxy_options_hash(cluster: &LiveCluster, wanted: &Wanted) -> String {
    if let Some(hash) = cluster.metadata().annotation(keys::PROXY_OPTIONS_HASH) {
        return hash.to_owned();
    }
    let options = match cluster.stored_config() {
        Some(own) => ProxyOptions::of(&own).without_implied_keep_alive(wanted.proxy_options),
        None => wanted.proxy_options.clone(),
    };
    let port = cluster.blueprint(wanted.config).serve_port();
    hash_of_options(&options.with_http_port(port))
}

pub(super) fn hash_of_options(options: &ProxyOptions) -> String {
    content_hash(&options.canonical())
}

/// Returns the annotations that say that a cluster was made from `spec`.
pub(super) fn stamp(spec: &RayClusterSpec) -> StringMap {
    let (hash, groups) = hash_and_groups(spec);
    string_map([
        (keys::OPERATOR_VERSION, HASH_VERSION),
        (keys::SERVICE_CLUSTER_HASH, &hash),
        (keys::WORKER_GROUP_COUNT, &groups.to_string()),
        (keys::SIZES, Json::of(&Sizes::of(spec)).text()),
    ])
}

/// Returns the hash of a spec, and how many worker groups it covers.
fn hash_and_groups(spec: &RayClusterSpec) -> (String, usize) {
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
