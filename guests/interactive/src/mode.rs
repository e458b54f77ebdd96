//! InteractiveMode: the user submits the job, and names it in `spec.jobId`.

use rayprism_sdk::{
    Descriptor, Document, JobIdSource, Mode, Phase, Plan, Request, Result, Snapshot, Status, Violation,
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
    let retries = job.at("/spec/backoffLimit").as_i64().is_some_and(|limit| limit > 0);
    let violation = Violation::new("spec.backoffLimit", "must be 0: nobody would submit the job to a new cluster");
    retries.then_some(violation).into_iter().chain(settings::validate_config(config)).collect()
}

/// Waits for the user's job id, and ends when that job does. The request is not used.
pub fn plan(snapshot: &Snapshot, _request: Request) -> Result<Plan> {
    // The id may be set before Ray has the job, so "not found" is no failure.
    let before_ray_has_it = || match (snapshot.cluster.ready, &snapshot.attempt.job_id) {
        (false, _) => Status::new(Phase::Initializing),
        (true, None) => {
            Status::new(Phase::Waiting).saying("Submit a job to the cluster, and set spec.jobId to its id.")
        }
        (true, Some(_)) => Status::new(Phase::Running),
    };
    Ok(Plan::new(follow::by_ray(snapshot).unwrap_or_else(before_ray_has_it)))
}
