//! What a service asks of the Ray Serve in each of its clusters, and what it learns.

use std::collections::BTreeMap;

use rayprism_api::guest::Event;
use rayprism_api::service::ApplicationStatus;
use rayprism_api::text::keep_end;
use rayprism_api::{Json, Kind, keys};
use serde_json::json;

use super::{Member, Observed, Outcome};
use crate::names::content_hash;
use crate::{Dashboard, Effect};

const CAUSE_BYTES: usize = 1000;

/// Desired state for the task that follows one head.
#[derive(Clone, Debug, PartialEq)]
pub struct ServeTask {
    pub dashboard: Dashboard,
    /// Serve's proxy on the head, unless requests never go there.
    pub proxy: Option<Dashboard>,
    /// What Serve is to run.
    pub config: Option<Json>,
    /// What it is to run if it has no application, and there is no `config` that it accepts.
    pub fallback: Option<Json>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeReport {
    /// Once Ray has been asked. An error is why it did not say.
    pub serve: Option<Result<ServeState, String>>,
    /// The config that Ray last accepted from this process, before it said what is in `serve`.
    pub accepted: Option<Json>,
    /// A config that Ray refuses, and why.
    pub refused: Option<(Json, String)>,
    /// Whether the head's proxy takes requests, once that is known.
    pub is_proxy_healthy: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServeState {
    pub applications: BTreeMap<String, ApplicationStatus>,
    /// A config for those applications.
    pub deployed: Option<Json>,
}

/// By the life of a head.
pub type ServeReports = BTreeMap<String, ServeReport>;

/// Only the target gets the spec's config. Returns what is now the cluster's own, if Ray has confirmed it.
pub(super) fn keep_deployed(seen: &Observed, out: &mut Outcome, member: &Member, is_target: bool) -> Option<Json> {
    let (life, head, blueprint) = (member.head_life()?, member.ready_head()?, member.blueprint(seen.config));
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
    let own = member.own_config();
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
    if let Some(cause) = refusal(out, member) {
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
    out.tasks.get(&member.head_life()?)
}

pub(super) fn refusal(out: &Outcome, member: &Member) -> Option<String> {
    let (config, cause) = member.report?.refused.as_ref()?;
    (task(out, member)?.config.as_ref() == Some(config)).then(|| format!("Ray refuses the Serve config: {cause}"))
}

/// What keeps the cluster's applications from running, beyond the time that it takes. A dashboard that is silent
/// counts only with `needs_answer`, since requests do not pass through it.
pub(super) fn obstacle(out: &Outcome, member: &Member, needs_answer: bool) -> Option<String> {
    let serve = match member.report?.serve.as_ref()? {
        Ok(serve) => serve,
        Err(cause) => return needs_answer.then(|| format!("Ray Serve is unavailable: {cause}")),
    };
    // One that is only deploying has a message if it is slow, or its replicas keep failing.
    let troubled = serve
        .applications
        .iter()
        .filter(|(_, it)| !it.is_running())
        .find_map(|(name, application)| {
            let of_deployments = application
                .serve_deployment_statuses
                .values()
                .map(|deployment| &deployment.message);
            let message = of_deployments
                .chain([&application.message])
                .find(|message| !message.is_empty())?;
            Some(format!(
                "The application {name} is {}: {}",
                application.status,
                keep_end(message.trim(), CAUSE_BYTES)
            ))
        });
    let has_no_config = serve.applications.is_empty() && task(out, member)?.config.is_none();
    refusal(out, member)
        .or(troubled)
        .or(has_no_config.then(|| "It has no Serve config.".to_owned()))
}

/// A worker's own probe asks its proxy. The head's cannot, since workers need the head before Serve runs.
pub(super) fn label_head(seen: &Observed, out: &mut Outcome, member: &Member) {
    let Some(head) = member.head() else { return };
    let serves = match seen.spec.exclude_head_pod_from_serve_svc {
        _ if !head.is_ready() => Some(false),
        // It may be part of the edit that is not acted on.
        true if out.objection.is_some() => None,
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
        let refusal = out.actions.write(
            patch,
            ["UpdatedHeadPodServeLabel", "FailedToUpdateHeadPodServeLabel"],
            message,
        );
        out.note_obstacle(refusal);
    }
}
