//! Starting an attempt: validation, the pin, and the ids. Nothing is created until those are in status.

use jiff::Timestamp;
use rayprism_api::condition::{self, whole_seconds};
use rayprism_api::guest::{Fault, Guest, JobIdSource, Ray};
use rayprism_api::job::{AttemptRecord, Phase, Reason};
use rayprism_api::json::Json;
use rayprism_api::object::Kind;
use rayprism_api::validate::{self, Violation};

use super::{Pass, Resolution};
use crate::effect::{Effect, seconds_after};
use crate::{BatchScheduler, names};

/// A mode and its first job are often applied together, in no particular order.
const MODE_WAIT_SECONDS: u32 = 60;

impl Pass<'_> {
    /// Only a job that we refused has a record. One that KubeRay refused may have run, so it stays as it is.
    pub(super) fn reconsider(&mut self) {
        if !self.record.uid.is_empty() {
            self.start();
        }
    }

    pub(super) fn start(&mut self) {
        self.try_start();
        // A cluster that was kept for this attempt must not outlast its refusal, or wait out a suspension.
        if matches!(self.status.phase, Phase::ValidationFailed | Phase::Suspended)
            && !self.status.ray_cluster_name.is_empty()
        {
            self.locate();
            if let Some(kept) = self.own_cluster() {
                self.delete(Effect::delete(&Kind::RAY_CLUSTER, &kept.metadata), "RayCluster");
            }
            self.status.ray_cluster_name.clear();
        }
    }

    fn try_start(&mut self) {
        if !self.violations.is_empty() {
            return self.refuse(&self.violations.clone());
        }
        let mode = self.spec.submission_mode.clone();
        let refusal = |message| [Violation::new("spec.submissionMode", message)];
        match self.seen.modes.current(self.seen.job, &mode) {
            Resolution::Ready { guest, seal } => self.start_with(&*guest, seal),
            Resolution::Loading => {}
            Resolution::Disabled(cause) => self.refuse(&refusal(cause)),
            Resolution::Broken(cause) => self.stall(&Fault::Unavailable(cause)),
            Resolution::Unknown { known } => {
                let message = format!("there is no mode {mode}; the modes are {}", known.join(", "));
                if self.decision.is_due(seconds_after(self.created(), MODE_WAIT_SECONDS), self.seen.now) {
                    self.refuse(&refusal(message));
                } else {
                    self.wait_to_start(format!("Waiting, because {message}."));
                }
            }
        }
    }

    fn created(&self) -> Timestamp {
        self.seen.job.metadata.creation_timestamp.as_ref().map_or(self.seen.now, |time| time.0)
    }

    fn start_with(&mut self, guest: &dyn Guest, seal: String) {
        match self.call(guest, |pass| guest.validate(&Json::of(pass.seen.job))) {
            Err(fault) => self.stall(&fault),
            Ok(violations) if !violations.is_empty() => self.refuse(&violations),
            Ok(_) if self.spec.suspend => self.wait_to_start(String::new()),
            Ok(_) => {
                let before = (self.status.clone(), self.record.clone());
                self.begin_attempt(guest);
                self.record.seal = seal;
                if let Some(violation) = self.scheduler_violation(guest) {
                    (self.status, self.record) = before;
                    self.refuse(&[violation]);
                }
            }
        }
    }

    fn refuse(&mut self, violations: &[Violation]) {
        self.record.uid.clone_from(&self.seen.job.metadata.uid);
        self.status.phase = Phase::ValidationFailed;
        self.status.reason = Reason::ValidationFailed.to_string();
        self.status.message = validate::describe(violations);
        if self.status.message != self.seen.job.status.message {
            self.status.conditions.remove(condition::FAILED);
            let in_metadata = violations.iter().all(|violation| violation.field.starts_with("metadata"));
            self.warn(
                if in_metadata { "InvalidRayJobMetadata" } else { "InvalidRayJobSpec" },
                self.status.message.clone(),
            );
        }
    }

    fn wait_to_start(&mut self, message: String) {
        self.status.phase = if self.spec.suspend { Phase::Suspended } else { Phase::New };
        self.status.reason.clear();
        self.status.message = message;
    }

    /// The job has a mode, but no guest that works. Its deadline counts from its creation meanwhile.
    fn stall(&mut self, fault: &Fault) {
        self.wait_to_start(String::new());
        let gives_up = self.report_fault(fault, &self.spec.submission_mode.clone());
        if self.spec.suspend {
            // Time in a queue does not count against the deadline, so this marks the job as having been in one.
            self.status.start_time.get_or_insert(whole_seconds(self.seen.now));
            return;
        }
        let is_first_wait = self.record.number == 0 && self.status.start_time.is_none();
        if let Some(verdict) = self.missed_deadline(self.created()).filter(|_| is_first_wait) {
            self.conclude(verdict.without_retry());
        } else if gives_up {
            self.conclude(self.unsubmitted_after_faults());
        }
    }

    fn begin_attempt(&mut self, guest: &dyn Guest) {
        let job = &self.seen.job.metadata;
        // A record that has not ended was written by a pass that stopped before its status.
        let follows_another = self.record.ended.is_some() || self.record.number == 0;
        let number = self.record.number.saturating_add(follows_another.into());
        let number = number.max(self.status.failed.unsigned_abs().saturating_add(1));
        let generated = |what| format!("{}-{}", job.name, names::suffix(&[&job.uid, &job.resource_version, what]));

        let selected = self.spec.selected_cluster();
        let kept = Some(self.status.ray_cluster_name.as_str()).filter(|name| !name.is_empty());
        let existing = selected.or(kept).map(String::from);
        let job_id = match (guest.descriptor().job_id, self.spec.job_id.as_str()) {
            (JobIdSource::User | JobIdSource::None, _) => String::new(),
            (JobIdSource::Host, "") => generated("job"),
            // Ray still has the earlier attempt under the plain id.
            (JobIdSource::Host, given) if existing.is_some() && number > 1 => format!("{given}-{number}"),
            (JobIdSource::Host, given) => given.to_owned(),
        };
        self.record = AttemptRecord {
            uid: job.uid.clone(),
            number,
            job_id,
            cluster: existing.unwrap_or_else(|| generated("cluster")),
            selected: selected.is_some(),
            mode: self.spec.submission_mode.clone(),
            revision: guest.revision().to_owned(),
            failures: std::mem::take(&mut self.record.failures),
            ..AttemptRecord::default()
        };
        self.holds_finalizer = true;
        self.status.phase = Phase::Initializing;
        self.status.job_id.clone_from(&self.record.job_id);
        self.status.ray_cluster_name.clone_from(&self.record.cluster);
        self.status.start_time = Some(whole_seconds(self.seen.now));
        self.status.reason.clear();
        self.status.message.clear();
        self.report_healthy_guest();
    }

    /// Some schedulers cannot place some jobs, and only the first plan shows which Pods a job has.
    fn scheduler_violation(&mut self, guest: &dyn Guest) -> Option<Violation> {
        let (field, message) = match self.seen.config.batch_scheduler? {
            BatchScheduler::Volcano if self.record.selected => ("spec.clusterSelector", "cannot be used with Volcano"),
            BatchScheduler::SchedulerPlugins => ("", "the batch scheduler scheduler-plugins does not take RayJobs"),
            BatchScheduler::Kai => {
                let snapshot = self.snapshot(guest, Vec::new(), Ray::default(), None);
                guest.reconcile(&snapshot).ok()?.later_pods.first()?;
                ("spec.submissionMode", "runs a Pod after the cluster has started, which KAI cannot gang-schedule")
            }
            _ => return None,
        };
        Some(Violation::new(field, message))
    }
}
