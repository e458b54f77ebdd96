//! What a service asks of the Ray Serve in each of its clusters, and what it learns.

use rayprism_api::guest::Event;
use rayprism_api::service::{ApplicationStatus, ClusterServeStatus};
use rayprism_api::text::keep_end;
use rayprism_api::{Json, Kind, Pod, keys};
use serde_json::json;

use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Role;
use super::policies;
use super::serve_task::ServeTask;
use crate::actions::EventReasons;
use crate::cause::{Cause, CauseKind};
use crate::decision::Effect;
use crate::names::content_hash;

/// A cause keeps this much of the end of an application's message, where a traceback has its error.
const CAUSE_BYTES: usize = 1000;

/// Adds the task for the cluster's head to `out.tasks`. The target is to run the spec's config, and any other cluster
/// keeps its own. This also warns if Ray has rejected the config, and reports once that the target has accepted it.
///
/// Returns the config that counts as the cluster's own from now on: the task's once Ray has accepted it, and otherwise
/// the one that the cluster had. If the head is not ready, this sets no task and returns `None`.
pub(super) fn keep_deployed(seen: &Observed, out: &mut Outcome, member: &Member, role: Role) -> Option<Json> {
    let head = member.ready_head()?;
    let head_life = member.ready_head_life()?;
    let capacity = stored_status(seen, member)?.target_capacity;

    let own = policies::own_config(seen, out, member);
    let wanted = match &seen.serve_config {
        Ok(config) if role == Role::Target => config.clone(),
        // Any other cluster is sent its own config, and only so that its capacity can change.
        _ if capacity.is_some() => own.clone(),
        _ => None,
    };

    let blueprint = member.blueprint(seen.config);
    let dashboard = blueprint.dashboard(head)?;
    let proxy = if seen.spec.exclude_head_pod_from_serve_svc {
        None
    } else {
        Some(blueprint.serve_proxy(&dashboard))
    };
    let task = ServeTask {
        dashboard,
        proxy,
        config: wanted.as_ref().map(|config| at_capacity(config, capacity)),
        fallback: own.as_ref().map(|config| at_capacity(config, capacity)),
    };
    let is_accepted = member.report.is_some_and(|report| report.accepted == task.config);
    out.tasks.insert(head_life, task);

    if let Some(cause) = config_rejection(out, member) {
        let message = format!("RayCluster {}: {cause}", member.name());
        out.actions.warn("FailedToUpdateServeApplications", message);
    }
    match wanted {
        Some(config) if is_accepted => {
            if role == Role::Target {
                report_deployed(out, member, &config);
            }
            Some(config)
        }
        _ => own,
    }
}

/// Returns the part of the service's stored status that is about this cluster.
fn stored_status<'s>(seen: &'s Observed, member: &Member) -> Option<&'s ClusterServeStatus> {
    let status = &seen.service.status;
    [&status.active_service_status, &status.pending_service_status]
        .into_iter()
        .find(|cluster| cluster.ray_cluster_name == member.name())
}

/// Returns the config with the cluster's share of the capacity, if it has one.
fn at_capacity(config: &Json, capacity: Option<i32>) -> Json {
    let mut body = config.value();
    if let Some(capacity) = capacity {
        json_patch::merge(&mut body, &json!({"target_capacity": capacity}));
    }
    Json::of(&body)
}

fn report_deployed(out: &mut Outcome, member: &Member, config: &Json) {
    let hash = content_hash(&config.value());
    let message = format!("RayCluster {} has the config {}", member.name(), &hash[..8]);
    out.actions
        .report_once(Event::normal("UpdatedServeApplications", message));
}

/// Returns the task that this decision has set for the cluster's head.
fn task<'o>(out: &'o Outcome, member: &Member) -> Option<&'o ServeTask> {
    out.tasks.get(&member.ready_head_life()?)
}

