//! Reconciles RayCronJobs.

use std::sync::Arc;

use rayprism_api::cron::DELETABLE;
use rayprism_api::{Kind, ObjectRef};
use rayprism_core::cron::{self, Sources};
use rayprism_core::{Config, Pacing};
use tokio::sync::Notify;
use tracing::Span;

use crate::engine::{Controller, Next, Wakeups, Writer};
use crate::kube::Result;
use crate::kube::cache::{Change, Item};

pub(crate) struct CronJobController {
    pub config: Config,
}

impl Controller for CronJobController {
    const KIND: Kind = Kind::RAY_CRON_JOB;
    type State = Pacing;

    /// The cron jobs' own kind is left out, since its CRD may be absent, and it is watched only under its feature gate.
    fn required_kinds(&self) -> Vec<Kind> {
        vec![Kind::RAY_JOB]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::CronJob(cron_job)) => wakeups.wake_one(&Self::KIND, &cron_job.metadata),
            Some(Item::Job(job)) if concerns_schedule(change) => {
                if let Some(owner) = job.metadata.controller()
                    && owner.kind == Self::KIND.kind
                {
                    wakeups.wake(Self::KIND.named(&job.metadata.namespace, &owner.name));
                }
            }
            _ => {}
        }
    }

    fn new_state(&self, _wake: Arc<Notify>) -> Pacing {
        Pacing::default()
    }

    fn span(&self, target: &ObjectRef) -> Span {
        tracing::info_span!("cron_job", namespace = target.namespace, cron_job = target.name)
    }

    async fn reconcile(self: &Arc<Self>, pacing: &mut Pacing, mut writer: Writer<'_>) -> Result<Next> {
        let Item::CronJob(cron_job) = writer.resource.clone() else {
            return Ok(Next::Never);
        };
        // The kind is watched even without the gate once a guest may create it.
        if !self.config.gates.cron_jobs {
            return Ok(Next::OnChange(None));
        }
        let controller = self.clone();
        let last_pacing = pacing.clone();
        let calls_guest = false;
        let deciding = writer.decide(calls_guest, move |world, now| {
            let sources = Sources {
                now,
                config: &controller.config,
                world,
            };
            cron::decide(&cron::observe(&cron_job, &last_pacing, &sources))
        });
        let Some((decision, next_pacing)) = deciding.await? else {
            // The decision needed a kind that was not yet watched, and that is watched now.
            return Ok(Next::Now);
        };
        *pacing = next_pacing;
        writer.carry_out(&decision, pacing).await
    }
}

/// Says whether a job has come, gone, changed its phase or become deletable. A new one counts because the answer to
/// its creation may have been lost.
fn concerns_schedule(change: &Change) -> bool {
    let (Some(Item::Job(old)), Some(Item::Job(new))) = (&change.old, &change.new) else {
        return true;
    };
    old.status.phase != new.status.phase || old.metadata.flag(DELETABLE) != new.metadata.flag(DELETABLE)
}
