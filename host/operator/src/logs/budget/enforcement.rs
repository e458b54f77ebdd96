//! The task that watches the saved logs, and deletes those that are over a limit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use rayprism_api::guest::Event;
use rayprism_api::{Kind, Phase, RayJob};
use rayprism_core::LogSaving;
use tokio::time::{Instant, sleep_until};

use super::choice::{self, Candidate, Limit, Limits, Outcome};
use super::ledger::{Ledger, RESOURCE_QUOTA, SavedLog};
use crate::engine::Applier;
use crate::kube::{Api, Filter, Result, Scope};
use crate::logs::tail::SIZE_LABEL;

/// Jobs often end together, so a change is acted on after this delay. It is well within the second after which a save
/// that a quota has forbidden is tried again.
const DEBOUNCE: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(15);

pub(crate) struct Budget {
    pub applier: Applier,
    pub settings: LogSaving,
    /// An empty list stands for all namespaces.
    pub namespaces: Vec<String>,
}

/// How a round of deletions went.
enum Round {
    Complete,
    /// Some request failed, so a limit may still be exceeded.
    Incomplete,
}

impl Budget {
    /// Watches the saved logs and the quotas, and deletes the logs that are over a limit shortly after each change. A
    /// round in which a request has failed is repeated after `RETRY_AFTER`.
    ///
    /// It runs for as long as this operator leads, but returns at once if no logs are saved to ConfigMaps.
    pub async fn enforce(&self) {
        if !self.settings.keeps_tails {
            return;
        }
        let scopes = self.scopes();
        let watch = |(index, scope)| self.api().watch(scope).map(move |event| (index, event));
        let mut events = stream::select_all(scopes.iter().enumerate().map(watch));
        let mut ledger = Ledger::new(&scopes);
        let mut next_round: Option<Instant> = None;
        loop {
            tokio::select! {
                biased;
                () = sleep_until(next_round.unwrap_or_else(Instant::now)), if next_round.is_some() => {
                    next_round = match self.delete_excess(&mut ledger).await {
                        Round::Complete => None,
                        Round::Incomplete => Some(Instant::now() + RETRY_AFTER),
                    };
                }
                Some((index, event)) = events.next() => {
                    let may_exceed_limit = ledger.ingest(index, event);
                    let soon = Instant::now() + DEBOUNCE;
                    if may_exceed_limit && next_round.is_none_or(|planned| soon < planned) {
                        next_round = Some(soon);
                    }
                }
                else => return,
            }
        }
    }

    fn api(&self) -> &dyn Api {
        &*self.applier.client.api
    }

    /// Returns the scopes of the logs and of the quotas.
    fn scopes(&self) -> Vec<Scope> {
        let namespaces = if self.namespaces.is_empty() {
            vec![None]
        } else {
            self.namespaces.iter().cloned().map(Some).collect()
        };
        let mut scopes = Vec::new();
        for namespace in namespaces {
            scopes.push(Scope {
                kind: Kind::CONFIG_MAP,
                namespace: namespace.clone(),
                filter: Filter::Metadata {
                    label: Some(SIZE_LABEL),
                },
            });
            scopes.push(Scope {
                kind: RESOURCE_QUOTA,
                namespace,
                filter: Filter::All,
            });
        }
        scopes
    }

    /// Deletes the logs that are over a limit. A request that fails does not hold up the others.
    async fn delete_excess(&self, ledger: &mut Ledger) -> Round {
        let mut round = Round::Complete;
        let mut limits = Limits {
            namespace_bytes: self.settings.namespace_budget_bytes,
            total_bytes: self.settings.total_budget_bytes,
            counts: BTreeMap::new(),
        };
        for (namespace, quota) in ledger.tight_quotas() {
            match self.count_other_config_maps(&namespace).await {
                Ok(others) => {
                    limits.counts.insert(namespace, choice::allowed_count(quota, others));
                }
                Err(error) => {
                    tracing::warn!(namespace, %error, "cannot count the ConfigMaps under a quota");
                    round = Round::Incomplete;
                }
            }
        }
        if limits.are_met_by(ledger.logs()) {
            return round;
        }

        let candidates = ledger.logs().map(|log| self.candidate(log)).collect();
        for (log, limit) in choice::excess(candidates, &limits) {
            match self.delete(&log, limit).await {
                Ok(()) => ledger.forget(&log),
                Err(error) => {
                    tracing::warn!(namespace = log.namespace, name = log.name, %error, "cannot delete an old log");
                    round = Round::Incomplete;
                }
            }
        }
        round
    }

    /// Counts the ConfigMaps that are not logs. A quota's own count lags behind deletions, and trusting it would cost
    /// further logs.
    async fn count_other_config_maps(&self, namespace: &str) -> Result<u64> {
        let scope = Scope {
            kind: Kind::CONFIG_MAP,
            namespace: Some(namespace.to_owned()),
            filter: Filter::Metadata { label: None },
        };
        let config_maps = self.api().list(&scope).await?;
        let others = config_maps
            .iter()
            .filter(|config_map| SavedLog::from_metadata(&config_map.metadata).is_none());
        Ok(others.count() as u64)
    }

    /// Returns the log's job, unless that has gone or another has taken its name.
    fn job_of(&self, log: &SavedLog) -> Option<Arc<RayJob>> {
        let target = Kind::RAY_JOB.named(&log.namespace, &log.job);
        let job = self.applier.client.cache.get(&target)?.try_as_job();
        job.filter(|job| job.metadata.uid == log.job_uid)
    }

    /// Ranks a log for deletion, by the present phase and end time of its job. All attempts of a job get that phase.
    fn candidate(&self, log: &SavedLog) -> Candidate {
        let mut candidate = Candidate {
            log: log.clone(),
            outcome: Outcome::Gone,
            written: log.created,
        };
        let Some(job) = self.job_of(log) else {
            return candidate;
        };
        candidate.outcome = match job.status.phase {
            Phase::Complete => Outcome::Succeeded,
            Phase::Failed | Phase::Suspended | Phase::ValidationFailed => Outcome::Unsuccessful,
            _ => Outcome::Running,
        };
        // A long job's ConfigMap may be much older than its last line.
        if let Some(ended) = &job.status.end_time {
            candidate.written = log.created.max(ended.0);
        }
        candidate
    }

    /// Deletes a log's ConfigMap, counts that in the metrics, and gives its job an event. A ConfigMap that has gone
    /// already is a success, and is not reported.
    async fn delete(&self, log: &SavedLog, limit: Limit) -> Result<()> {
        let target = Kind::CONFIG_MAP.named(&log.namespace, &log.name);
        match self.api().delete_in_background(&target, &log.uid).await {
            Ok(()) => {}
            Err(error) if error.is_not_found() => return Ok(()),
            Err(error) => return Err(error),
        }
        self.applier.metrics.log_dropped(&log.namespace, limit.label());
        if let Some(job) = self.job_of(log) {
            let message = format!("Deleted its saved log, ConfigMap {}, {}", log.name, limit.purpose());
            let event = Event::normal("DeletedSavedLog", message);
            self.applier.recorder.record(&Kind::RAY_JOB, &job.metadata, event);
        }
        Ok(())
    }
}
