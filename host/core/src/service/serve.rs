//! What a service asks of the Ray Serve in each of its clusters, and what it learns.

use rayprism_api::guest::Event;
use rayprism_api::service::ApplicationStatus;
use rayprism_api::text::keep_end;
use rayprism_api::{Json, Kind, keys};
use serde_json::json;

use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::policies;
use super::serve_task::ServeTask;
use crate::actions::EventReasons;
use crate::cause::{Cause, CauseKind};
use crate::decision::Effect;
use crate::names::content_hash;

const CAUSE_BYTES: usize = 1000;

/// Only the target gets the spec's config. Returns what is now the cluster's own, if Ray has confirmed it.
pub(super) fn keep_deployed(seen: &Observed, out: &mut Outcome, member: &Member, is_target: bool) -> Option<Json> {
    let (life, head, blueprint) = (
        member.ready_head_life()?,
        member.ready_head()?,
        member.blueprint(seen.config),
    );
    let statuses = [
        &seen.service.status.active_service_status,
        &seen.service.status.pending_service_status,
    ];
    let capacity = statuses
        .into_iter()
        .find(|it| it.ray_cluster_name == member.name())?
        .target_capacity;
    let at_capacity = |config: Json| {
        let mut body = config.value();
        capacity.inspect(|capacity| json_patch::merge(&mut body, &json!({"target_capacity": capacity})));
        Json::of(&body)
    };
    let own = policies::own_config(seen, out, member);
    let wanted = match &seen.serve_config {
        Ok(config) if is_target => config.clone(),
        _ => own.clone().filter(|_| capacity.is_some()),
    };
    let dashboard = blueprint.dashboard(head)?;
    let task = ServeTask {
        proxy: (!seen.spec.exclude_head_pod_from_serve_svc).then(|| blueprint.serve_proxy(&dashboard)),
        config: wanted.clone().map(at_capacity),
        fallback: own.clone().map(at_capacity),
        dashboard,
    };
    let is_accepted = task.config.is_some() && member.report.is_some_and(|report| report.accepted == task.config);
    out.tasks.insert(life, task);
    if let Some(cause) = config_rejection(out, member) {
        out.actions.warn(
            "FailedToUpdateServeApplications",
            format!("RayCluster {}: {cause}", member.name()),
        );
    }
    let accepted = wanted.filter(|_| is_accepted);
    if let Some(config) = accepted.as_ref().filter(|_| is_target) {
        let message = format!(
            "RayCluster {} has the config {}",
            member.name(),
            &content_hash(&config.value())[..8]
        );
        out.actions
            .report_once(Event::normal("UpdatedServeApplications", message));
    }
    accepted.or(own)
}

/// Whether Serve has the cluster's config, and every application runs.
pub(super) fn is_running(out: &Outcome, member: &Member) -> bool {
    let Some(((task, report), serve)) = task(out, member).zip(member.report).zip(member.serve()) else {
        return false;
    };
    (task.config.is_none() || task.config == report.accepted)
        && !serve.applications.is_empty()
        && serve.applications.values().all(ApplicationStatus::is_running)
}

fn task<'o>(out: &'o Outcome, member: &Member) -> Option<&'o ServeTask> {
    out.tasks.get(&member.ready_head_life()?)
}

/// Returns why Ray rejects the config that the cluster is to run, if it does.
pub(super) fn config_rejection(out: &Outcome, member: &Member) -> Option<Cause> {
    let (config, error) = member.report?.refused.as_ref()?;
    if task(out, member)?.config.as_ref() != Some(config) {
        return None;
    }
    Some(CauseKind::ServeConfigRejected.because(format!("Ray refuses the Serve config: {error}")))
}

/// Returns what keeps the cluster's applications from running, beyond the time that it takes. A dashboard that is
/// silent counts only with `needs_answer`, since requests do not pass through it.
pub(super) fn cause(out: &Outcome, member: &Member, needs_answer: bool) -> Option<Cause> {
    let serve = match member.report?.serve.as_ref()? {
        Ok(serve) => serve,
        Err(_) if !needs_answer => return None,
        Err(error) => return Some(CauseKind::ServeNotReady.because(format!("Ray Serve is unavailable: {error}"))),
    };
    if let Some(rejection) = config_rejection(out, member) {
        return Some(rejection);
    }
    if serve.applications.is_empty() && task(out, member)?.config.is_none() {
        return Some(CauseKind::ServeNotReady.because("It has no Serve config."));
    }
    serve
        .applications
        .iter()
        .find_map(|(name, application)| application_cause(name, application))
}

/// An application that is only deploying has no message, unless it is slow or its replicas keep failing.
fn application_cause(name: &str, application: &ApplicationStatus) -> Option<Cause> {
    if application.is_running() {
        return None;
    }
    let of_deployments = application
        .serve_deployment_statuses
        .values()
        .map(|deployment| &deployment.message);
    let message = of_deployments
        .chain([&application.message])
        .find(|message| !message.is_empty())?;
    let status = &application.status;
    let kind = if status == "DEPLOY_FAILED" {
        CauseKind::ServeDeployFailed
    } else {
        CauseKind::ServeNotReady
    };
    Some(kind.because(format!(
        "The application {name} is {status}: {}",
        keep_end(message.trim(), CAUSE_BYTES)
    )))
}

/// A worker's own probe asks its proxy. The head's cannot, since workers need the head before Serve runs.
pub(super) fn label_head(seen: &Observed, out: &mut Outcome, member: &Member) {
    let Some(head) = member.staying_head() else { return };
    let serves = match seen.spec.exclude_head_pod_from_serve_svc {
        _ if !head.is_ready() => Some(false),
        // It may be part of the edit that is not acted on.
        true if out.spec_error.is_some() => None,
        true => Some(false),
        false => member.report.and_then(|it| it.is_proxy_healthy),
    };
    if let Some(label) = serves
        .map(|it| it.to_string())
        .filter(|it| head.metadata.label(keys::SERVE) != Some(it))
    {
        let patch = Effect::patch(
            &Kind::POD,
            &head.metadata,
            json!({"metadata": {"labels": {keys::SERVE: label}}}),
        );
        let message = format!("Pod {} has {}={label}", head.metadata.name, keys::SERVE);
        let reasons = EventReasons {
            done: "UpdatedHeadPodServeLabel",
            failed: "FailedToUpdateHeadPodServeLabel",
        };
        let written = out.actions.write(patch, reasons, message);
        out.note(written);
    }
}
