//! SweepMode: runs the entrypoint once for each trial, as child RayJobs on the job's cluster.
//!
//! The annotation `sweep.example/trials` is a JSON array with each trial's arguments, and `sweep.example/parallel` says
//! how many trials may run at once.

use std::num::NonZeroUsize;

use rayprism_sdk::{Completion, Descriptor, Document, JobIdSource, JobStatus, Mode, Object, Phase, Plan};
use rayprism_sdk::{PlanExtensions, Reason, Result, Retry, Snapshot, Status, Violation};
use rayprism_sdk::{export_mode, follow, serde_json, settings};

const TRIALS: &str = "sweep.example/trials";
const PARALLEL: &str = "sweep.example/parallel";
const DEFAULT_PARALLEL: usize = 4;
/// Each snapshot has every child, so their number is bounded.
const MAX_TRIALS: usize = 100;
/// A plan may hold only so many objects.
const MAX_PARALLEL: usize = 16;
/// The key under which the attempt remembers its results, so that a child may be deleted once it has ended.
const RESULTS: &str = "results";

/// What a job's annotations ask for.
struct Sweep {
    /// Each trial's arguments. Like the entrypoint that they follow, they are shell text.
    trials: Vec<String>,
    parallel: usize,
}

impl Sweep {
    fn of(job: &Document) -> Result<Self, Violation> {
        let invalid = |key: &str, message: String| Violation::new(format!("metadata.annotations.{key}"), message);
        let listed = job.annotation(TRIALS).unwrap_or_default();
        let trials: Vec<String> = serde_json::from_str(&listed).unwrap_or_default();
        if !(1..=MAX_TRIALS).contains(&trials.len()) {
            let message = format!("must be a JSON array of 1 to {MAX_TRIALS} strings, each with a trial's arguments");
            return Err(invalid(TRIALS, message));
        }
        let parallel = match job.annotation(PARALLEL).map(|text| text.parse::<NonZeroUsize>()) {
            None => DEFAULT_PARALLEL,
            Some(Ok(number)) if number.get() <= MAX_PARALLEL => number.get(),
            Some(_) => return Err(invalid(PARALLEL, format!("must be a number from 1 to {MAX_PARALLEL}"))),
        };
        Ok(Self { trials, parallel })
    }
}

/// The trials by their indexes, sorted by how far they have come.
#[derive(Default)]
struct Progress {
    succeeded: Vec<usize>,
    failed: Vec<usize>,
    /// Trials start in order, so those that run come first.
    unfinished: Vec<usize>,
}

impl Progress {
    fn of(snapshot: &Snapshot, trials: usize) -> Self {
        let (succeeded, failed): (Vec<usize>, Vec<usize>) = snapshot.remembered(RESULTS).unwrap_or_default();
        let child = |index| snapshot.object("RayJob", &trial_name(snapshot, index));
        let mut progress = Self::default();
        for index in 0..trials {
            let list = match child(index).map_or(Completion::Unfinished, Object::completion) {
                _ if succeeded.contains(&index) => &mut progress.succeeded,
                _ if failed.contains(&index) => &mut progress.failed,
                Completion::Succeeded(_) => &mut progress.succeeded,
                Completion::Failed(_) => &mut progress.failed,
                Completion::Unfinished => &mut progress.unfinished,
            };
            list.push(index);
        }
        progress
    }

    fn summary(&self) -> String {
        let total = self.succeeded.len() + self.failed.len() + self.unfinished.len();
        let mut summary = format!("{} of {total} trials succeeded", self.succeeded.len());
        if !self.failed.is_empty() {
            let failed: Vec<_> = self.failed.iter().map(|index| format!("t{index}")).collect();
            summary += &format!("; failed: {}", failed.join(", "));
        }
        summary
    }

    fn status(&self) -> Status {
        let status = if !self.unfinished.is_empty() {
            Status::new(Phase::Running).with_job_status(JobStatus::Running)
        } else if self.failed.is_empty() {
            Status::new(Phase::Complete).with_job_status(JobStatus::Succeeded)
        } else {
            // A retry would repeat the trials that have succeeded.
            Status::failed(Reason::AppFailed)
                .with_job_status(JobStatus::Failed)
                .with_retry(Retry::Never)
        };
        status.saying(format!("{}.", self.summary()))
    }
}

fn trial_name(snapshot: &Snapshot, index: usize) -> String {
    snapshot.child_name(&format!("t{index}"))
}

struct SweepMode;

impl Mode for SweepMode {
    fn describe() -> Descriptor {
        Descriptor::new("SweepMode", env!("CARGO_PKG_VERSION"))
            .job_id_from(JobIdSource::None)
            .creates("ray.io/v1", "RayJob")
            .submits_by(&[])
            .requires("supervise")
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        let mut violations = settings::validate(job, config);
        violations.extend(Sweep::of(job).err());
        if job
            .string("/spec/entrypoint")
            .is_none_or(|command| command.trim().is_empty())
        {
            violations.push(Violation::new(
                "spec.entrypoint",
                "must hold the command that each trial runs",
            ));
        }
        Ok(violations)
    }

    fn reconcile_extended(snapshot: &Snapshot, extensions: &mut PlanExtensions) -> Result<Plan> {
        if snapshot.attempt.phase == Phase::Initializing && !follow::may_start(snapshot) {
            return Ok(Plan::new(Status::new(Phase::Initializing)));
        }
        let sweep = Sweep::of(&snapshot.job)?;
        let progress = Progress::of(snapshot, sweep.trials.len());
        extensions.remember(RESULTS, (&progress.succeeded, &progress.failed))?;
        extensions.output("succeeded", progress.succeeded.len());
        extensions.output("failed", progress.failed.len());
        extensions.output("summary", progress.summary());

        let mut plan = Plan::new(progress.status());
        if snapshot.attempt.ending.is_some() {
            return Ok(plan);
        }
        let request = snapshot.request();
        for &index in progress.unfinished.iter().take(sweep.parallel) {
            let entrypoint = format!("{} {}", request.entrypoint().trim_end(), sweep.trials[index]);
            plan.create_once(snapshot.child_job(&trial_name(snapshot, index), &entrypoint));
        }
        Ok(plan)
    }
}

export_mode!(SweepMode);
