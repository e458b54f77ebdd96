//! ArchiveMode: saves the driver's log before the cluster goes, however the attempt ends.
//!
//! A batch Job writes the log to `<job id>.log` on the volume in `config.volume`, a Kubernetes volume source. The
//! SubmissionMode needs a `gracePeriodSeconds`, which bounds how long that may take.

use rayprism_sdk::builtin::http;
use rayprism_sdk::{Completion, Descriptor, Document, Mode, Plan, Result, Snapshot, Value, Violation};
use rayprism_sdk::{config, export_mode, json, submitter};

/// Such as `{persistentVolumeClaim: {claimName: logs}}`.
struct VolumeSource(Value);

impl config::Setting for VolumeSource {
    const EXPECTED: &str = "one volume source";

    fn from_value(value: &Value) -> Option<Self> {
        let mut sources = value.as_object()?.iter().filter(|(field, _)| *field != "name");
        (sources.next()?.1.is_object() && sources.next().is_none()).then(|| Self(value.clone()))
    }
}

fn volume(config: &Document) -> Result<Value, Violation> {
    let source = config::get(config, "volume")?.ok_or(Violation::new("config.volume", "is required"));
    source.map(|VolumeSource(volume)| volume)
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
        if snapshot.attempt.ending.is_none() || !snapshot.ray.has_seen_job() {
            return Ok(plan);
        }
        let name = snapshot.child_name("archive");
        match snapshot
            .object("Job", &name)
            .map_or(Completion::Unfinished, |job| job.completion())
        {
            Completion::Unfinished => {
                plan.create_once(archiver(snapshot, &name)?);
                plan.hold_teardown = true;
            }
            Completion::Failed(why) => plan.warn("ArchiveFailed", why),
            Completion::Succeeded(_) => {}
        }
        Ok(plan)
    }
}

fn archiver(snapshot: &Snapshot, name: &str) -> Result<Value> {
    let (head, access) = (snapshot.cluster.head_spec(), &snapshot.access);
    let mut container = json!({"name": "archive", "volumeMounts": [{"name": "archive", "mountPath": "/archive"}]});
    let path = format!(
        "/archive/{}.log",
        snapshot.attempt.job_id.as_deref().unwrap_or_default()
    );
    submitter::inherit_container(&mut container, &head);
    submitter::save_log(
        &mut container,
        snapshot,
        access.address.as_deref().unwrap_or_default(),
        &path,
    );

    let mut volume = volume(&snapshot.config)?;
    volume["name"] = json!("archive");
    let mut pod = json!({"restartPolicy": "Never", "containers": [container], "volumes": [volume]});
    submitter::merge(&mut pod, "volumes", &access.volumes.value(), "name");
    submitter::inherit_pod(&mut pod, &head);
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 1, "template": {"spec": pod}},
    }))
}

export_mode!(Archive);
