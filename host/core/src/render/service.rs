//! Rendering a RayService.

use std::sync::Arc;

use rayprism_api::service::ApplicationStatus;
use rayprism_api::{Kind, RayService};
use serde_json::Value;

use super::rendering::{Refused, Rendering};
use super::stand_in::{NOW, StandIn, as_admitted, stored};
use crate::config::Config;
use crate::decision::Effect;
use crate::lookups::LookUp;
use crate::policy::Policies;
use crate::service::{Memory, ServeReport, ServeReports, ServeState, ServeTask, Sources, decide, observe};

/// This takes a service from its finalizer to its route, with two reconciles to spare.
const RECONCILES: usize = 11;

/// Renders the objects that a service has once its first cluster serves.
pub fn service(
    service: &RayService,
    config: &Config,
    policies: &dyn Policies,
    look_up: LookUp,
) -> Result<Rendering, Refused> {
    let mut service = service.clone();
    service.metadata = stored(&service.metadata);
    service.spec = as_admitted(&service.spec);

    let mut stand_in = StandIn::new(config, policies, look_up);
    let mut memory = Memory::for_preview();
    let mut reports = ServeReports::new();
    for _ in 0..RECONCILES {
        stand_in.service = Some(Arc::new(service.clone()));
        let sources = Sources {
            now: NOW,
            config,
            world: &stand_in,
            policies,
            reports: &reports,
        };
        let (decision, next_memory) = decide(&observe(&service, &memory, &sources));
        memory = next_memory;

        reports.clear();
        for (head, task) in decision.tasks {
            reports.insert(head, healthy_report(task));
        }
        for effect in decision.kubernetes.effects {
            match effect {
                Effect::Event(event) if event.reason.starts_with("InvalidRayService") => {
                    return Err(Refused(event.message));
                }
                Effect::Patch(draft) if draft.target.kind == Kind::RAY_CLUSTER => annotate(&mut stand_in, &draft.body),
                // The stand-in would take any other patch for one of the service itself.
                Effect::Patch(draft) if draft.target.kind != Kind::RAY_SERVICE => {}
                effect => stand_in.perform(effect, &mut service.metadata)?,
            }
        }
        if let Some(status) = decision.kubernetes.status {
            service.status = status;
        }
    }
    Ok(stand_in.finish(memory.mutations(), memory.policy_failures()))
}

/// Gives the stand-in's cluster the annotations of a patch, and removes those that are null there.
fn annotate(stand_in: &mut StandIn, patch: &Value) {
    let Some(cluster) = &mut stand_in.cluster else { return };
    let changes = patch["metadata"]["annotations"].as_object().into_iter().flatten();
    Arc::make_mut(cluster).metadata.annotations.edit(|annotations| {
        for (key, value) in changes {
            match value.as_str() {
                Some(text) => annotations.insert(key.clone(), text.to_owned()),
                None => annotations.remove(key),
            };
        }
    });
}

/// Answers as a Serve that has accepted its config, and runs it.
fn healthy_report(task: ServeTask) -> ServeReport {
    let running = ApplicationStatus {
        status: "RUNNING".to_owned(),
        ..Default::default()
    };
    let state = ServeState {
        applications: [(String::new(), running)].into(),
        ..ServeState::default()
    };
    ServeReport {
        serve: Some(Ok(state)),
        accepted: task.config,
        is_proxy_healthy: Some(true),
        probed: task.probe.map(|probe| (probe, Ok(()))),
        ..ServeReport::default()
    }
}
