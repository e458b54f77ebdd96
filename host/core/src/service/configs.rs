//! Which Serve config a cluster is to run, which counts as its own, and taking back an edit that fails.
//!
//! A cluster's *own* config is the last one that ran there. It is stored before any other is sent, so that there is
//! always one to go back to.

use rayprism_api::service::{ProxyOptions, changed_applications, spelled_like};
use rayprism_api::{Json, keys};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::applications;
use super::fit::Origin;
use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::plan::Role;
use super::policies;
use crate::cause::{Cause, CauseKind};
use crate::names::content_hash;

/// The configs of one cluster, without its share of the capacity.
pub(super) struct Configs {
    /// The cluster's own config, as far as the policies let it be deployed.
    pub own: Option<Json>,
    /// What is to be sent to Serve. With `None`, Serve goes on with what it has.
    pub wanted: Option<Json>,
}

/// An edit that has failed on a cluster. This is stored data: add only optional fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TakenBack {
    /// The hash of the text of `serveConfigV2`. So any edit to that text, even of a comment, is tried.
    config_hash: String,
    /// Which application failed, and how.
    message: String,
}

impl Configs {
    pub fn of(seen: &Observed, out: &mut Outcome, member: &Member, role: Role) -> Self {
        let own = policies::own_config(seen, out, member);
        let wanted = match seen.spec_config() {
            Some(_) if role == Role::Target && TakenBack::of(seen, member).is_some() => own.clone(),
            Some(_) if role == Role::Target && has_unstored_config(member) => None,
            Some(config) if role == Role::Target => Some(with_own_proxy_options(out, member, config, own.as_ref())),
            // Any other cluster is sent only its own config: to change its capacity, or since an earlier edit has
            // failed.
            _ if seen.capacity_of(member).is_some() || runs_failed_edit(member, own.as_ref()) => own.clone(),
            _ => None,
        };
        Self { own, wanted }
    }

    /// Returns the config that is the cluster's own once Serve has accepted the wanted one. A cluster that has requests
    /// and a config to go back to keeps that until the edit runs.
    pub fn own_after_acceptance(&self, member: &Member) -> Option<&Json> {
        if member.is_unused() || member.stored_config().is_none() || self.does_edit_run(member) {
            self.wanted.as_ref()
        } else {
            self.own.as_ref()
        }
    }

    /// Returns whether every application runs that the wanted config adds or changes. Trouble with any other is not the
    /// edit's doing.
    fn does_edit_run(&self, member: &Member) -> bool {
        let Some(serve) = member.serve() else { return false };
        if serve.is_running() {
            return true;
        }
        let (Some(own), Some(wanted)) = (&self.own, &self.wanted) else {
            return false;
        };
        let changed = changed_applications(own, wanted);
        let mut applications = serve.applications.iter();
        applications.all(|(name, application)| application.is_running() || !changed.contains(name))
    }
}

/// Returns whether Serve may run a config that is stored nowhere, such as the one that KubeRay sent.
fn has_unstored_config(member: &Member) -> bool {
    if member.is_unused() || member.origin == Origin::Service || member.stored_config().is_some() {
        return false;
    }
    let is_ours = member.report.is_some_and(|report| report.accepted.is_some());
    !is_ours && member.serve().is_none_or(|serve| serve.deployed.is_some())
}

/// Returns the spec's config. If that changes the proxies' options, which on a target means that upgrades are off, this
/// warns, and puts the cluster's own options back. The next head would otherwise listen where no Service leads.
fn with_own_proxy_options(out: &mut Outcome, member: &Member, config: &Json, own: Option<&Json>) -> Json {
    if !member.comparison.has_other_proxy_options {
        return config.clone();
    }
    let Some(own) = own else { return config.clone() };
    let message = "The edit to proxy_location, http_options or grpc_options is left out: it needs a new cluster, and \
                   upgrades are off.";
    out.actions.warn("FailedToUpdateServeApplications", message);
    out.note(Err(CauseKind::ServeConfigRejected.because(message)));
    ProxyOptions::of(own).put_into(config)
}

/// Returns whether an application has failed to deploy, under another config than the cluster's own.
fn runs_failed_edit(member: &Member, own: Option<&Json>) -> bool {
    // Comparing configs is costly, and most of the time all runs.
    let troubled = member.serve().filter(|serve| !serve.is_running());
    match (own, troubled.and_then(|serve| serve.deployed.as_ref())) {
        (Some(own), Some(deployed)) => failure_of_edit(member, own, &spelled_like(deployed, own, None)).is_some(),
        _ => false,
    }
}

/// Describes an application that `edited` adds or changes, and that has failed to deploy. One that fails with its
/// config unchanged is no reason to take an edit back.
fn failure_of_edit(member: &Member, own: &Json, edited: &Json) -> Option<String> {
    let applications = &member.serve()?.applications;
    let mut failed = applications
        .iter()
        .filter(|(_, application)| application.has_failed_to_deploy())
        .peekable();
    // Comparing configs is costly, and most of the time nothing has failed.
    failed.peek()?;
    let changed = changed_applications(own, edited);
    let (name, application) = failed.find(|(name, _)| changed.contains(*name))?;
    Some(applications::describe(name, application))
}

impl TakenBack {
    /// Reads the record on a cluster, if it is about the spec's present config.
    pub fn of(seen: &Observed, member: &Member) -> Option<Self> {
        let record: Self = serde_json::from_str(member.metadata().annotation(keys::TAKEN_BACK)?).ok()?;
        (record.config_hash == hash_of_spec_config(seen)).then_some(record)
    }

    /// Returns a new record if the wanted config, which Serve has accepted, is an edit that has failed. The cluster's
    /// own config is sent once the record is stored.
    pub fn if_failed(seen: &Observed, member: &Member, configs: &Configs) -> Option<Self> {
        if member.is_unused() || member.stored_config().is_none() {
            return None;
        }
        let message = failure_of_edit(member, configs.own.as_ref()?, configs.wanted.as_ref()?)?;
        Some(Self {
            config_hash: hash_of_spec_config(seen),
            message,
        })
    }

    pub fn cause(&self) -> Cause {
        CauseKind::ServeConfigTakenBack.because(format!(
            "The edit to serveConfigV2 has failed, so the last config that ran is deployed again. {}",
            self.message
        ))
    }
}

fn hash_of_spec_config(seen: &Observed) -> String {
    content_hash(&json!(seen.spec.serve_config_v2))
}
