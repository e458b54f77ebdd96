//! Which of the deliberate differences from KubeRay a manifest meets. `docs/migrating.md` lists them all.

use rayprism_api::job::DeletionPolicy;
use rayprism_api::{RayClusterSpec, RayJobSpec, keys};
use rayprism_core::render::Rendering;
use rayprism_core::{AuthChoice, Config};

pub(super) fn those(candidates: impl IntoIterator<Item = (bool, &'static str)>) -> Vec<String> {
    candidates
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, finding)| finding.to_owned())
        .collect()
}

pub fn of_job(spec: &RayJobSpec, rendering: &Rendering, config: &Config) -> Vec<String> {
    let text = [&spec.entrypoint, &spec.runtime_env_yaml]
        .into_iter()
        .chain(spec.metadata.values());
    let has_shell_syntax = spec
        .entrypoint
        .trim_end()
        .contains(['&', ';', '#', '|', '<', '>', '\n', '*'])
        || text.into_iter().any(|it| it.contains(['$', '`']));
    let has_submitter_job = rendering.objects.iter().any(|object| object["kind"] == "Job");
    let has_sidecar = rendering
        .objects
        .iter()
        .any(|object| object["metadata"]["annotations"][keys::HEAD_RUNS_ONCE] == "true");
    let waits_for_user = !has_submitter_job && !has_sidecar && rendering.submission.is_none();
    let head = spec
        .ray_cluster_spec
        .as_deref()
        .and_then(|cluster| cluster.head_group_spec.template.spec.as_ref());
    let head_has_rights = head.is_some_and(|pod| {
        let on_ray = pod
            .containers
            .first()
            .is_some_and(|it| it.security_context.is_some() || it.image_pull_policy.is_some());
        pod.image_pull_secrets.is_some() || pod.security_context.is_some() || on_ray
    });
    let strategy = spec.deletion_strategy.clone().unwrap_or_default();
    let choices = [strategy.on_success, strategy.on_failure]
        .into_iter()
        .filter_map(|choice| choice?.policy);
    let deletes_self = choices
        .chain(strategy.deletion_rules.iter().map(|rule| rule.policy))
        .any(|it| it == DeletionPolicy::DeleteSelf);
    let selects = spec.selected_cluster().is_some();

    let mut findings = those([
        (
            has_shell_syntax && (has_submitter_job || has_sidecar),
            "its shell syntax reaches Ray unchanged, where KubeRay's submitter acts on it",
        ),
        (
            spec.active_deadline_seconds.is_some() && (selects || !spec.shutdown_after_job_finishes),
            "at its deadline the Ray job is stopped",
        ),
        (
            has_submitter_job && head_has_rights,
            "its submitter inherits the head's pull secrets, pull policy and security context",
        ),
        (
            has_sidecar,
            "its sidecar waits for the workers, and exits 0 however the job ends",
        ),
        (
            waits_for_user && (spec.suspend || spec.active_deadline_seconds.is_some()),
            "suspend and activeDeadlineSeconds take effect while it is Waiting",
        ),
        (
            selects && deletes_self,
            "DeleteSelf is carried out, although the job selects its cluster",
        ),
    ]);
    findings.extend(
        spec.ray_cluster_spec
            .as_deref()
            .and_then(|cluster| of_cluster(cluster, config)),
    );
    findings.extend(rendering.warnings.iter().map(|warning| warning.message.clone()));
    findings
}

pub fn of_cluster(spec: &RayClusterSpec, config: &Config) -> Option<String> {
    let gets_token = AuthChoice::for_new_cluster(config, spec).is_some_and(AuthChoice::has_token);
    let finding = "it has no auth settings, so each new cluster asks for a token, while one that runs stays as it is. \
                   Reach it with `rayprism connect`, or opt out with authOptions.mode: disabled or --default-auth=disabled";
    gets_token.then(|| finding.to_owned())
}
