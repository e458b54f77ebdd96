//! What a service asks of the Ray Serve in each of its clusters, and what it learns.

use rayprism_api::Json;
use rayprism_api::guest::Event;
use rayprism_api::service::PromotionProbe;
use serde_json::json;

use super::configs::{Configs, TakenBack};
use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Role;
use super::serve_task::{Drain, ServeTask};
use crate::cause::{Cause, CauseKind};
use crate::names::content_hash;

/// What has been learned from a cluster's Serve, and is to be stored.
#[derive(Default)]
pub(super) struct Learned {
    /// The config that counts as the cluster's own from now on.
    pub own_config: Option<Json>,
    /// An edit that has just been found to fail.
    pub failed_edit: Option<TakenBack>,
}

/// Adds the task for the cluster's head to `out.tasks`, unless the head is not ready. This also warns if Ray has
/// rejected the config, and reports once that the target has accepted the spec's.
pub(super) fn keep_deployed(seen: &Observed, out: &mut Outcome, member: &Member, role: Role) -> Learned {
    let Some((head_life, idle_task)) = idle_task(seen, member) else {
        return Learned::default();
    };
    let configs = Configs::of(seen, out, member, role);
    let capacity = seen.capacity_of(member);
    let task = ServeTask {
        should_watch_proxy: !seen.spec.exclude_head_pod_from_serve_svc,
        config: configs.wanted.as_ref().map(|config| at_capacity(config, capacity)),
        fallback: configs.own.as_ref().map(|config| at_capacity(config, capacity)),
        probe: probe_for(seen, member, role).cloned(),
        // A cluster that has been retired is in use again.
        drain: member.drain_deadline().map(Drain::Stop),
        ..idle_task
    };
    out.tasks.insert(head_life, task);

    if let Some(cause) = config_rejection(out, member) {
        let message = format!("RayCluster {}: {cause}", member.name());
        out.actions.warn("FailedToUpdateServeApplications", message);
    }
    match &configs.wanted {
        Some(config) if role == Role::Target && has_config(out, member) => {
            report_deployed(out, member, config);
            Learned {
                own_config: configs.own_after_acceptance(member).cloned(),
                failed_edit: TakenBack::if_failed(seen, member, &configs),
            }
        }
        _ => Learned {
            own_config: configs.own,
            failed_edit: None,
        },
    }
}

/// Returns a task that only asks how Serve is, with the key of its answers. A head that is not ready gets none.
pub(super) fn idle_task(seen: &Observed, member: &Member) -> Option<(String, ServeTask)> {
    let blueprint = member.blueprint(seen.config);
    let dashboard = blueprint.dashboard(member.ready_head()?)?;
    let task = ServeTask {
        proxy: blueprint.serve_proxy(&dashboard),
        dashboard,
        should_watch_proxy: false,
        config: None,
        fallback: None,
        probe: None,
        drain: None,
    };
    Some((member.ready_head_life()?, task))
}

/// Returns the promotion probe, if this cluster is to take over. One with no capacity has no replica that could answer.
fn probe_for<'s>(seen: &'s Observed, member: &Member, role: Role) -> Option<&'s PromotionProbe> {
    if role == Role::Target && seen.is_pending(member) && seen.capacity_of(member) != Some(0) {
        seen.settings.promotion_probe.as_ref()
    } else {
        None
    }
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
pub(super) fn task<'o>(out: &'o Outcome, member: &Member) -> Option<&'o ServeTask> {
    out.tasks.get(&member.ready_head_life()?)
}

/// Returns whether Serve has accepted the task's config, if the task has one. This and the functions below need the
/// task that `keep_deployed` sets in this decision.
pub(super) fn has_config(out: &Outcome, member: &Member) -> bool {
    match (task(out, member), member.report) {
        (Some(task), Some(report)) => task.config.is_none() || task.config == report.accepted,
        _ => false,
    }
}

/// Returns whether Serve has the task's config, and all of its applications run.
pub(super) fn is_running(out: &Outcome, member: &Member) -> bool {
    has_config(out, member) && member.serve().is_some_and(|serve| serve.is_running())
}

/// Returns whether a pending cluster has shown that it can serve: its applications run with some capacity, and it has
/// passed any promotion probe.
pub(super) fn is_proven(seen: &Observed, out: &Outcome, member: &Member) -> bool {
    let has_passed = seen.settings.promotion_probe.is_none() || probe_result(out, member).is_some_and(Result::is_ok);
    is_running(out, member) && seen.capacity_of(member) != Some(0) && has_passed
}

fn probe_result<'m>(out: &Outcome, member: &'m Member) -> Option<&'m Result<(), String>> {
    let (sent, result) = member.report?.probed.as_ref()?;
    (task(out, member)?.probe.as_ref() == Some(sent)).then_some(result)
}

/// Returns why the cluster fails the promotion probe, if it does.
pub(super) fn probe_cause(out: &Outcome, member: &Member) -> Option<Cause> {
    let error = probe_result(out, member)?.as_ref().err()?;
    Some(CauseKind::PromotionProbeFailed.because(format!("It fails the promotion probe: {error}.")))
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
