//! A service under its supervisors. They see the Pods and the activity of its active cluster.

use rayprism_api::Json;
use rayprism_api::condition::READY;
use rayprism_api::supervision::Supervised;

use super::observe::Observed;
use super::outcome::Outcome;
use super::policies;
use super::state::State;
use crate::policy::{Reach, Workload};
use crate::supervision::Standing;

/// Shows the service to its supervisors, and puts their outputs into its status.
pub(super) fn supervise(seen: &Observed, out: &mut Outcome) {
    if seen.state == State::Foreign {
        return;
    }
    let service = seen.service;
    let active = seen.active.as_ref();
    let standing = Standing {
        now: seen.now,
        config: seen.config,
        world: seen.world,
        gate: &seen.gate,
        kind: Supervised::RayService,
        metadata: &service.metadata,
        spec: &service.spec,
        is_ready: service.status.conditions.is_true(READY),
        is_suspended: seen.spec.suspend,
        is_accepted: !out.is_spec_held(),
        cluster_name: active.map(|member| member.name()).unwrap_or_default(),
        status: &|| Json::of(&service.status),
        cluster_spec: &|| Json::of(&seen.spec.ray_cluster_config),
        workload: &|| Workload {
            reach: Reach::NOTHING,
            ..policies::workload(seen, service.spec.value())
        },
    };
    out.status.outputs = standing.supervise(&mut out.memory.supervision, &mut out.actions);
}
