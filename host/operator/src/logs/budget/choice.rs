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

/// The limit for whose sake a log goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Limit {
    Quota,
    Namespace,
    Total,
}

/// What has become of a log's job. The logs of an earlier variant go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Gone,
    Succeeded,
    Unsuccessful,
    Running,
}

pub(super) struct Candidate {
    pub log: SavedLog,
    pub outcome: Outcome,
    pub written: Timestamp,
}

#[derive(Default)]
struct Usage {
    count: u64,
    bytes: u64,
}

/// Logs get half of the places that other ConfigMaps leave under a quota, so as many stay free as they take.
pub(super) fn allowed_count(hard: u64, others: u64) -> u64 {
    hard.saturating_sub(others) / 2
}

impl Limit {
    /// Its name in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Quota => "quota",
            Self::Namespace => "namespace",
            Self::Total => "total",
        }
    }

    pub fn purpose(self) -> &'static str {
        match self {
            Self::Quota => "to leave room under the namespace's quota on ConfigMaps",
            Self::Namespace => "to keep the namespace's logs within --namespace-log-budget",
            Self::Total => "to keep all logs within --log-budget",
        }
    }
}

impl Limits {
    pub fn are_met_by<'a>(&self, logs: impl Iterator<Item = &'a SavedLog>) -> bool {
        let usages = usages(logs);
        let total: u64 = usages.values().map(|usage| usage.bytes).sum();
        total <= self.total_bytes
            && usages
                .iter()
                .all(|(namespace, usage)| self.exceeded(namespace, usage).is_none())
    }

    fn exceeded(&self, namespace: &str, usage: &Usage) -> Option<Limit> {
        if self.counts.get(namespace).is_some_and(|allowed| usage.count > *allowed) {
            return Some(Limit::Quota);
        }
        (usage.bytes > self.namespace_bytes).then_some(Limit::Namespace)
    }
}

fn usages<'a>(logs: impl Iterator<Item = &'a SavedLog>) -> BTreeMap<&'a str, Usage> {
    let mut usages = BTreeMap::<&str, Usage>::new();
    for log in logs {
        let usage = usages.entry(&log.namespace).or_default();
        usage.count += 1;
        usage.bytes += log.bytes;
    }
    usages
}

/// The logs to delete. Each namespace is brought within its own limits first, so that its excess costs no other a log.
pub(super) fn excess(candidates: Vec<Candidate>, limits: &Limits) -> Vec<(SavedLog, Limit)> {
    let logs = in_order_of_deletion(candidates);
    let mut usages = usages(logs.iter());
    let mut doomed = Vec::new();
    let mut kept = Vec::new();
    for log in &logs {
        let usage = usages.entry(&log.namespace).or_default();
        match limits.exceeded(&log.namespace, usage) {
            Some(limit) => {
                usage.count -= 1;
                usage.bytes -= log.bytes;
                doomed.push((log.clone(), limit));
            }
            None => kept.push(log),
        }
    }
    let mut total: u64 = kept.iter().map(|log| log.bytes).sum();
    for log in kept {
        if total <= limits.total_bytes {
            break;
        }
        total -= log.bytes;
        doomed.push((log.clone(), Limit::Total));
    }
    doomed
}

/// By outcome, and then oldest first. A namespace's latest log waits for all others that have ended: a budget that is
/// full of old failures would otherwise have no room for the job that has just succeeded.
fn in_order_of_deletion(mut candidates: Vec<Candidate>) -> Vec<SavedLog> {
    candidates.sort_by_key(|candidate| (candidate.written, candidate.log.created));
    let mut latest = BTreeMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        if matches!(candidate.outcome, Outcome::Succeeded | Outcome::Unsuccessful) {
            latest.insert(candidate.log.namespace.clone(), index);
        }
    }
    for index in latest.into_values() {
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
