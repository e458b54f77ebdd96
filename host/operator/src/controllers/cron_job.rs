//! Reconciling RayCronJobs.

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

    /// Not its own kind, whose CRD may be absent, and which is watched only under its feature gate.
    fn required_kinds(&self) -> Vec<Kind> {
        vec![Kind::RAY_JOB]
    }

    fn route(&self, change: &Change, wakeups: &Wakeups) {
        match change.item() {
            Some(Item::CronJob(cron_job)) => wakeups.wake_one(&Self::KIND, &cron_job.metadata),
            Some(Item::Job(job)) if concerns_schedule(change) => {
                if let Some(owner) = job.metadata.controller().filter(|owner| owner.kind == Self::KIND.kind) {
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
        let (this, Item::CronJob(cron_job)) = (self.clone(), writer.resource.clone()) else {
            return Ok(Next::Never);
        };
        let earlier = pacing.clone();
        let decided = writer.decide(false, move |world, now| {
            cron::decide(&cron::observe(
                &cron_job,
                &earlier,
                &Sources {
                    now,
                    config: &this.config,
                    world,
                },
            ))
        });
        let Some((decision, later)) = decided.await? else {
            return Ok(Next::Now);
        };
        *pacing = later;
        writer.carry_out(&decision, pacing).await
    }
}

/// Whether a job has come, gone, changed its phase or become deletable. A new one counts because the answer to its
/// creation may have been lost.
fn concerns_schedule(change: &Change) -> bool {
    let (Some(Item::Job(old)), Some(Item::Job(new))) = (&change.old, &change.new) else {
        return true;
    };
    old.status.phase != new.status.phase || old.metadata.flag(DELETABLE) != new.metadata.flag(DELETABLE)
}
