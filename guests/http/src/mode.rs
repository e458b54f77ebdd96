//! HTTPMode: the operator posts the job to Ray, and no Pod is needed for it.

use rayprism_sdk::{
    Descriptor, Document, Mode, Phase, Plan, Reason, Request, Result, Snapshot, Status, SubmitOutcome, Violation,
};
use rayprism_sdk::{follow, settings};

/// The mode itself. Another mode can build on the functions below.
pub struct Http;

impl Mode for Http {
    fn describe() -> Descriptor {
        describe("HTTPMode", env!("CARGO_PKG_VERSION"))
            .submits_by(&[])
            .sidecars(&[])
            .host_settings(settings::OF_HOST)
            .min_ttl_seconds(0)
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
    Descriptor::new(name, version)
}

/// Checks a RayJob against the mode's rules.
pub fn validate(job: &Document, config: &Document) -> Vec<Violation> {
    settings::validate(job, config)
}

/// Submits `request` once the job may start, and ends when Ray's job does.
pub fn plan(snapshot: &Snapshot, request: Request) -> Result<Plan> {
    if let Some(status) = follow::by_ray(snapshot) {
        return Ok(Plan::new(status));
    }
    if let SubmitOutcome::Rejected(error) = &snapshot.ray.submit {
        let status = Status::failed(Reason::SubmissionFailed).saying(format!("Ray rejected the job: {error}"));
        return Ok(Plan::new(status));
    }
    if !follow::may_start(snapshot) {
        return Ok(Plan::new(Status::new(Phase::Initializing)));
    }
    let mut plan = Plan::new(Status::new(Phase::Running));
    plan.submit = Some(request);
    Ok(plan)
}
