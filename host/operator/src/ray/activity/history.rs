//! Turning one round's findings into a report, by comparing them with those of earlier rounds.

use rayprism_api::supervision::{Activity, LogActivity, Millis, TaskActivity};
use rayprism_core::supervision::{ActivityReport, ActivitySubject};
use tokio::time::Instant;

use super::log::LogSample;
use super::survey::Findings;
use super::tasks::TaskCounts;

pub(super) struct History {
    pub subject: ActivitySubject,
    /// When the last round began, or else when the subject was first asked for.
    pub last_round: Instant,
    latest: Option<Activity>,
    log: LastChange<LogSample>,
    log_bytes: u64,
    tasks: LastChange<TaskCounts>,
}

/// The latest value that Ray has given, and when it first gave it. A round without an answer changes neither.
struct LastChange<T>(Option<(T, Millis)>);

impl<T: PartialEq> LastChange<T> {
    /// Returns since when the value has been as it is `now`.
    fn note(&mut self, value: T, now: Millis) -> Millis {
        self.0.take_if(|(earlier, _)| *earlier != value);
        self.0.get_or_insert((value, now)).1
    }
}

impl History {
    pub fn new(subject: ActivitySubject) -> Self {
        Self {
            subject,
            last_round: Instant::now(),
            latest: None,
            log: LastChange(None),
            log_bytes: 0,
            tasks: LastChange(None),
        }
    }

    pub fn report(&self) -> Option<ActivityReport> {
        Some(ActivityReport {
            activity: self.latest.clone()?,
            subject: self.subject.clone(),
        })
    }

    pub fn record(&mut self, findings: Findings, asked_at: Millis) {
        let log = findings.log.map(|sample| self.note_log(sample, asked_at));
        let tasks = findings.tasks.map(|counts| TaskActivity {
            by_state: counts.by_state.clone(),
            changed_at: self.tasks.note(counts, asked_at),
        });
        self.latest = Some(Activity {
            asked_at,
            log,
            tasks,
            ..findings.rest
        });
    }

    fn note_log(&mut self, sample: LogSample, asked_at: Millis) -> LogActivity {
        self.log_bytes = match sample {
            LogSample::Size(bytes) => bytes,
            LogSample::End { bytes, .. } => bytes.max(self.log_bytes),
        };
        LogActivity {
            bytes: self.log_bytes,
            grew_at: self.log.note(sample, asked_at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_change_outlasts_a_round_without_an_answer() {
        let mut history = History::new(ActivitySubject {
            head_life: "h".to_owned(),
            job_id: "j".to_owned(),
        });
        assert_eq!(history.report(), None);
        let end = |bytes, hash| Some(LogSample::End { bytes, hash });
        for (asked_at, log, total, expected_log, changed_at) in [
            (1, Some(LogSample::Size(5)), Some(1), Some((5, 1)), Some(1)),
            (2, None, None, None, None),
            (3, Some(LogSample::Size(5)), Some(1), Some((5, 1)), Some(1)),
            (4, Some(LogSample::Size(9)), Some(2), Some((9, 4)), Some(4)),
            (5, end(7, 1), Some(2), Some((9, 5)), Some(4)),
            (6, end(7, 1), Some(2), Some((9, 5)), Some(4)),
            (7, end(7, 2), Some(2), Some((9, 7)), Some(4)),
        ] {
            let tasks = total.map(|total| TaskCounts {
                total,
                ..TaskCounts::default()
            });
            let rest = Activity::default();
            history.record(Findings { log, tasks, rest }, asked_at);
            let activity = history.report().unwrap().activity;
            assert_eq!(activity.asked_at, asked_at);
            assert_eq!(activity.log.map(|log| (log.bytes, log.grew_at)), expected_log);
            assert_eq!(activity.tasks.map(|tasks| tasks.changed_at), changed_at);
        }
    }
}
