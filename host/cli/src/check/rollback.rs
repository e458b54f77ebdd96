//! What KubeRay would fail, run again or leave hanging, were it to take over now.

use rayprism_api::condition::PROVISIONED;
use rayprism_api::job::mode_of;
use rayprism_api::text::as_dns_1035_label;
use rayprism_api::validate::MAX_CLUSTER_PREFIX;
use rayprism_api::{AttemptRecord, JobStatus, Kind, Phase, RayCluster, RayClusterSpec, RayJob, keys};
use rayprism_core::admission::{Checked, check_job};
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::{AuthChoice, Config, World, batch_job_has_ended};
use rayprism_runtime::Role;

use super::differences::those;

const SUBMITTER: &str = "ray-job-submitter";
const UNKNOWN_TOKEN: &str =
    "KubeRay would not know that it has a token; set authOptions.mode: token, which needs rayVersion 2.52 or later";

pub fn of_job(job: &RayJob, world: &dyn World, config: &Config, modes: &dyn Modes) -> Vec<String> {
    let Checked { spec, violations, .. } = check_job(job, config);
    let (record, mode, phase) = (
        AttemptRecord::stored(job).unwrap_or_default(),
        mode_of(job),
        job.status.phase,
    );
    let name = &job.metadata.name;
    let cluster = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name);
    let has_sidecar = cluster
        .as_ref()
        .is_some_and(|cluster| cluster.metadata.flag(keys::HEAD_RUNS_ONCE));

    // KubeRay validates a job before it looks at its phase, so these cost even a finished one its result.
    let mut findings = those([
        (
            spec.selected_cluster().is_some() && spec.backoff_limit > 0,
            "KubeRay refuses backoffLimit with clusterSelector, even once the job is over; remove it",
        ),
        (
            has_sidecar && spec.submitter_config.is_some(),
            "KubeRay refuses submitterConfig with a sidecar, even once the job is over; remove it",
        ),
        (
            spec.submission_mode == "SidecarMode" && spec.submitter_pod_template.is_some(),
            "KubeRay refuses submitterPodTemplate with a sidecar, even once the job is over; remove it",
        ),
        (
            spec.submission_mode == "InteractiveMode" && spec.backoff_limit > 0,
            "KubeRay refuses backoffLimit in InteractiveMode, even once the job is over; remove it",
        ),
        (
            spec.selected_cluster().is_some() && spec.suspend,
            "KubeRay refuses suspend with clusterSelector, even once the job is over; resume it or delete it",
        ),
        (
            as_dns_1035_label(name, MAX_CLUSTER_PREFIX) != *name,
            "KubeRay refuses a name that has over 47 characters, a dot or a leading digit, even once the job is over",
        ),
    ]);
    if phase.is_final() || phase == Phase::ValidationFailed {
        return findings;
    }

    let is_custom = Role::Mode.builtin(&mode).is_none();
    let needs_batch_job =
        matches!(modes.current(job, &mode), Resolution::Ready { guest, .. } if guest.kinds().contains(&Kind::JOB));
    let batch_job = world.find_owned(
        &Kind::JOB.named(&job.metadata.namespace, &job.metadata.name),
        &job.metadata,
    );
    let pods = cluster
        .iter()
        .filter(|_| has_sidecar)
        .flat_map(|cluster| world.pods(&cluster.metadata));
    let mut containers = pods.flat_map(|pod| pod.status.container_statuses.clone());
    let submitter_has_ended = batch_job.as_deref().is_some_and(batch_job_has_ended)
        || containers.any(|container| container.name == SUBMITTER && container.state.terminated.is_some());
    let runs_in_ray = phase == Phase::Running && !job.status.job_status.is_some_and(JobStatus::is_final);
    let setting = |key: &str| job.metadata.annotation(&format!("{}{key}", keys::HOST_PREFIX));
    let may_yet_start = phase != Phase::Running || job.status.failed < spec.backoff_limit;
    findings.extend(those([
        (
            may_yet_start && setting("startWhen").is_some_and(|when| when != "AllWorkers"),
            "KubeRay knows no startWhen, and would wait for every worker",
        ),
        (
            may_yet_start && setting("failFastSeconds").is_some(),
            "KubeRay knows no failFastSeconds, and would wait for ever",
        ),
        (
            may_yet_start && setting("waitForJobIdSeconds").is_some(),
            "KubeRay knows no waitForJobIdSeconds, and would wait for ever",
        ),
        (
            record.spent_job_ids.contains(&spec.job_id),
            "its spec.jobId is an earlier attempt's, which KubeRay would follow",
        ),
        (is_custom, "KubeRay does not have its submission mode"),
        (
            !is_custom && !record.submission_mode().is_empty(),
            "a SubmissionMode serves it, and KubeRay would run its own mode of that name",
        ),
        (
            phase == Phase::Retrying && record.keep_cluster,
            "it is about to reuse its cluster, which KubeRay would delete",
        ),
        (
            runs_in_ray && submitter_has_ended,
            "its submitter has ended before its Ray job, for which KubeRay would fail it",
        ),
        (
            phase == Phase::Running && needs_batch_job && batch_job.is_none(),
            "it has no submitter Job, for which KubeRay would wait for ever",
        ),
        (
            !violations.is_empty(),
            "its spec is no longer valid, so KubeRay would refuse it and keep its cluster",
        ),
    ]));
    // Once the cluster exists, it is reported itself.
    findings.extend(
        spec.ray_cluster_spec
            .as_deref()
            .filter(|_| cluster.is_none())
            .into_iter()
            .flat_map(of_spec),
    );
    findings
}

