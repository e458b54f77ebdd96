//! InteractiveMode: the user submits the job, and names it in `spec.jobId`.

use rayprism_sdk::{
    Descriptor, Document, JobIdSource, Mode, Phase, Plan, Reason, Request, Result, Retry, Snapshot, Status, Violation,
};
use rayprism_sdk::{follow, settings};

/// The mode itself. Another can build on the functions below.
pub struct Interactive;

impl Mode for Interactive {
    fn describe() -> Descriptor {
        describe("InteractiveMode", env!("CARGO_PKG_VERSION")).submits_by(&[])
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        plan(snapshot, snapshot.request())
    }
}

/// A mode of this kind, under any name.
pub fn describe(name: &str, version: &str) -> Descriptor {
    Descriptor::new(name, version).job_id_from(JobIdSource::User)
}

/// The mode's rules for a RayJob.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    let is_of_submitter = |field: &str| {
        ["/onSubmitterExit", "/entrypointShell"]
            .iter()
            .any(|key| field.ends_with(key))
    };
    settings::validate(job, config)
        .into_iter()
        .filter(|violation| !is_of_submitter(&violation.field))
        .collect()
}

/// Waits for the user's job id, and ends when that job does. The request is not used.
pub fn plan(snapshot: &Snapshot, _request: Request) -> Result<Plan> {
    Ok(match (follow::by_ray(snapshot), &snapshot.attempt.job_id) {
        (Some(status), _) => Plan::new(status),
        _ if !follow::may_start(snapshot) => Plan::new(Status::new(Phase::Initializing)),
        // The id may be set before Ray has the job, so "not found" is no failure.
        (None, Some(_)) => Plan::new(Status::new(Phase::Running)),
        (None, None) => wait_for_id(snapshot),
    })
}

/// The state holds the time at which the wait began, if it has a limit.
fn wait_for_id(snapshot: &Snapshot) -> Plan {
    // The host passes on no id that an earlier attempt has had.
    let is_spent = snapshot.attempt.number > 1 && snapshot.job.string("/spec/jobId").is_some_and(|id| !id.is_empty());
    let waiting = Status::new(Phase::Waiting).saying(match is_spent {
        true => {
            "Submit a job to the cluster under a new id, and set spec.jobId to that. It names an earlier attempt's."
        }
        false => "Submit a job to the cluster, and set spec.jobId to its id.",
    });
    let Some(seconds) = settings::wait_for_job_id_seconds(snapshot) else {
        return Plan::new(waiting);
    };
    let since: i64 = snapshot.state.parse().unwrap_or(snapshot.now);
    let deadline = since.saturating_add(i64::from(seconds) * 1000);
    let message = format!("Nobody set spec.jobId within waitForJobIdSeconds ({seconds}).");
    let plan = match snapshot.now < deadline {
        true => Plan {
            wake_at: Some(deadline),
            ..Plan::new(waiting)
        },
        // Another cluster would only wait in vain as well.
        false => Plan::new(
            Status::failed(Reason::SubmissionFailed)
                .with_retry(Retry::Never)
                .saying(message),
        ),
    };
    Plan {
        state: since.to_string(),
        ..plan
    }
}
