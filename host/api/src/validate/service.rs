//! The rules for a RayService.

use super::cluster::{MAX_CLUSTER_PREFIX, check_embedded_cluster};
use super::rules::{NEGATIVE, Rules};
use super::violation::Violation;
use crate::cluster::RayClusterSpec;
use crate::object::Meta;
use crate::service::{IncrementalOptions, RayServiceSpec, ServiceUpgradeType, initializing_timeout};

const NEEDED: &str = "is needed for an incremental upgrade";

/// Checks a RayService, but for two things. [`RayServiceSpec::serve_config`] checks Serve's config as it reads it, and
/// `incremental_upgrade` checks what such an upgrade needs.
pub fn service(metadata: &Meta, spec: &RayServiceSpec) -> Vec<Violation> {
    let mut violations = Vec::new();
    if let Err(violation) = initializing_timeout(metadata) {
        violations.push(violation);
    }
    Rules::new("metadata", &mut violations).check_name(&metadata.name, MAX_CLUSTER_PREFIX);

    let mut rules = Rules::new("spec", &mut violations);
    check_cluster(&mut rules.below("rayClusterConfig"), metadata, &spec.ray_cluster_config);
    if spec.ray_cluster_deletion_delay_seconds.is_some_and(i32::is_negative) {
        rules.reject("rayClusterDeletionDelaySeconds", NEGATIVE);
    }
    let names_type = matches!(&spec.upgrade_strategy, Some(strategy) if strategy.r#type.is_some());
    if names_type && spec.upgrade_type().is_none() {
        let message = "must be NewCluster, NewClusterWithIncrementalUpgrade or None";
        rules.reject("upgradeStrategy.type", message);
    }
    violations
}

fn check_cluster(rules: &mut Rules, service: &Meta, cluster: &RayClusterSpec) {
    check_embedded_cluster(rules, service, cluster, "RayService");
    if cluster.head_service_name().is_some() {
        let message = "cannot be set, since the two clusters of an upgrade would share it";
        rules.reject("headGroupSpec.headService.metadata.name", message);
    }
}

/// Checks what an incremental upgrade needs, if the spec asks for one.
pub fn incremental_upgrade(spec: &RayServiceSpec) -> Vec<Violation> {
    let mut violations = Vec::new();
    if spec.upgrade_type() != Some(ServiceUpgradeType::Incremental) {
        return violations;
    }
    let mut rules = Rules::new("spec", &mut violations);
    if !spec.ray_cluster_config.is_autoscaling() {
        rules.reject("rayClusterConfig.enableInTreeAutoscaling", NEEDED);
    }
    let field = "upgradeStrategy.clusterUpgradeOptions";
    match spec.incremental_options() {
        Some(options) => check_incremental_options(&mut rules.below(field), options),
        None => rules.reject(field, NEEDED),
    }
    violations
}

fn check_incremental_options(rules: &mut Rules, options: &IncrementalOptions) {
    if !(1..=100).contains(&options.max_surge_percent) {
        rules.reject("maxSurgePercent", "must be from 1 to 100");
    }
    if !(1..=options.max_surge_percent).contains(&options.step_size_percent) {
        rules.reject("stepSizePercent", "must be from 1 to maxSurgePercent");
    }
    if options.interval_seconds <= 0 {
        rules.reject("intervalSeconds", "must be positive");
    }
    if options.gateway_class_name.is_empty() {
        rules.reject("gatewayClassName", NEEDED);
    }
}