/// Returns whether Serve has applications, all of them run, and Ray has accepted the task's config if it has one. This
/// is false until `keep_deployed` has set the cluster's task in this decision.
pub(super) fn is_running(out: &Outcome, member: &Member) -> bool {
    let (Some(task), Some(report), Some(serve)) = (task(out, member), member.report, member.serve()) else {
        return false;
    };
    let has_config = task.config.is_none() || task.config == report.accepted;
    let applications = &serve.applications;
    has_config && !applications.is_empty() && applications.values().all(ApplicationStatus::is_running)
}

/// Returns why Ray rejects the config that the cluster is to run, if it does.
pub(super) fn config_rejection(out: &Outcome, member: &Member) -> Option<Cause> {
    let (rejected, error) = member.report?.refused.as_ref()?;
    let wanted = task(out, member)?.config.as_ref()?;
    if wanted != rejected {
        return None;
    }
    Some(CauseKind::ServeConfigRejected.because(format!("Ray refuses the Serve config: {error}")))
}

/// Returns why the cluster's dashboard did not say how Serve is, if it was asked and did not.
pub(super) fn dashboard_cause(member: &Member) -> Option<Cause> {
    let Some(Err(error)) = &member.report?.serve else {
        return None;
    };
    Some(CauseKind::ServeNotReady.because(format!("Ray Serve is unavailable: {error}")))
}

/// Returns what, by Serve's answer, keeps the cluster's applications from running, beyond the time that it takes.
pub(super) fn applications_cause(out: &Outcome, member: &Member) -> Option<Cause> {
    let applications = &member.serve()?.applications;
    if let Some(rejection) = config_rejection(out, member) {
        return Some(rejection);
    }
    if applications.is_empty() && task(out, member)?.config.is_none() {
        return Some(CauseKind::ServeNotReady.because("It has no Serve config."));
    }
    applications
        .iter()
        .find_map(|(name, application)| application_cause(name, application))
}

/// Returns a cause for an application that does not run, from the first message of its deployments or else its own.
///
/// With no message there is no cause. An application that is only deploying has none, unless it is slow or its replicas
/// keep failing.
fn application_cause(name: &str, application: &ApplicationStatus) -> Option<Cause> {
    if application.is_running() {
        return None;
    }
    let deployments = application.serve_deployment_statuses.values();
    let mut messages = deployments
        .map(|deployment| &deployment.message)
        .chain([&application.message]);
    let message = messages.find(|message| !message.is_empty())?;
    let message = keep_end(message.trim(), CAUSE_BYTES);

    let status = application.status.as_str();
    let kind = match status {
        "DEPLOY_FAILED" => CauseKind::ServeDeployFailed,
        _ => CauseKind::ServeNotReady,
    };
    Some(kind.because(format!("The application {name} is {status}: {message}")))
}

/// Keeps the label current by which the serve Services select the head.
///
/// A worker's own probe asks its proxy. The head's cannot, since workers need the head before Serve runs.
pub(super) fn label_head(seen: &Observed, out: &mut Outcome, member: &Member) {
    let Some(head) = member.staying_head() else { return };
    let Some(serves) = should_head_serve(seen, out, member, head) else {
        return;
    };
    let label = serves.to_string();
    if head.metadata.label(keys::SERVE) == Some(&label) {
        return;
    }

    let body = json!({"metadata": {"labels": {keys::SERVE: label}}});
    let patch = Effect::patch(&Kind::POD, &head.metadata, body);
    let message = format!("Pod {} has {}={label}", head.metadata.name, keys::SERVE);
    let reasons = EventReasons {
        done: "UpdatedHeadPodServeLabel",
        failed: "FailedToUpdateHeadPodServeLabel",
    };
    let written = out.actions.write(patch, reasons, message);
    out.note(written);
}

/// Returns whether requests should go to the head, or `None` if its label is to stay as it is. A ready head that the
/// spec does not exclude serves while its proxy is healthy, and keeps its label until that is known.
fn should_head_serve(seen: &Observed, out: &Outcome, member: &Member, head: &Pod) -> Option<bool> {
    if !head.is_ready() {
        return Some(false);
    }
    if !seen.spec.exclude_head_pod_from_serve_svc {
        return member.report?.is_proxy_healthy;
    }
    // The exclusion may be part of the edit that is not acted on.
    if out.is_spec_held() { None } else { Some(false) }
}
