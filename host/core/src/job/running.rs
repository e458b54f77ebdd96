//! An attempt under way: the host's rules first, then the guest's plan.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::condition::{MODE_HEALTHY, whole_seconds};
use rayprism_api::guest::{self, Fault, Guest, JobIdSource, JobView, ObservedObject, Plan, Ray, SubmitOutcome};
use rayprism_api::job::{Phase, Reason};
use rayprism_api::object::Kind;
use rayprism_api::validate;

use super::verdict::Verdict;
use super::{Answer, OngoingFault, Pass};
use crate::Backoff;
use crate::effect::{Effect, after};

/// How long a guest may keep failing before the host ends the attempt without it.
const FAULT_PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// The soonest that a guest is called again at its own request.
const SHORTEST_SLEEP: SignedDuration = SignedDuration::from_millis(250);

impl Pass<'_> {
    pub(super) fn run(&mut self) {
        self.adopt();
        self.holds_finalizer = true;
        // Left by a pass that stopped before its status.
        (self.record.ended, self.record.keep_cluster) = (None, false);
        if !self.violations.is_empty() {
            self.warn(
                "InvalidRayJobSpec",
                format!("The attempt goes on, but: {}", validate::describe(&self.violations)),
            );
        }
        let guest = self.guest();
        let ready_guest = guest.as_ref().ok().and_then(Option::as_deref);
        self.take_user_job_id(ready_guest);
        self.locate();
        self.mirror_cluster();
        let objects = self.observe_objects(ready_guest);

        let started = self.status.start_time.get_or_insert_with(|| whole_seconds(self.seen.now)).0;
        let deadline = self.missed_deadline(started);
        let suspends = self.spec.suspend && !self.violations.iter().any(|violation| violation.field == "spec.suspend");
        let Some(job) = self.follow_ray(&(self.outcomes(&objects), deadline.is_some() || suspends)) else {
            // The answer wakes the job, and whatever has changed can be saved together with it.
            self.status = self.seen.job.status.clone();
            self.record = self.stored_record.clone();
            return;
        };
        self.mirror_ray(&job);
        if job.record().is_some() || self.status.phase == Phase::Running {
            self.pin_session();
        }
        self.status.message = job.record().map(|record| record.message.clone()).unwrap_or_default();

        if let Some(result) = job.result().filter(|_| deadline.is_some() || suspends) {
            self.conclude(Verdict::of_result(result));
        } else if suspends {
            self.end_attempt(Phase::Suspending);
        } else if let Some(verdict) = deadline.or_else(|| self.silence_verdict()) {
            self.conclude(verdict);
        } else {
            let ray = self.describe_ray(job);
            let outcome = guest.and_then(|guest| guest.map_or(Ok(()), |guest| self.consult(&*guest, objects, &ray)));
            if let Err(fault) = outcome {
                self.go_without_guest(&fault, &ray);
            }
        }
    }

    /// The user may correct the id until the attempt runs.
    fn take_user_job_id(&mut self, guest: Option<&dyn Guest>) {
        let is_users = guest.is_some_and(|guest| guest.descriptor().job_id == JobIdSource::User);
        if is_users && self.status.phase != Phase::Running && validate::job_id(&self.spec.job_id).is_ok() {
            self.status.job_id.clone_from(&self.spec.job_id);
        }
    }

    fn mirror_cluster(&mut self) {
        match &self.cluster {
            Some(cluster) => self.status.ray_cluster_status = cluster.status.clone(),
            None if self.status.ray_cluster_status != Default::default() || self.status.phase == Phase::Running => {
                let missing = Kind::RAY_CLUSTER.named(&self.seen.job.metadata.namespace, &self.status.ray_cluster_name);
                self.decision.push(Effect::ConfirmAbsent(missing));
            }
            None => {}
        }
    }

    pub(super) fn missed_deadline(&mut self, started: Timestamp) -> Option<Verdict> {
        let pre_running = self.spec.pre_running_deadline_seconds.filter(|_| self.status.phase != Phase::Running);
        let mut passed = |seconds: Option<i32>| {
            let seconds = seconds.filter(|seconds| *seconds > 0)?;
            self.decision
                .is_due(after(started, SignedDuration::from_secs(seconds.into())), self.seen.now)
                .then_some(seconds)
        };
        if let Some(seconds) = passed(self.spec.active_deadline_seconds) {
            let message = format!("The job did not finish within activeDeadlineSeconds ({seconds}).");
            return Some(Verdict::failure(Reason::DeadlineExceeded, message).without_retry());
        }
        let seconds = passed(pre_running)?;
        let waited_for = &self.seen.job.status.message;
        let message = format!("The job did not start within preRunningDeadlineSeconds ({seconds}). {waited_for}");
        Some(Verdict::failure(Reason::PreRunningDeadlineExceeded, message.trim_end()))
    }

    fn silence_verdict(&mut self) -> Option<Verdict> {
        let since = self.status.job_status_check_failure_start_time.as_ref()?.0;
        let cause = match self.fresh_view().map(|view| &view.answer) {
            Some(Answer::Silent(cause)) => cause,
            _ => "there is no running head",
        };
        self.status.message = format!("Ray does not answer: {cause}");
        let timeout = self.seen.config.status_check_timeout;
        self.decision.is_due(after(since, timeout), self.seen.now).then(|| {
            let message = format!("Ray has not answered for {} s: {cause}", timeout.as_secs());
            Verdict::failure(Reason::JobStatusCheckTimeoutExceeded, message).without_retry()
        })
    }

    /// Calls the guest, unless it failed too recently.
    pub(super) fn call<T>(
        &mut self,
        guest: &dyn Guest,
        call: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let now = self.seen.now;
        let earlier = self.memory.fault.take().filter(|earlier| earlier.revision == guest.revision());
        if let Some(earlier) = earlier.as_ref().filter(|earlier| !self.decision.is_due(earlier.backoff.retry_at, now)) {
            return Err(self.memory.fault.insert(earlier.clone()).fault.clone());
        }
        call(self).inspect_err(|fault| {
            let (since, mut backoff) =
                earlier.map_or((now, Backoff::default()), |earlier| (earlier.since, earlier.backoff));
            backoff.fail(now);
            self.decision.wake_by(backoff.retry_at);
            self.memory.fault =
                Some(OngoingFault { fault: fault.clone(), revision: guest.revision().to_owned(), since, backoff });
        })
    }

    fn consult(&mut self, guest: &dyn Guest, objects: Vec<ObservedObject>, ray: &Ray) -> Result<(), Fault> {
        let plan = self.call(guest, |pass| {
            let snapshot = pass.snapshot(guest, objects, ray.clone(), None);
            guest.reconcile(&snapshot).and_then(|plan| pass.check_ownership(plan))
        })?;
        self.report_healthy_guest();
        let mut obstacle = self.apply_objects(&plan);
        if !plan.status.phase.is_final() {
            obstacle = obstacle.or(self.ensure_cluster(guest, &plan));
            self.submit(&plan, ray);
            self.advance(plan.status.phase);
            obstacle = obstacle.or(self.ensure_service()).or_else(|| self.waiting_cause(ray));
        }
        // Ray's last message is kept nowhere but in status.
        let obstacle = obstacle.filter(|_| !plan.status.phase.is_final() && ray.job.result().is_none());
        if let Some(message) = plan.status.message.clone().or(obstacle) {
            self.status.message = message;
        }
        // A final one would be taken for Ray's own result on the next pass.
        let own_status = plan.status.job_status.filter(|status| !status.is_final());
        if guest.descriptor().job_id == JobIdSource::None || self.status.job_status.is_some() {
            self.status.job_status = own_status.or(self.status.job_status);
        }
        if plan.status.phase.is_final() {
            self.conclude(Verdict::of_plan(&plan.status, &self.status));
        } else if let Some(verdict) = self.outstayed_verdict(&ray.job) {
            self.conclude(verdict);
        }
        Ok(())
    }

    fn submit(&mut self, plan: &Plan, ray: &Ray) {
        // Posts that keep failing count as silence, and must go on, or that would end and the timeout with it.
        let may_post = matches!(
            (&ray.job, &ray.submit),
            (JobView::NotFound, SubmitOutcome::None)
                | (JobView::NotFound | JobView::Unreachable(_), SubmitOutcome::Pending)
        );
        if let Some(request) = plan.submit.clone().filter(|_| may_post && self.request.is_some()) {
            self.pin_session();
            self.task.iter_mut().for_each(|task| task.submit = Some((request.clone(), self.record.session.clone())));
        }
    }

    /// An attempt that has run does not go back to waiting.
    fn advance(&mut self, planned: guest::Phase) {
        self.status.phase = match (self.status.phase, planned) {
            (Phase::Running, _) | (_, guest::Phase::Running) => Phase::Running,
            (_, guest::Phase::Waiting) => Phase::Waiting,
            _ => Phase::Initializing,
        };
    }

    /// What keeps the job from reaching Ray, as far as the host can see.
    fn waiting_cause(&self, ray: &Ray) -> Option<String> {
        if !matches!(ray.job, JobView::NotAsked | JobView::NotFound) && self.status.phase == Phase::Running {
            return None;
        }
        let unusable = self.request.is_none().then(|| validate::describe(&self.violations));
        let of_cluster =
            self.cluster.as_ref().map(|cluster| cluster.status.reason.clone()).filter(|cause| !cause.is_empty());
        unusable.or(of_cluster).or_else(|| self.pod_obstacle())
    }

    /// A guest may wait for its submitter after Ray's job has ended, but not for ever.
    fn outstayed_verdict(&mut self, job: &JobView) -> Option<Verdict> {
        let result = job.result()?;
        let (ended, grace) = (self.status.ray_job_info.end_time.as_ref()?.0, self.seen.config.transition_grace);
        self.decision.is_due(after(ended, grace), self.seen.now).then(|| Verdict {
            reason: Some(Reason::JobDeploymentStatusTransitionGracePeriodExceeded),
            message: format!(
                "Ray's job ended {} s ago as {}, and its submitter has not.",
                grace.as_secs(),
                result.status
            ),
            ..Verdict::of_result(result)
        })
    }

    pub(super) fn honour_wake_request(&mut self, plan: &Plan) {
        plan.wake_at.into_iter().for_each(|time| self.decision.wake_by(time.max(after(self.seen.now, SHORTEST_SLEEP))));
    }

    pub(super) fn report_healthy_guest(&mut self) {
        self.memory.fault = None;
        self.status.conditions.set(MODE_HEALTHY, true, "PlanAccepted", "", self.seen.now);
    }

    /// Returns whether the faults have gone on for too long.
    pub(super) fn report_fault(&mut self, fault: &Fault, mode: &str) -> bool {
        let now = self.seen.now;
        self.status.message = format!("Mode {mode}: {fault}");
        self.status.conditions.set(MODE_HEALTHY, false, fault.reason(), &self.status.message, now);
        self.warn(fault.reason(), self.status.message.clone());
        let ongoing =
            || OngoingFault { fault: fault.clone(), revision: String::new(), since: now, backoff: Backoff::default() };
        // The condition outlasts a restart, and the memory a CRD that prunes conditions.
        let stored = self.status.conditions.get(MODE_HEALTHY).map_or(now, |condition| condition.last_transition_time.0);
        let since = self.memory.fault.get_or_insert_with(ongoing).since.min(stored);
        self.decision.is_due(after(since, FAULT_PATIENCE), now)
    }

    /// A fault never ends a job that Ray is running.
    fn go_without_guest(&mut self, fault: &Fault, ray: &Ray) {
        if !self.report_fault(fault, &self.record.mode.clone()) {
            return;
        }
        match &ray.job {
            JobView::Found(record) if record.status.is_final() => self.conclude(Verdict::of_result(record)),
            JobView::Lost => self.conclude(Verdict::lost()),
            _ if self.status.job_status.is_none() => self.conclude(self.unsubmitted_after_faults()),
            _ => {}
        }
    }

    pub(super) fn unsubmitted_after_faults(&self) -> Verdict {
        let message = format!("Nothing was submitted in {} minutes. {}", FAULT_PATIENCE.as_mins(), self.status.message);
        Verdict::failure(Reason::SubmissionFailed, message).without_retry()
    }
}
