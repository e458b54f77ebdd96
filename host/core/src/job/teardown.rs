//! Taking an attempt down, for a retry, a suspension or the job's deletion.

use jiff::Timestamp;
use rayprism_api::condition::{self, whole_seconds};
use rayprism_api::guest::{Ending, EndingCause, JobView};
use rayprism_api::job::{Phase, RayJobStatus};
use rayprism_api::object::Kind;

use super::{Answer, Pass, RayView};
use crate::effect::{Effect, after, seconds_after};

/// How long a deletion, or the next attempt on the same cluster, waits for Ray to stop the job.
const STOP_WAIT_SECONDS: u32 = 15;
/// How long a teardown waits for a guest that may want to hold it. A Python guest compiles in a third of that.
const LOAD_WAIT_SECONDS: u32 = 60;

impl Pass<'_> {
    /// Once begun this finishes, whatever the spec says by then.
    pub(super) fn tear_down(&mut self) {
        self.adopt();
        self.locate();
        let since = *self.record.ended.get_or_insert(whole_seconds(self.seen.now).0);
        let suspending = self.status.phase == Phase::Suspending;
        if self.is_held_by_guest(if suspending { EndingCause::Suspend } else { EndingCause::Retry }, since) {
            return;
        }
        let guest = self.guest().ok().flatten();
        let objects = self.live_objects(guest.as_deref());
        objects.iter().for_each(|object| self.delete_object(object));

        let own = self.own_cluster();
        let reuses = self.record.keep_cluster && !suspending && !self.spec.suspend && self.violations.is_empty();
        let keeps = reuses && own.as_ref().is_some_and(|cluster| !cluster.metadata.is_deleting());
        let is_clear = match own.filter(|_| !keeps) {
            Some(cluster) if cluster.metadata.is_deleting() => false,
            Some(cluster) => {
                self.delete(Effect::delete(&Kind::RAY_CLUSTER, &cluster.metadata), "RayCluster");
                false
            }
            None if self.cluster.is_some() => self.await_stop(objects.is_empty(), |_| false),
            None => true,
        };
        if is_clear && objects.is_empty() {
            self.confirm_attempt_is_gone();
            self.reset(keeps);
        }
    }

    fn confirm_attempt_is_gone(&mut self) {
        let job = &self.seen.job.metadata;
        if self.cluster.is_none() && !self.status.ray_cluster_name.is_empty() {
            self.decision
                .push(Effect::ConfirmAbsent(Kind::RAY_CLUSTER.named(&job.namespace, &self.status.ray_cluster_name)));
        }
        self.decision.effects.extend(self.memory.planned.drain(..).map(Effect::ConfirmAbsent));
    }

    fn reset(&mut self, keep_cluster: bool) {
        self.shrink_pod_group();
        let old = std::mem::take(&mut self.status);
        let suspended = old.phase == Phase::Suspending;
        self.status = RayJobStatus {
            phase: if suspended { Phase::Suspended } else { Phase::New },
            ray_cluster_name: if keep_cluster { old.ray_cluster_name } else { String::new() },
            start_time: old.start_time,
            failed: old.failed,
            succeeded: old.succeeded,
            conditions: old.conditions,
            ..RayJobStatus::default()
        };
        (self.cluster, self.head) = (None, None);
        (self.task, self.memory.stopping_since) = (None, None);
        if !suspended {
            self.start();
        }
    }

    /// The job is being deleted. Its children go with it, but a selected cluster would run it on.
    pub(super) fn let_go(&mut self) {
        let Some(deleted) = self.seen.job.metadata.deletion_timestamp.as_ref().filter(|_| self.holds_finalizer) else {
            return;
        };
        self.locate();
        let is_active = self.status.phase.is_active();
        if is_active && self.is_recorded() && self.is_held_by_guest(EndingCause::Deletion, deleted.0) {
            return;
        }
        let delivered = |view: &RayView| view.stop_sent || matches!(view.answer, Answer::Silent(_));
        // A submitter that is still starting would submit after Ray has said that it has no such job.
        let mut submitters = if is_active && self.is_selected() { self.live_objects(None) } else { Vec::new() };
        submitters.retain(|object| object.kind == Kind::JOB);
        submitters.iter().for_each(|submitter| self.delete_object(submitter));
        if self.await_stop(submitters.is_empty(), delivered) {
            (self.holds_finalizer, self.task) = (false, None);
        }
    }

    /// Asks Ray to stop the job, unless Ray has said that it ended, or there is nobody to ask.
    pub(super) fn stop_ray_job(&mut self, submitters_are_gone: bool) {
        // Not `jobStatus`, which a guest can set while the driver runs on.
        let has_ended =
            self.status.ray_job_info.end_time.is_some() || self.last_view().and_then(RayView::result).is_some();
        if !has_ended && !self.status.job_id.is_empty() {
            self.ask_ray(&submitters_are_gone, true);
        }
    }

    /// Whether the job has stopped, or `is_enough` says so, or the wait is over.
    fn await_stop(&mut self, submitters_are_gone: bool, is_enough: impl Fn(&RayView) -> bool) -> bool {
        self.stop_ray_job(submitters_are_gone);
        // From when this process first asked, or one that was down for a while would never ask at all.
        let since = *self.memory.stopping_since.get_or_insert(self.seen.now);
        let is_done = |view| is_enough(view) || matches!(view.answer, Answer::Given { job: None, .. });
        self.task.is_none()
            || (submitters_are_gone && self.fresh_view().is_some_and(is_done))
            || self.decision.is_due(seconds_after(since, STOP_WAIT_SECONDS), self.seen.now)
    }

    /// Gives the guest its grace period, if its mode has one. Returns whether it asks to keep the cluster.
    pub(super) fn is_held_by_guest(&mut self, cause: EndingCause, since: Timestamp) -> bool {
        let guest = match self.guest() {
            Ok(Some(guest)) => guest,
            Ok(None) => {
                let waiting = *self.memory.loading_since.get_or_insert(self.seen.now);
                return !self.decision.is_due(seconds_after(waiting, LOAD_WAIT_SECONDS), self.seen.now);
            }
            Err(_) => return false,
        };
        let is_gone = self.cluster.as_ref().is_none_or(|cluster| cluster.metadata.is_deleting());
        // `since` is cut to the second, and can be edited into the future.
        let is_over = since > self.seen.now || self.decision.is_due(after(since, guest.grace_period()), self.seen.now);
        if is_gone || is_over {
            return false;
        }
        let objects = self.observe_objects(Some(&*guest));
        let last_seen = self.status.job_status.map(|status| self.known_result().unwrap_or(status.into()));
        let ray = self.describe_ray(last_seen.map_or(JobView::NotAsked, JobView::Found));
        let plan = self.call(&*guest, |pass| {
            let snapshot = pass.snapshot(&*guest, objects, ray, Some(Ending { cause, since }));
            guest.reconcile(&snapshot).and_then(|plan| pass.check_ownership(plan))
        });
        match plan {
            // Once it has let go, its objects are being deleted, and must not come back.
            Ok(plan) if plan.hold_teardown || self.status.phase.is_final() => {
                self.apply_objects(&plan);
                plan.hold_teardown
            }
            Ok(_) => false,
            Err(fault) => {
                let message = format!("Mode {}: {fault}", self.record.mode);
                self.status.conditions.set(condition::MODE_HEALTHY, false, fault.reason(), &message, self.seen.now);
                self.warn(fault.reason(), message);
                false
            }
        }
    }
}
