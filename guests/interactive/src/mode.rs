//! InteractiveMode: the user submits the job, and names it in `spec.jobId`.

use rayprism_sdk::{
    Descriptor, Document, JobIdSource, Mode, Phase, Plan, Reason, Request, Result, Retry, Snapshot, Status, Violation,
};
use rayprism_sdk::{follow, settings};

/// This mode has no submitter, so it ignores the annotations that configure one, whatever their values.
const SUBMITTER_ANNOTATIONS: [&str; 2] = [
    "metadata.annotations.rayprism.dev/onSubmitterExit",
    "metadata.annotations.rayprism.dev/entrypointShell",
];

/// A user's `ray job submit` follows the log for up to 6 s after the job's end, and fails if the head goes first.
const CLIENT_SECONDS: u32 = 10;

/// The mode itself. Another mode can build on the functions below.
pub struct Interactive;

impl Mode for Interactive {
    fn describe() -> Descriptor {
        describe("InteractiveMode", env!("CARGO_PKG_VERSION"))
            .submits_by(&[])
            .sidecars(&[])
            .host_settings(settings::OF_HOST)
            .min_ttl_seconds(CLIENT_SECONDS)
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        plan(snapshot, snapshot.request())
    }
}

/// Describes a mode of this kind, under any name.
pub fn describe(name: &str, version: &str) -> Descriptor {
    Descriptor::new(name, version).job_id_from(JobIdSource::User)
}

/// Checks a RayJob against the mode's rules.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let mut violations = settings::validate(job, config);
    violations.retain(|violation| !SUBMITTER_ANNOTATIONS.contains(&violation.field.as_str()));
    violations
}

/// Waits for the user's job id, and ends when that job does. The request is not used.
pub fn plan(snapshot: &Snapshot, _request: Request) -> Result<Plan> {
    if let Some(status) = follow::by_ray(snapshot) {
        return Ok(Plan::new(status));
    }
    if !follow::may_start(snapshot) {
        return Ok(Plan::new(Status::new(Phase::Initializing)));
    }
    if snapshot.attempt.job_id.is_none() {
        return Ok(wait_for_id(snapshot));
    }
    // The id may be set before Ray has the job, so "not found" is no failure.
    Ok(Plan::new(Status::new(Phase::Running)))
}

/// Plans for an attempt that has no `spec.jobId` yet: it is Waiting, and fails with no retry after
/// `waitForJobIdSeconds`. If that limit is set, the plan's state holds the time at which the wait began.
fn wait_for_id(snapshot: &Snapshot) -> Plan {
    let mut plan = Plan::new(Status::new(Phase::Waiting).saying(advice(snapshot)));
    let Some(seconds) = settings::wait_for_job_id_seconds(snapshot) else {
        return plan;
    };
    let since: i64 = snapshot.state.parse().unwrap_or(snapshot.now);
    plan.state = since.to_string();

    let deadline = since.saturating_add(i64::from(seconds) * 1000);
    if snapshot.now < deadline {
        plan.wake_at = Some(deadline);
    } else {
        // Another cluster would only wait in vain as well.
        plan.status = Status::failed(Reason::SubmissionFailed)
            .with_retry(Retry::Never)
            .saying(format!("Nobody set spec.jobId within waitForJobIdSeconds ({seconds})."));
    }
    plan
}

/// Returns the status message that tells the user how to end the wait.
fn advice(snapshot: &Snapshot) -> &'static str {
    // The host passes on no id that an earlier attempt has had, so a retry waits even though the spec has one.
    let is_retry = snapshot.attempt.number > 1;
    if is_retry && snapshot.job.string("/spec/jobId").is_some_and(|id| !id.is_empty()) {
        "Submit a job to the cluster under a new id, and set spec.jobId to that. It names an earlier attempt's."
    } else {
        "Submit a job to the cluster, and set spec.jobId to its id."
    }
}
