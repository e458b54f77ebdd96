//! Taking a RayService over, and handing it back.

use anyhow::Result;
use rayprism_api::condition::UPGRADE_IN_PROGRESS;
use rayprism_api::service::workers_have_proxies;
use rayprism_api::{RayService, RayServiceSpec, keys};
use rayprism_core::service::{self, HELD_BACK, Memory, Sources};
use rayprism_core::{DryRun, World};

use super::differences::{self, those};
use super::{Found, Section, describe, rollback};
use crate::live::Live;

pub async fn check_service(live: &Live, service: &RayService, dry_run: &DryRun<'_>) -> Result<Found> {
    if let Some(refusal) = dry_run.service(service).refusal {
        return Ok(vec![(Section::Refused, vec![refusal])]);
    }
    let DryRun {
        now, config, policies, ..
    } = *dry_run;
    let decide = |world: &dyn World| {
        let sources = Sources {
            now,
            config,
            world,
            policies,
            reports: &Default::default(),
        };
        service::decide(&service::observe(service, &Memory::default(), &sources))
            .0
            .kubernetes
    };
    let decision = live.with_world(decide).await?;
    let pending = decision
        .status
        .map(|status| status.pending_service_status.ray_cluster_name);
    let rollout = pending.filter(|name| *name != service.status.pending_service_status.ray_cluster_name);
    let rollout = rollout.map(|name| {
        if name.is_empty() {
            "give up its pending cluster"
        } else {
            "start a new cluster"
        }
    });

    let spec: RayServiceSpec = service.spec.parse("spec").unwrap_or_default();
    let mut different = those([(
        spec.serve_config()
            .ok()
            .flatten()
            .is_some_and(|config| !workers_have_proxies(&config)),
        "its workers have no proxy, so new ones get the plain readiness probe, and no requests",
    )]);
    different.extend(differences::of_cluster(&spec.ray_cluster_config, config));
    let changes = describe(&decision.effects).chain(rollout.map(String::from));
    Ok(vec![
        (Section::Changed, changes.collect()),
        (Section::Different, different),
    ])
}

pub fn stranded(service: &RayService, world: &dyn World) -> Vec<String> {
    let (status, clusters) = (&service.status, world.clusters(&service.metadata));
    let spec: RayServiceSpec = service.spec.parse("spec").unwrap_or_default();
    let is_refused = status
        .conditions
        .0
        .iter()
        .any(|condition| condition.message.contains(HELD_BACK));
    let mut findings = those([
        (
            status.conditions.is_true(UPGRADE_IN_PROGRESS),
            "it is being upgraded, and KubeRay would replace its pending cluster, or roll back; let the upgrade end",
        ),
        (
            is_refused,
            "its spec is being held back, and KubeRay would write it into the running cluster; correct it",
        ),
        (
            clusters
                .iter()
                .any(|cluster| cluster.metadata.flag(keys::NO_WORKER_PROXIES)),
            "its workers have no proxy, so those that KubeRay starts would never be ready",
        ),
    ]);
    // Once a cluster exists, it is reported itself.
    findings.extend(
        clusters
            .is_empty()
            .then(|| rollback::of_spec(&spec.ray_cluster_config))
            .into_iter()
            .flatten(),
    );
    findings
}
