//! Which logs go when there are too many.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::ledger::SavedLog;

pub(super) struct Limits {
    pub namespace_bytes: u64,
    pub total_bytes: u64,
    /// How many logs fit under a quota, for each namespace where that may be too few.
    pub counts: BTreeMap<String, u64>,
}

impl Limits {
    pub fn are_met_by<'a>(&self, logs: impl Iterator<Item = &'a SavedLog>) -> bool {
        let usages = usage_by_namespace(logs);
        let total_bytes: u64 = usages.values().map(|usage| usage.bytes).sum();
        let is_any_namespace_over = usages
            .iter()
            .any(|(namespace, usage)| self.exceeded_by(namespace, usage).is_some());
        total_bytes <= self.total_bytes && !is_any_namespace_over
    }

    /// Returns the first of a namespace's own limits that its usage exceeds.
    fn exceeded_by(&self, namespace: &str, usage: &Usage) -> Option<Limit> {
        if self.counts.get(namespace).is_some_and(|allowed| usage.count > *allowed) {
            Some(Limit::Quota)
        } else if usage.bytes > self.namespace_bytes {
            Some(Limit::Namespace)
        } else {
            None
        }
    }
}

/// Returns how many logs a namespace may have under its quota on ConfigMaps.
///
/// Logs get half of the places that the other ConfigMaps leave, so as many places stay free as the logs take.
pub(super) fn allowed_count(quota: u64, other_config_maps: u64) -> u64 {
    quota.saturating_sub(other_config_maps) / 2
}

/// The limit for whose sake a log goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Limit {
    Quota,
    Namespace,
    Total,
}

impl Limit {
    /// Returns the limit's name in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Quota => "quota",
            Self::Namespace => "namespace",
            Self::Total => "total",
        }
    }

    /// Returns the words with which an event explains a deletion.
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Quota => "to leave room under the namespace's quota on ConfigMaps",
            Self::Namespace => "to keep the namespace's logs within --namespace-log-budget",
            Self::Total => "to keep all logs within --log-budget",
        }
    }
}

/// What has become of a log's job. The logs of an earlier variant go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Gone,
    Succeeded,
    Unsuccessful,
    Running,
}

/// A log, with what decides its place in the order of deletion.
pub(super) struct Candidate {
    pub log: SavedLog,
    pub outcome: Outcome,
    /// When its last line was written, as nearly as we know.
    pub written: Timestamp,
}

#[derive(Default)]
struct Usage {
    count: u64,
    bytes: u64,
}

fn usage_by_namespace<'a>(logs: impl Iterator<Item = &'a SavedLog>) -> BTreeMap<&'a str, Usage> {
    let mut usages = BTreeMap::<&str, Usage>::new();
    for log in logs {
        let usage = usages.entry(&log.namespace).or_default();
        usage.count += 1;
        usage.bytes += log.bytes;
    }
    usages
}

/// Returns the logs to delete, each with the limit that it exceeds.
///
/// Each namespace is brought within its own limits first, so that its excess costs no other namespace a log.
pub(super) fn excess(candidates: Vec<Candidate>, limits: &Limits) -> Vec<(SavedLog, Limit)> {
    let logs = in_order_of_deletion(candidates);
    let mut usages = usage_by_namespace(logs.iter());
    let mut to_delete = Vec::new();
    let mut remaining = Vec::new();
    for log in &logs {
        let usage = usages.entry(&log.namespace).or_default();
        match limits.exceeded_by(&log.namespace, usage) {
            Some(limit) => {
                usage.count -= 1;
                usage.bytes -= log.bytes;
                to_delete.push((log.clone(), limit));
            }
            None => remaining.push(log),
        }
    }

    let mut total_bytes: u64 = remaining.iter().map(|log| log.bytes).sum();
    for log in remaining {
        if total_bytes <= limits.total_bytes {
            break;
        }
        total_bytes -= log.bytes;
        to_delete.push((log.clone(), Limit::Total));
    }
    to_delete
}

/// Sorts the logs by their outcome, and then oldest first.
///
/// In each namespace, the newest log of a job that has ended ranks with the running ones. A budget that is full of old
/// failures would otherwise have no room for the job that has just succeeded.
fn in_order_of_deletion(mut candidates: Vec<Candidate>) -> Vec<SavedLog> {
    candidates.sort_by_key(|candidate| (candidate.written, candidate.log.created));
    let mut last_ended = BTreeMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        if matches!(candidate.outcome, Outcome::Succeeded | Outcome::Unsuccessful) {
            last_ended.insert(candidate.log.namespace.clone(), index);
        }
    }
    for index in last_ended.into_values() {
        candidates[index].outcome = Outcome::Running;
    }
    // The sort is stable, so logs of one outcome stay in the order of their age.
    candidates.sort_by_key(|candidate| candidate.outcome);
    candidates.into_iter().map(|candidate| candidate.log).collect()
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    /// The logs have one byte each, and are given oldest first. Each name begins with its namespace's letter.
    fn deleted(logs: &[(&str, Outcome)], namespace_bytes: u64, total_bytes: u64, count_in_a: u64) -> Vec<String> {
        let candidate = |(age, (name, outcome)): (i64, &(&str, Outcome))| {
            let namespace = name[..1].to_owned();
            let log = SavedLog {
                namespace,
                name: (*name).to_owned(),
                bytes: 1,
                ..SavedLog::default()
            };
            Candidate {
                log,
                outcome: *outcome,
                written: Timestamp::constant(age, 0),
            }
        };
        let mut candidates: Vec<_> = (0..).zip(logs).map(candidate).collect();
        candidates.reverse();
        let limits = Limits {
            namespace_bytes,
            total_bytes,
            counts: [("a".to_owned(), count_in_a)].into(),
        };
        let are_met = limits.are_met_by(candidates.iter().map(|candidate| &candidate.log));
        let excess = excess(candidates, &limits);
        assert_eq!(are_met, excess.is_empty());
        excess
            .iter()
            .map(|(log, limit)| format!("{} {}", log.name, limit.label()))
            .collect()
    }

    #[test]
    fn the_oldest_go_and_those_of_successful_jobs_first() {
        let logs = [
            ("a1", Running),
            ("a2", Unsuccessful),
            ("a3", Succeeded),
            ("a4", Succeeded),
            ("a5", Gone),
            ("a6", Unsuccessful),
        ];
        assert!(deleted(&logs, 6, 6, 6).is_empty());
        assert_eq!(
            deleted(&logs, 2, 6, 6),
            ["a5 namespace", "a3 namespace", "a4 namespace", "a2 namespace"]
        );
    }

    #[test]
    fn old_failures_do_not_crowd_out_the_latest_success() {
        let logs = [("a1", Unsuccessful), ("a2", Unsuccessful), ("a3", Succeeded)];
        assert_eq!(deleted(&logs, 2, 9, 9), ["a1 namespace"]);
    }

    #[test]
    fn one_namespaces_excess_costs_another_nothing() {
        let logs = ["b1", "b2", "a1", "a2", "a3", "a4"].map(|name| (name, Succeeded));
        assert_eq!(deleted(&logs, 2, 4, 9), ["a1 namespace", "a2 namespace"]);
        assert_eq!(deleted(&logs, 9, 9, 3), ["a1 quota"]);
        assert_eq!(deleted(&logs, 3, 3, 9), ["a1 namespace", "b1 total", "a2 total"]);
    }

    #[test]
    fn logs_leave_as_many_places_free_as_they_take() {
        assert_eq!([1, 8, 9, 12].map(|others| allowed_count(10, others)), [4, 1, 0, 0]);
    }
}
