//! After Complete or Failed: stopping what still runs, and deleting what the job asks to have deleted.

use jiff::Timestamp;

use rayprism_api::guest::EndingCause;
use rayprism_api::job::{DeletionPolicy, JobStatus, Phase, Reason};
use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};

use super::{Answer, Pass};
use crate::effect::{Effect, after, seconds_after};
use crate::world::batch_job_has_ended;

/// Time for a submitter to print the end of the log.
const SUBMITTER_GRACE_SECONDS: u32 = 30;
/// That, and the time that a suspended Job's Pod takes to stop.
const LATE_SUBMISSION_SECONDS: u32 = 90;

impl Pass<'_> {
    pub(super) fn clean_up(&mut self) {
        self.locate();
        let created = self.seen.job.metadata.creation_timestamp.as_ref();
        let ended = self.status.end_time.as_ref().or(created).map_or(self.seen.now, |time| time.0);
        // A job that ended under KubeRay has no record, and gets only the clean-up that it asked for.
        if self.is_recorded() {
            self.stop_stray_job(ended);
            let timed_out =
                [Reason::DeadlineExceeded, Reason::PreRunningDeadlineExceeded].map(|reason| reason.to_string());
            let cause =
                if timed_out.contains(&self.status.reason) { EndingCause::Deadline } else { EndingCause::Finished };
            if self.is_held_by_guest(cause, ended) {
                return;
            }
            self.suspend_running_jobs(ended);
        }
        self.shrink_pod_group();
        let stages = self.deletion_stages();
        let due = stages.into_iter().filter(|(_, ttl)| self.decision.is_due(seconds_after(ended, *ttl), self.seen.now));
        if let Some(strongest) = due.map(|(policy, _)| policy).max() {
            self.carry_out(strongest);
        }
    }

    /// The RayJob may have failed while Ray runs the job, or before a submitter got to submit it.
    fn stop_stray_job(&mut self, ended: Timestamp) {
        if self.status.phase != Phase::Failed
            || self.cluster.as_ref().is_none_or(|cluster| cluster.metadata.is_deleting())
        {
            return;
        }
        self.stop_ray_job(false);
        let is_absent = self.last_view().is_some_and(|view| matches!(view.answer, Answer::Given { job: None, .. }));
        if is_absent && !self.may_still_submit(ended) {
            self.task = None;
        }
    }

    fn may_still_submit(&mut self, ended: Timestamp) -> bool {
        let submits_from_head =
            self.cluster.as_ref().is_some_and(|cluster| cluster.metadata.flag(keys::HEAD_RUNS_ONCE));
        let sidecar_runs = self.head.as_ref().is_some_and(|head| {
            let status = |name: &str| head.status.container_statuses.iter().find(|it| it.name == name);
            let mut others = head.spec.containers.iter().skip(1);
            others.any(|container| status(&container.name).is_none_or(|it| it.state.terminated.is_none()))
        });
        let submitter_is_spent = self.status.reason == Reason::SubmissionFailed.to_string();
        (submits_from_head && sidecar_runs)
            || !(submitter_is_spent
                || self.decision.is_due(seconds_after(ended, LATE_SUBMISSION_SECONDS), self.seen.now))
    }

    /// Suspending removes a Job's running Pods, and keeps the Job as evidence.
    fn suspend_running_jobs(&mut self, ended: Timestamp) {
        let grace = self.guest().ok().flatten().map(|guest| guest.grace_period()).unwrap_or_default();
        for job in self.live_objects(None).iter().filter(|object| object.kind == Kind::JOB) {
            // A busy Job controller can take minutes to report what the Pods already show.
            let pods = self.seen.world.pods(&job.metadata);
            let has_succeeded = !pods.is_empty() && pods.iter().all(|pod| pod.status.phase == "Succeeded");
            let runs = !batch_job_has_ended(job)
                && !has_succeeded
                && !job.metadata.is_deleting()
                && job.field::<Value>("spec")["suspend"] != true;
            if runs && self.decision.is_due(seconds_after(after(ended, grace), SUBMITTER_GRACE_SECONDS), self.seen.now)
            {
                self.update(
                    Effect::patch(&Kind::JOB, &job.metadata, json!({"spec": {"suspend": true}})),
                    "RayJobSubmitter",
                );
            }
        }
    }

    /// Each policy that applies to this result, with its delay in seconds.
    fn deletion_stages(&self) -> Vec<(DeletionPolicy, i32)> {
        let (spec, status) = (&self.spec, &self.status);
        let ttl = spec.ttl_seconds_after_finished;
        let Some(strategy) = spec.deletion_strategy.as_ref().filter(|_| self.seen.config.gates.deletion_policy) else {
            let whole_job = self.seen.config.delete_job_after_finish && !self.is_selected();
            let policy = if whole_job { DeletionPolicy::DeleteSelf } else { DeletionPolicy::DeleteCluster };
            return Vec::from_iter(spec.shutdown_after_job_finishes.then_some((policy, ttl)));
        };
        let choice = match status.job_status {
            Some(JobStatus::Succeeded) => strategy.on_success.as_ref(),
            Some(JobStatus::Failed) => strategy.on_failure.as_ref(),
            _ => None,
        };
        let rules = strategy.deletion_rules.iter().filter(|rule| {
            rule.condition.job_status.is_some_and(|wanted| status.job_status == Some(wanted))
                || rule.condition.job_deployment_status == Some(status.phase)
        });
        let chosen = choice.and_then(|choice| choice.policy).map(|policy| (policy, ttl));
        rules.map(|rule| (rule.policy, rule.condition.ttl_seconds)).chain(chosen).collect()
    }

    fn carry_out(&mut self, policy: DeletionPolicy) {
        match (policy, self.own_cluster().filter(|cluster| !cluster.metadata.is_deleting())) {
            (DeletionPolicy::DeleteSelf, _) => {
                self.delete(Effect::delete(&Kind::RAY_JOB, &self.seen.job.metadata), "RayJob")
            }
            (DeletionPolicy::DeleteCluster, Some(cluster)) => {
                self.delete(Effect::delete(&Kind::RAY_CLUSTER, &cluster.metadata), "RayCluster");
            }
            (DeletionPolicy::DeleteWorkers, Some(cluster)) => {
                let mut groups = cluster.spec.value()["workerGroupSpecs"].as_array().cloned().unwrap_or_default();
                if groups.iter().any(|group| group["suspend"] != true) {
                    groups.iter_mut().for_each(|group| group["suspend"] = json!(true));
                    let patch = json!({"spec": {"workerGroupSpecs": groups}});
                    self.update(Effect::patch(&Kind::RAY_CLUSTER, &cluster.metadata, patch), "RayCluster");
                }
            }
            _ => {}
        }
    }
}
