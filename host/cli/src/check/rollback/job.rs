//! Finds what would go wrong with a RayJob under KubeRay.

use rayprism_api::job::mode_of;
use rayprism_api::text::as_dns_1035_label;
use rayprism_api::validate::MAX_CLUSTER_PREFIX;
use rayprism_api::{AttemptRecord, JobStatus, Kind, Phase, RayCluster, RayJob, RayJobSpec, keys};
use rayprism_core::admission::{CheckedJob, check_job};
use rayprism_core::job::SUBMITTER_CONTAINER;
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::{Config, World, batch_job_has_ended};
use rayprism_runtime::Role;

use super::cluster;

/// Returns a message for each thing about a job that KubeRay would get wrong. A job that has finished or has failed
/// validation is checked only against KubeRay's own validation.
pub fn check(job: &RayJob, world: &dyn World, config: &Config, modes: &dyn Modes) -> Vec<&'static str> {
    let CheckedJob { spec, violations, .. } = check_job(job, config);
    let ray_cluster = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name);
    let cluster_with_sidecar = ray_cluster
        .as_deref()
        .filter(|cluster| cluster.metadata.flag(keys::HEAD_RUNS_ONCE));

    let mut messages = check_kuberay_validation(job, &spec, cluster_with_sidecar);
    if job.status.phase.is_final() || job.status.phase == Phase::ValidationFailed {
        return messages;
    }
    messages.extend(check_start_settings(job, &spec));
    messages.extend(check_attempt(job, &spec));
    messages.extend(check_submitter(job, cluster_with_sidecar, world, modes));
    if !violations.is_empty() {
        messages.push("its spec is no longer valid, so KubeRay would refuse it and keep its cluster");
    }
    // Once the cluster exists, it is reported itself.
    if ray_cluster.is_none()
        && let Some(cluster_spec) = &spec.ray_cluster_spec
    {
        messages.extend(cluster::check_spec(cluster_spec));
    }
    messages
}

/// Finds what Rayprism accepts and KubeRay does not. KubeRay validates a job before it looks at its phase, so these
/// cost even a finished job its result.
fn check_kuberay_validation(
    job: &RayJob,
    spec: &RayJobSpec,
    cluster_with_sidecar: Option<&RayCluster>,
) -> Vec<&'static str> {
    let selects_cluster = spec.selected_cluster().is_some();
    let retries = spec.backoff_limit > 0;
    let name = &job.metadata.name;

    let mut messages = Vec::new();
    if selects_cluster && retries {
        messages.push("KubeRay refuses backoffLimit with clusterSelector, even once the job is over; remove it");
    }
    if cluster_with_sidecar.is_some() && spec.submitter_config.is_some() {
        messages.push("KubeRay refuses submitterConfig with a sidecar, even once the job is over; remove it");
    }
    if spec.submission_mode == "SidecarMode" && spec.submitter_pod_template.is_some() {
        messages.push("KubeRay refuses submitterPodTemplate with a sidecar, even once the job is over; remove it");
    }
    if spec.submission_mode == "InteractiveMode" && retries {
        messages.push("KubeRay refuses backoffLimit in InteractiveMode, even once the job is over; remove it");
    }
    if selects_cluster && spec.suspend {
        messages
            .push("KubeRay refuses suspend with clusterSelector, even once the job is over; resume it or delete it");
    }
    if as_dns_1035_label(name, MAX_CLUSTER_PREFIX) != *name {
        messages.push(
            "KubeRay refuses a name that has over 47 characters, a dot or a leading digit, even once the job is over",
        );
    }
    messages
}

/// Finds the annotations that say when a job starts or gives up, which KubeRay ignores. It skips a job that is Running
/// with no retry left.
fn check_start_settings(job: &RayJob, spec: &RayJobSpec) -> Vec<&'static str> {
    let runs_last_attempt = job.status.phase == Phase::Running && job.status.failed >= spec.backoff_limit;
    if runs_last_attempt {
        return Vec::new();
    }
    let setting = |name: &str| job.metadata.annotation(&format!("{}{name}", keys::HOST_PREFIX));

    let mut messages = Vec::new();
    if setting("startWhen").is_some_and(|when| when != "AllWorkers") {
        messages.push("KubeRay knows no startWhen, and would wait for every worker");
    }
    if setting("failFastSeconds").is_some() {
        messages.push("KubeRay knows no failFastSeconds, and would wait for ever");
    }
    if setting("waitForJobIdSeconds").is_some() {
        messages.push("KubeRay knows no waitForJobIdSeconds, and would wait for ever");
    }
    messages
}

/// Finds what KubeRay would get wrong because it does not read the attempt record.
fn check_attempt(job: &RayJob, spec: &RayJobSpec) -> Vec<&'static str> {
    let record = AttemptRecord::stored(job).unwrap_or_default();

    let mut messages = Vec::new();
    if record.spent_job_ids.contains(&spec.job_id) {
        messages.push("its spec.jobId is an earlier attempt's, which KubeRay would follow");
    }
    if Role::Mode.builtin(&mode_of(job)).is_none() {
        messages.push("KubeRay does not have its submission mode");
    } else if !record.submission_mode().is_empty() {
        messages.push("a SubmissionMode serves it, and KubeRay would run its own mode of that name");
    }
    if job.status.phase == Phase::Retrying && record.keep_cluster {
        messages.push("it is about to reuse its cluster, which KubeRay would delete");
    }
    messages
}

/// Finds a running job whose submitter has ended or is missing, which only KubeRay cannot cope with.
fn check_submitter(
    job: &RayJob,
    cluster_with_sidecar: Option<&RayCluster>,
    world: &dyn World,
    modes: &dyn Modes,
) -> Vec<&'static str> {
    let mode_uses_batch_job = match modes.current(job, &mode_of(job)) {
        Resolution::Ready { guest, .. } => guest.kinds().contains(&Kind::JOB),
        _ => false,
    };
    let batch_job_name = Kind::JOB.named(&job.metadata.namespace, &job.metadata.name);
    let batch_job = world.find_owned(&batch_job_name, &job.metadata);
    let submitter_has_ended = batch_job.as_deref().is_some_and(batch_job_has_ended)
        || cluster_with_sidecar.is_some_and(|cluster| sidecar_has_ended(cluster, world));
    let is_running = job.status.phase == Phase::Running;
    let has_ended_in_ray = job.status.job_status.is_some_and(JobStatus::is_final);

    let mut messages = Vec::new();
    if is_running && submitter_has_ended && !has_ended_in_ray {
        messages.push("its submitter has ended before its Ray job, for which KubeRay would fail it");
    }
    if is_running && mode_uses_batch_job && batch_job.is_none() {
        messages.push("it has no submitter Job, for which KubeRay would wait for ever");
    }
    messages
}

fn sidecar_has_ended(cluster: &RayCluster, world: &dyn World) -> bool {
    let pods = world.pods(&cluster.metadata);
    pods.iter()
        .flat_map(|pod| &pod.status.container_statuses)
        .any(|container| container.name == SUBMITTER_CONTAINER && container.state.terminated.is_some())
}
