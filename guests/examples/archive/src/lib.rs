//! ArchiveMode: saves the driver's log before the cluster goes, however the attempt ends.
//!
//! A batch Job writes the log to `<job id>.log` on the volume in `config.volume`, a Kubernetes volume source. The
//! SubmissionMode needs a `gracePeriodSeconds`, which bounds how long that may take.

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Completion, Descriptor, Document, Mode, Object, Plan, Result, Snapshot, Value, Violation};
use rayprism_sdk::{config, export_mode, json, submitter};

/// A Kubernetes volume source, such as `{persistentVolumeClaim: {claimName: logs}}`.
struct VolumeSource(Value);

impl config::Setting for VolumeSource {
    const EXPECTED: &str = "one volume source";

    fn from_value(value: &Value) -> Option<Self> {
        let fields = value.as_object()?;
        let sources: Vec<_> = fields.iter().filter(|(field, _)| *field != "name").collect();
        match sources[..] {
            [(_, source)] if source.is_object() => Some(Self(value.clone())),
            _ => None,
        }
    }
}

/// Reads the volume that the logs go to.
fn volume(config: &Document) -> Result<Value, Violation> {
    match config::get(config, "volume")? {
        Some(VolumeSource(volume)) => Ok(volume),
        None => Err(Violation::new("config.volume", "is required")),
    }
}

struct Archive;

impl Mode for Archive {
    fn describe() -> Descriptor {
        http::describe("ArchiveMode", env!("CARGO_PKG_VERSION"))
            .creates("batch/v1", "Job")
            .submits_by(&[])
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        let mut violations = http::validate(job, config);
        violations.extend(volume(config).err());
        Ok(violations)
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        let mut plan = http::plan(snapshot, snapshot.request())?;
        let is_time_to_archive = snapshot.attempt.ending.is_some() && snapshot.ray.has_seen_job();
        if !is_time_to_archive {
            return Ok(plan);
        }
        let name = snapshot.child_name("archive");
        let archiving = snapshot.object("Job", &name);
        match archiving.map_or(Completion::Unfinished, Object::completion) {
            Completion::Unfinished => {
                plan.create_once(archive_job(snapshot, &name)?);
                plan.hold_teardown = true;
            }
            Completion::Failed(cause) => plan.warn("ArchiveFailed", cause),
            Completion::Succeeded(_) => {}
        }
        Ok(plan)
    }
}

/// Makes the batch Job that writes the log to the volume.
fn archive_job(snapshot: &Snapshot, name: &str) -> Result<Value> {
    let head = snapshot.cluster.head_spec();
    let address = snapshot.access.address.as_deref().unwrap_or_default();
    let job_id = snapshot.attempt.job_id.as_deref().unwrap_or_default();

    let mut container = json!({"name": "archive", "volumeMounts": [{"name": "archive", "mountPath": "/archive"}]});
    submitter::inherit_container(&mut container, &head);
    submitter::save_log(&mut container, snapshot, address, &format!("/archive/{job_id}.log"));

    let mut volume = volume(&snapshot.config)?;
    volume["name"] = json!("archive");
    let mut pod = json!({"restartPolicy": "Never", "containers": [container], "volumes": [volume]});
    submitter::merge(&mut pod, "volumes", &snapshot.access.volumes.value(), "name");
    submitter::inherit_pod(&mut pod, &head);
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 1, "template": {"spec": pod}},
    }))
}

export_mode!(Archive);
