//! The rules for a RayService.

use super::job::{MAX_CLUSTER_PREFIX, check_own_cluster};
use super::{Rules, Violation};
use crate::object::Meta;
use crate::service::{RayServiceSpec, ServiceUpgradeType, initializing_timeout};

/// Checks everything but Serve's config, which [`RayServiceSpec::serve_config`] checks as it reads it.
pub fn service(metadata: &Meta, spec: &RayServiceSpec) -> Vec<Violation> {
    let mut found = Vec::from_iter(initializing_timeout(metadata).err());
    Rules::new("metadata", &mut found).check_name(&metadata.name, MAX_CLUSTER_PREFIX);

    let (mut rules, cluster) = (Rules::new("spec", &mut found), &spec.ray_cluster_config);
    check_own_cluster(&mut rules.below("rayClusterConfig"), metadata, cluster, "RayService");
    let head_service = cluster
        .head_group_spec
        .head_service
        .as_ref()
        .and_then(|it| it.metadata.name.as_ref());
    rules.refuse_if(
        head_service.is_some_and(|name| !name.is_empty()),
        "rayClusterConfig.headGroupSpec.headService.metadata.name",
        "cannot be set, since the two clusters of an upgrade would share it",
    );
    let delay = spec.ray_cluster_deletion_delay_seconds;
    rules.refuse_if(
        delay.is_some_and(i32::is_negative),
        "rayClusterDeletionDelaySeconds",
        "must not be negative",
    );
    let has_type = spec
        .upgrade_strategy
        .as_ref()
        .is_some_and(|strategy| strategy.r#type.is_some());
    let types = "must be NewCluster, NewClusterWithIncrementalUpgrade or None";
    rules.refuse_if(has_type && spec.upgrade_type().is_none(), "upgradeStrategy.type", types);
    found
}

/// What an incremental upgrade needs, where the spec asks for one.
pub fn incremental_upgrade(spec: &RayServiceSpec) -> Vec<Violation> {
    let mut found = Vec::new();
    if spec.upgrade_type() != Some(ServiceUpgradeType::Incremental) {
        return found;
    }
    let (mut rules, needed) = (Rules::new("spec", &mut found), "is needed for an incremental upgrade");
    rules.refuse_if(
        !spec.ray_cluster_config.is_autoscaling(),
        "rayClusterConfig.enableInTreeAutoscaling",
        needed,
    );
    const OPTIONS: &str = "upgradeStrategy.clusterUpgradeOptions";
    rules.refuse_if(spec.incremental_options().is_none(), OPTIONS, needed);
    if let Some(options) = spec.incremental_options() {
        let (mut rules, surge) = (rules.below(OPTIONS), options.max_surge_percent);
        rules.refuse_if(!(1..=100).contains(&surge), "maxSurgePercent", "must be from 1 to 100");
        let is_step_wrong = !(1..=surge).contains(&options.step_size_percent);
        rules.refuse_if(is_step_wrong, "stepSizePercent", "must be from 1 to maxSurgePercent");
        rules.refuse_if(options.interval_seconds <= 0, "intervalSeconds", "must be positive");
        rules.refuse_if(options.gateway_class_name.is_empty(), "gatewayClassName", needed);
    }
    found
}
