//! Keeps the logs in ConfigMaps from filling etcd, or a namespace's quota.
//!
//! One task on the leader watches the logs' metadata and the quotas, and deletes logs as `choice.rs` says. It saves
//! nothing of its own, so a restart loses nothing, and no job waits for it.

mod choice;
mod ledger;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use rayprism_api::guest::Event;
use rayprism_api::{Kind, Phase, RayJob};
use rayprism_core::LogSaving;
use tokio::time::{Instant, sleep_until};

use self::choice::{Candidate, Limit, Outcome};
use self::ledger::{Ledger, SavedLog};
use super::tail::SIZE;
use crate::engine::Applier;
use crate::kube::{Filter, Result, Scope};

/// Jobs often end together. This is well within the second after which a save that a quota refused is tried again.
const GATHERING: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(15);

pub(crate) struct Budget {
    pub applier: Applier,
    pub settings: LogSaving,
    /// Empty for all.
    pub namespaces: Vec<String>,
}

impl Budget {
    /// Runs for as long as this operator leads.
    pub async fn enforce(&self) {
        if !self.settings.keeps_tails {
            return;
        }
        let scopes = self.scopes();
        let watch = |(index, scope)| self.applier.client.api.watch(scope).map(move |event| (index, event));
        let mut events = futures::stream::select_all(scopes.iter().enumerate().map(watch));
        let mut ledger = Ledger::new(&scopes);
        let mut due: Option<Instant> = None;
        loop {
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    let is_done = self.trim(&mut ledger).await;
                    due = (!is_done).then(|| Instant::now() + RETRY_AFTER);
                }
                Some((index, event)) = events.next() => {
                    if ledger.ingest(index, event) {
                        let soon = Instant::now() + GATHERING;
                        due = Some(due.map_or(soon, |due| due.min(soon)));
                    }
                }
                else => return,
            }
        }
    }

    fn scopes(&self) -> Vec<Scope> {
        let mut namespaces: Vec<_> = self.namespaces.iter().cloned().map(Some).collect();
        if namespaces.is_empty() {
            namespaces.push(None);
        }
        let of_namespace = |namespace: Option<String>| {
            let logs = Filter::Metadata { label: Some(SIZE) };
            [
                Scope {
                    kind: Kind::CONFIG_MAP,
                    namespace: namespace.clone(),
                    filter: logs,
                },
                Scope {
                    kind: ledger::RESOURCE_QUOTA,
                    namespace,
                    filter: Filter::All,
                },
            ]
        };
        namespaces.into_iter().flat_map(of_namespace).collect()
    }

    /// Deletes the logs that are over a limit. Returns whether every request went through.
    async fn trim(&self, ledger: &mut Ledger) -> bool {
        let mut is_done = true;
        let mut counts = BTreeMap::new();
        for (namespace, hard) in ledger.tight_quotas() {
            match self.count_other_config_maps(&namespace).await {
                Ok(others) => _ = counts.insert(namespace, choice::allowed_count(hard, others)),
                Err(error) => {
                    tracing::warn!(namespace, %error, "cannot count the ConfigMaps under a quota");
                    is_done = false;
                }
            }
        }
        let limits = choice::Limits {
            namespace_bytes: self.settings.namespace_budget_bytes,
            total_bytes: self.settings.total_budget_bytes,
            counts,
        };
        if limits.are_met_by(ledger.logs()) {
            return is_done;
        }
        let candidates = ledger.logs().map(|log| self.candidate(log)).collect();
        for (log, limit) in choice::excess(candidates, &limits) {
            match self.delete(&log, limit).await {
                Ok(()) => ledger.forget(&log),
                Err(error) => {
                    tracing::warn!(namespace = log.namespace, name = log.name, %error, "cannot delete an old log");
                    is_done = false;
                }
            }
        }
        is_done
    }

    /// A quota's own count lags behind deletions, and trusting it would cost further logs.
    async fn count_other_config_maps(&self, namespace: &str) -> Result<u64> {
        let filter = Filter::Metadata { label: None };
        let scope = Scope {
            kind: Kind::CONFIG_MAP,
            namespace: Some(namespace.to_owned()),
            filter,
        };
        let all = self.applier.client.api.list(&scope).await?;
        Ok(all
            .iter()
            .filter(|config_map| SavedLog::of(&config_map.metadata).is_none())
            .count() as u64)
    }

    fn job_of(&self, log: &SavedLog) -> Option<Arc<RayJob>> {
        let job = self
            .applier
            .client
            .cache
            .get(&Kind::RAY_JOB.named(&log.namespace, &log.job))?
            .try_as_job()?;
        (job.metadata.uid == log.job_uid).then_some(job)
    }

    fn candidate(&self, log: &SavedLog) -> Candidate {
        let job = self.job_of(log);
        let outcome = match job.as_ref().map(|job| job.status.phase) {
            None => Outcome::Gone,
            Some(Phase::Complete) => Outcome::Succeeded,
            Some(Phase::Failed | Phase::Suspended | Phase::ValidationFailed) => Outcome::Unsuccessful,
            Some(_) => Outcome::Running,
        };
        // A long job's ConfigMap may be much older than its last line.
        let ended = job.and_then(|job| job.status.end_time.clone());
        let written = ended.map_or(log.created, |ended| ended.0.max(log.created));
        Candidate {
            log: log.clone(),
            outcome,
            written,
        }
    }

    async fn delete(&self, log: &SavedLog, limit: Limit) -> Result<()> {
        let Applier {
            client,
            recorder,
            metrics,
            ..
        } = &self.applier;
        match client
            .api
            .delete(&Kind::CONFIG_MAP.named(&log.namespace, &log.name), &log.uid, false)
            .await
        {
            Err(error) if error.code == 404 => return Ok(()),
            deleted => deleted?,
        }
        metrics.log_dropped(&log.namespace, limit.label());
        if let Some(job) = self.job_of(log) {
            let message = format!("Deleted its saved log, ConfigMap {}, {}", log.name, limit.purpose());
            recorder.record(&Kind::RAY_JOB, &job.metadata, Event::normal("DeletedSavedLog", message));
        }
        Ok(())
    }
}
