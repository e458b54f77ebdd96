//! StagedMode: prepares the job's data before any Ray Pod is paid for.
//!
//! The annotation `staged.example/command` is a shell command. It runs first, in a batch Job with the head's image
//! and volumes. What it writes to `/dev/termination-log` reaches the job as `STAGED_DATA`.

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Completion, Descriptor, Document, Mode, Object, Phase, Plan, Reason, Result, Snapshot, Status};
use rayprism_sdk::{Value, Violation, export_mode, json, submitter};

/// The annotation that holds the staging command.
const COMMAND: &str = "staged.example/command";

struct Staged;

impl Mode for Staged {
    fn describe() -> Descriptor {
        http::describe("StagedMode", env!("CARGO_PKG_VERSION"))
            .creates("batch/v1", "Job")
            .submits_by(&[])
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        let mut violations = http::validate(job, config);
        if job.annotation(COMMAND).is_none() {
            let field = format!("metadata.annotations.{COMMAND}");
            violations.push(Violation::new(field, "must hold the staging command"));
        }
        Ok(violations)
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        if snapshot.ray.has_seen_job() {
            return http::plan(snapshot, snapshot.request());
        }
        let name = snapshot.child_name("stage");
        let staging = snapshot.object("Job", &name);
        match staging.map_or(Completion::Unfinished, Object::completion) {
            Completion::Succeeded(data) => {
                let mut request = snapshot.request();
                request.set_env("STAGED_DATA", data.trim_end());
                http::plan(snapshot, request)
            }
            Completion::Failed(cause) => {
                let status = Status::failed(Reason::SubmissionFailed).saying(format!("Staging failed: {cause}"));
                Ok(Plan::hold(status))
            }
            Completion::Unfinished => {
                let mut plan = Plan::hold(Status::new(Phase::Initializing).saying("Staging the job's data."));
                // A selected cluster, whose image the Job needs, may not exist yet.
                if !snapshot.cluster.head_spec().is_null() {
                    plan.create_once(staging_job(snapshot, &name));
                }
                Ok(plan)
            }
        }
    }
}

/// Makes the batch Job that runs the staging command.
fn staging_job(snapshot: &Snapshot, name: &str) -> Value {
    let head = snapshot.cluster.head_spec();
    let command = snapshot.job.annotation(COMMAND).unwrap_or_default();

    // The command travels in a variable, where Kubernetes leaves its dollar signs alone.
    let mut container = json!({"name": "stage", "command": snapshot.access.shell, "args": [r#"eval "$COMMAND""#]});
    submitter::set_env(&mut container, "COMMAND", &command);
    submitter::inherit_container(&mut container, &head);
    submitter::inherit(&mut container, &head["containers"][0], &["volumeMounts"]);

    let mut pod = json!({"restartPolicy": "Never", "containers": [container]});
    submitter::inherit(&mut pod, &head, &["volumes"]);
    submitter::inherit_pod(&mut pod, &head);
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    })
}

export_mode!(Staged);
