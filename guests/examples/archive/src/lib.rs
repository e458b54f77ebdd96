//! ArchiveMode: saves the driver's log before the cluster goes, however the attempt ends.
//!
//! A batch Job writes the log to `<job id>.log` on the volume in `config.volume`, a Kubernetes volume source. The
//! SubmissionMode needs a `gracePeriodSeconds`, which bounds how long that may take.

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Completion, Descriptor, Document, Mode, Plan, Result, Snapshot, Value, Violation};
use rayprism_sdk::{export_mode, json, submitter};

const SAVE: &str = r#"unset RAY_ADDRESS; ray job logs --address "http://$ADDRESS" -- "$JOB" >"/archive/$JOB.log""#;

struct Archive;

impl Mode for Archive {
    fn describe() -> Descriptor {
        http::describe("ArchiveMode", env!("CARGO_PKG_VERSION")).creates("batch/v1", "Job")
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        let mut violations = http::validate(job, config);
        if !config.at("/volume").is_object() {
            violations.push(Violation::new("the mode's config.volume", "must be a volume source"));
        }
        Ok(violations)
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        let mut plan = http::plan(snapshot, snapshot.request())?;
        if snapshot.attempt.ending.is_none() || !snapshot.ray.has_seen_job() {
            return Ok(plan);
        }
        let name = format!("{}-archive", snapshot.job.name());
        match snapshot.object("Job", &name).map_or(Completion::Unfinished, |job| job.completion()) {
            Completion::Unfinished => {
                plan.create_once(archiver(snapshot, &name));
                plan.hold_teardown = true;
            }
            Completion::Failed(why) => plan.warn("ArchiveFailed", why),
            Completion::Succeeded(_) => {}
        }
        Ok(plan)
    }
}

fn archiver(snapshot: &Snapshot, name: &str) -> Value {
    let (head, access) = (snapshot.cluster.head_spec(), &snapshot.access);
    let mut container = json!({
        "name": "archive",
        "command": access.shell,
        "args": [SAVE],
        "env": access.env.value(),
        "envFrom": access.env_from.value(),
        "volumeMounts": [{"name": "archive", "mountPath": "/archive"}],
    });
    submitter::inherit_container(&mut container, &head);
    submitter::merge(&mut container, "volumeMounts", &access.volume_mounts.value(), "mountPath");
    submitter::set_env(&mut container, "ADDRESS", access.address.as_deref().unwrap_or_default());
    submitter::set_env(&mut container, "JOB", snapshot.attempt.job_id.as_deref().unwrap_or_default());

    let mut volume = snapshot.config.at("/volume");
    volume["name"] = json!("archive");
    let mut pod = json!({"restartPolicy": "Never", "containers": [container], "volumes": [volume]});
    submitter::merge(&mut pod, "volumes", &access.volumes.value(), "name");
    submitter::inherit(&mut pod, &head, &["imagePullSecrets", "securityContext"]);
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 1, "template": {"spec": pod}},
    })
}

export_mode!(Archive);