pub fn of_cluster(cluster: &RayCluster, spec: &RayClusterSpec, world: &dyn World) -> Vec<String> {
    let may_rerun = cluster.metadata.flag(keys::HEAD_RUNS_ONCE) && !cluster.status.conditions.is_true(PROVISIONED);
    let rerun = "it has never been ready, so KubeRay would replace a lost head, whose sidecar would submit again";
    let is_gated = world.pods(&cluster.metadata).iter().any(|pod| pod.is_unrecorded_head());
    let gated = "its head has a scheduling gate that only Rayprism removes; let it run for a moment more";
    let has_unknown_token = match AuthChoice::in_effect(&cluster.metadata, spec) {
        Some(choice) => choice.has_token(),
        None => has_token_without_mode(spec),
    };
    let has_other_secret = AuthChoice::of(&cluster.metadata) == Some(AuthChoice::TokenInOtherSecret)
        && spec.auth_options.as_ref().is_none_or(|auth| auth.secret_name.is_none());
    let other_secret =
        "its token is not in the Secret of its own name; set authOptions.secretName to the one that it owns";
    let of_auth = those([(has_unknown_token, UNKNOWN_TOKEN), (has_other_secret, other_secret)]);
    [of_auth, of_ports(spec), those([(may_rerun, rerun), (is_gated, gated)])].concat()
}

/// For a cluster that does not exist yet.
pub fn of_spec(spec: &RayClusterSpec) -> Vec<String> {
    [those([(has_token_without_mode(spec), UNKNOWN_TOKEN)]), of_ports(spec)].concat()
}

/// Whether Ray's version or the head's own variables give it a token that `authOptions` do not mention.
fn has_token_without_mode(spec: &RayClusterSpec) -> bool {
    if spec.uses_token_auth() {
        return spec.auth_options.as_ref().is_none_or(|auth| auth.mode.is_none());
    }
    ["RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"]
        .into_iter()
        .any(|name| spec.head_env(name).is_some())
}

fn of_ports(spec: &RayClusterSpec) -> Vec<String> {
    let ports = spec
        .head_container()
        .and_then(|head| head.ports.as_deref())
        .unwrap_or_default();
    let lacks_dashboard = !ports.is_empty() && ports.iter().all(|port| port.name.as_deref() != Some("dashboard"));
    those([(
        lacks_dashboard,
        "none of its head's ports is named dashboard, so KubeRay could start no job on it",
    )])
}
