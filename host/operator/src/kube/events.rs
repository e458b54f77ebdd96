//! Kubernetes events. They are posted in the background and may be lost: nothing depends on them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use prometheus_client::metrics::counter::Counter;
use rayprism_api::guest::Event;
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Meta, ObjectRef};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Api;
use crate::clock::Clock;

const QUEUE: usize = 10_000;
/// More than the events of a dozen jobs that start together.
const BACKLOG: usize = 100;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// The API server's limit.
const NOTE_BYTES: usize = 1024;

struct Report {
    about: ObjectRef,
    uid: String,
    event: Event,
    time: Timestamp,
}

#[derive(Clone)]
pub(crate) struct Recorder {
    /// Warnings have a queue of their own, so that normal events neither delay them nor crowd them out.
    warnings: mpsc::Sender<Report>,
    normal: mpsc::Sender<Report>,
    clock: Clock,
    dropped: Counter,
}

/// Also returns the task that posts what is recorded. `instance` names this replica.
pub(crate) fn recorder(
    api: Arc<dyn Api>,
    instance: String,
    clock: Clock,
    dropped: Counter,
) -> (Recorder, impl Future<Output = ()> + Send) {
    let (recorder, queues) = Recorder::new(clock, dropped.clone());
    (recorder, async move {
        queues.post_all(|report| post(&*api, &instance, &dropped, report)).await
    })
}

impl Recorder {
    fn new(clock: Clock, dropped: Counter) -> (Self, Queues) {
        let (warnings, queued_warnings) = mpsc::channel(QUEUE);
        let (normal, queued_normal) = mpsc::channel(QUEUE);
        (
            Self {
                warnings,
                normal,
                clock,
                dropped,
            },
            Queues {
                warnings: queued_warnings,
                normal: queued_normal,
            },
        )
    }

    pub fn record(&self, kind: &Kind, about: &Meta, event: Event) {
        let queue = if event.warning {
            tracing::warn!(reason = event.reason, "{}", event.message);
            &self.warnings
        } else {
            tracing::info!(reason = event.reason, "{}", event.message);
            &self.normal
        };
        let uid = about.uid.clone();
        let report = Report {
            about: kind.named(&about.namespace, &about.name),
            uid,
            event,
            time: self.clock.now(),
        };
        if queue.try_send(report).is_err() {
            self.dropped.inc();
        }
    }
}

struct Queues {
    warnings: mpsc::Receiver<Report>,
    normal: mpsc::Receiver<Report>,
}

impl Queues {
    /// Posts one event of each queue at a time, until every recorder is gone.
    async fn post_all<Posted: Future<Output = ()>>(self, post: impl Fn(Report) -> Posted) {
        let Self { mut warnings, normal } = self;
        let post_warnings = async {
            while let Some(warning) = warnings.recv().await {
                post(warning).await;
            }
        };
        tokio::join!(biased; post_warnings, pace(normal, &post));
    }
}

/// Posts normal events. If they pile up, the API server is busy with writes that matter more, and they wait.
async fn pace<Posted: Future<Output = ()>>(mut reports: mpsc::Receiver<Report>, post: impl Fn(Report) -> Posted) {
    let mut waiting = Vec::new();
    while reports.recv_many(&mut waiting, QUEUE).await > 0 {
        if waiting.len() >= BACKLOG {
            wait_out_burst(&mut waiting, &mut reports).await;
            waiting = condense(waiting);
        }
        for report in std::mem::take(&mut waiting) {
            post(report).await;
        }
    }
}

/// Adds to `waiting` until a second passes with no new event.
async fn wait_out_burst(waiting: &mut Vec<Report>, reports: &mut mpsc::Receiver<Report>) {
    let started = Instant::now();
    loop {
        sleep(Duration::from_secs(1)).await;
        if reports.is_empty() || waiting.len() >= QUEUE || started.elapsed() >= LONGEST_WAIT {
            return;
        }
        reports.recv_many(waiting, QUEUE).await;
    }
}

/// Joins the notes of events that have the same resource and the same reason, as far as they fit into one.
fn condense(waiting: Vec<Report>) -> Vec<Report> {
    let mut reports: Vec<Report> = Vec::new();
    let mut places = HashMap::new();
    for report in waiting {
        let key = (report.uid.clone(), report.event.reason.clone());
        if let Some(&place) = places.get(&key) {
            let earlier: &mut Report = &mut reports[place];
            let joined = format!("{}; {}", earlier.event.message, report.event.message);
            if joined.len() <= NOTE_BYTES {
                earlier.event.message = joined;
                continue;
            }
        }
        places.insert(key, reports.len());
        reports.push(report);
    }
    reports
}

