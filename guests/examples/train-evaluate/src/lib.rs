//! TrainEvaluate: runs the entrypoint as HTTPMode does, and then an evaluation on the same cluster.
//!
//! The annotation `evaluate.example/entrypoint` runs as a child RayJob, whose result is the job's.

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Completion, Descriptor, Document, JobStatus, Mode, Object, ObjectState, Phase, Plan};
use rayprism_sdk::{PlanExtensions, Reason, Result, Retry, Snapshot, Status, Violation, export_mode};

/// The annotation that holds the evaluation's command.
const ENTRYPOINT: &str = "evaluate.example/entrypoint";

struct TrainEvaluate;

impl Mode for TrainEvaluate {
    fn describe() -> Descriptor {
        http::describe("TrainEvaluate", env!("CARGO_PKG_VERSION"))
            .creates("ray.io/v1", "RayJob")
            .submits_by(&[])
            .owns_result()
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        let mut violations = http::validate(job, config);
        if job
            .annotation(ENTRYPOINT)
            .is_none_or(|command| command.trim().is_empty())
        {
            let field = format!("metadata.annotations.{ENTRYPOINT}");
            violations.push(Violation::new(field, "must hold the evaluation's command"));
        }
        Ok(violations)
    }

    fn reconcile_extended(snapshot: &Snapshot, extensions: &mut PlanExtensions) -> Result<Plan> {
        let name = snapshot.child_name("evaluate");
        let evaluation = snapshot.object("RayJob", &name);
        let training = snapshot.ray.result();
        let has_trained = training.is_some_and(|record| record.status == JobStatus::Succeeded);
        if evaluation.is_none() && !has_trained {
            return http::plan(snapshot, snapshot.request());
        }

        let status = match evaluation.map_or(Completion::Unfinished, Object::completion) {
            Completion::Unfinished => return evaluate(snapshot, &name),
            Completion::Succeeded(_) => Status::new(Phase::Complete).saying("The evaluation has succeeded."),
            // A retry would train again, for what is not the training's fault.
            Completion::Failed(cause) => Status::failed(Reason::AppFailed)
                .with_job_status(JobStatus::Failed)
                .with_retry(Retry::Never)
                .saying(format!("The evaluation has failed: {cause}")),
        };
        extensions.output("evaluation", final_phase(evaluation));
        Ok(Plan::new(status))
    }
}

/// Plans for the time in which the evaluation starts and runs.
fn evaluate(snapshot: &Snapshot, name: &str) -> Result<Plan> {
    let entrypoint = snapshot.job.annotation(ENTRYPOINT);
    let entrypoint = entrypoint.ok_or_else(|| format!("the job no longer has the annotation {ENTRYPOINT}"))?;
    let mut plan = Plan::new(Status::new(Phase::Running).saying(format!("Evaluating, in the RayJob {name}.")));
    if snapshot.attempt.ending.is_none() {
        plan.create_once(snapshot.child_job(name, &entrypoint));
    }
    Ok(plan)
}

/// Returns the phase in which the evaluation has ended. One that was deleted has failed.
fn final_phase(evaluation: Option<&Object>) -> String {
    match evaluation.map(|child| &child.state) {
        Some(ObjectState::Live { object, .. }) => object.string("/status/jobDeploymentStatus").unwrap_or_default(),
        _ => "Failed".to_owned(),
    }
}

export_mode!(TrainEvaluate);
