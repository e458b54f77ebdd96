//! Rendering a RayService.

use std::sync::Arc;

use rayprism_api::service::ApplicationStatus;
use rayprism_api::{Kind, RayService};

use super::rendering::{Refused, Rendering};
use super::stand_in::{NOW, StandIn, as_admitted, stored};
use crate::config::Config;
use crate::decision::Effect;
use crate::policy::Policies;
use crate::service::{Memory, ServeReport, ServeReports, ServeState, ServeTask, Sources, decide, observe};

/// This takes a service from its finalizer to its route, with two reconciles to spare.
const RECONCILES: usize = 10;

/// Renders the objects that a service has once its first cluster serves.
pub fn service(service: &RayService, config: &Config, policies: &dyn Policies) -> Result<Rendering, Refused> {
    let mut service = service.clone();
    service.metadata = stored(&service.metadata);
    service.spec = as_admitted(&service.spec);

    let mut stand_in = StandIn::new(config, policies);
    let mut memory = Memory::default();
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
                // The stand-in would take any patch for one of the service itself.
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

/// Answers as a Serve that has accepted its config, and runs it.
fn healthy_report(task: ServeTask) -> ServeReport {
    let running = ApplicationStatus {
        status: "RUNNING".to_owned(),
        ..Default::default()
    };
    let state = ServeState {
        applications: [(String::new(), running)].into(),
        deployed: None,
    };
    ServeReport {
        serve: Some(Ok(state)),
        accepted: task.config,
        refused: None,
        is_proxy_healthy: Some(true),
    }
}