async fn post(
    api: &dyn Api,
    instance: &str,
    dropped: &Counter,
    Report {
        about,
        uid,
        event,
        time,
    }: Report,
) {
    let verbs = ["Create", "Delete", "Update"];
    let action = verbs.into_iter().find(|verb| event.reason.contains(verb));
    let name = format!("{}.{:016x}", about.name, fastrand::u64(..));
    let body = json!({
        "apiVersion": Kind::EVENT.api_version,
        "kind": Kind::EVENT.kind,
        "metadata": {"name": name, "namespace": about.namespace},
        "regarding": {
            "apiVersion": about.kind.api_version,
            "kind": about.kind.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": uid,
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "action": action.unwrap_or(if event.reason.starts_with("Invalid") { "Validate" } else { "Reconcile" }),
        "reason": keep_start(&event.reason, 128),
        "note": keep_start(&event.message, NOTE_BYTES),
        "eventTime": MicroTime(time),
        "reportingController": format!("{}-controller", about.kind.kind.to_lowercase()),
        "reportingInstance": instance,
    });
    if let Err(error) = api.create(&Kind::EVENT.named(&about.namespace, &name), &body).await {
        dropped.inc();
        tracing::debug!(%error, "cannot record an event");
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Reports each list of events about the jobs with those numbers, a second apart. Returns when each was posted,
    /// and how many were dropped.
    async fn outcome(seconds: Vec<Vec<(usize, Event)>>) -> (Vec<(u64, Event)>, u64) {
        let dropped = Counter::default();
        let (recorder, queues) = Recorder::new(Clock::System, dropped.clone());
        let report = async move {
            for events in seconds {
                for (job, event) in events {
                    recorder.record(
                        &Kind::RAY_JOB,
                        &Meta {
                            uid: job.to_string(),
                            ..Meta::default()
                        },
                        event,
                    );
                }
                sleep(Duration::from_secs(1)).await;
            }
        };
        let started = Instant::now();
        let posted = RefCell::new(Vec::new());
        let post = async |report: Report| posted.borrow_mut().push((started.elapsed().as_secs(), report.event));
        tokio::join!(biased; report, queues.post_all(&post));
        (posted.take(), dropped.get())
    }

    async fn posts(seconds: Vec<Vec<(usize, Event)>>) -> Vec<(u64, Event)> {
        outcome(seconds).await.0
    }

    fn step(jobs: usize, reason: &str, note: &str) -> Vec<(usize, Event)> {
        (0..jobs).map(|job| (job, Event::normal(reason, note))).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_backlog_each_event_goes_at_once_with_its_own_reason() {
        let posted = posts(vec![[step(1, "First", "a"), step(1, "Second", "b")].concat()]).await;
        assert_eq!(
            posted,
            [(0, Event::normal("First", "a")), (0, Event::normal("Second", "b"))]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn in_a_burst_warnings_go_first_and_each_event_keeps_its_reason() {
        let warning = Event::warning("Trouble", "");
        let second = [
            step(BACKLOG, "Second", "b"),
            step(BACKLOG, "Second", "c"),
            vec![(0, warning.clone())],
        ]
        .concat();
        let posted = posts(vec![step(BACKLOG, "First", "a"), second]).await;
        let each = |reason, note| vec![(2, Event::normal(reason, note)); BACKLOG];
        assert_eq!(
            posted,
            [vec![(1, warning)], each("First", "a"), each("Second", "b; c")].concat()
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_normal_events_is_counted_as_dropped_and_costs_no_warning() {
        let warning = Event::warning("Trouble", "");
        let (posted, dropped) = outcome(vec![[step(QUEUE + 7, "Step", ""), vec![(0, warning.clone())]].concat()]).await;
        assert_eq!(posted[0], (0, warning));
        assert_eq!((posted.len(), dropped), (QUEUE + 1, 7));
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_burst_delays_no_event_for_ever_and_cuts_no_note() {
        let note = "x".repeat(NOTE_BYTES / 2);
        let posted = posts(vec![step(BACKLOG, "Step", &note); 40]).await;
        assert_eq!((posted[0].0, posted.len()), (LONGEST_WAIT.as_secs(), 40 * BACKLOG));
    }
}
