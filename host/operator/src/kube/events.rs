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
    reports: mpsc::Sender<Report>,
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
    let (sender, reports) = mpsc::channel(QUEUE);
    let recorder = Recorder { reports: sender, clock, dropped: dropped.clone() };
    (recorder, async move { pace(reports, |report| post(&*api, &instance, &dropped, report)).await })
}

impl Recorder {
    pub fn record(&self, kind: &Kind, about: &Meta, event: Event) {
        match event.warning {
            true => tracing::warn!(reason = event.reason, "{}", event.message),
            false => tracing::info!(reason = event.reason, "{}", event.message),
        }
        let (uid, time) = (about.uid.clone(), self.clock.now());
        if self.reports.try_send(Report { about: kind.named(&about.namespace, &about.name), uid, event, time }).is_err()
        {
            self.dropped.inc();
        }
    }
}

/// Posts one at a time. If they pile up, the API server is busy with writes that matter more.
async fn pace<Posted: Future<Output = ()>>(mut reports: mpsc::Receiver<Report>, post: impl Fn(Report) -> Posted) {
    let mut waiting = Vec::new();
    while reports.recv_many(&mut waiting, QUEUE).await > 0 {
        if waiting.len() >= BACKLOG {
            waiting = condense(wait_out_burst(waiting, &mut reports, &post).await);
        }
        for report in std::mem::take(&mut waiting) {
            post(report).await;
        }
    }
}

/// Posts only warnings, until a second passes with no new event. Returns the others.
async fn wait_out_burst<Posted: Future<Output = ()>>(
    mut waiting: Vec<Report>,
    reports: &mut mpsc::Receiver<Report>,
    post: impl Fn(Report) -> Posted,
) -> Vec<Report> {
    let started = Instant::now();
    loop {
        for warning in Vec::from_iter(waiting.extract_if(.., |report| report.event.warning)) {
            post(warning).await;
        }
        sleep(Duration::from_secs(1)).await;
        if reports.is_empty() || waiting.len() >= QUEUE || started.elapsed() >= LONGEST_WAIT {
            return waiting;
        }
        reports.recv_many(&mut waiting, QUEUE).await;
    }
}

/// Makes one event of those about one resource. It has the last one's reason, and every note.
fn condense(waiting: Vec<Report>) -> Vec<Report> {
    let (mut reports, mut places) = (Vec::new(), HashMap::new());
    for report in waiting {
        let earlier = places.get(&report.uid).and_then(|place| reports.get_mut(*place));
        let joined = earlier.map(|it: &mut Report| (format!("{}; {}", it.event.message, report.event.message), it));
        match joined.filter(|(message, _)| message.len() <= NOTE_BYTES) {
            Some((message, earlier)) => *earlier = Report { event: Event { message, ..report.event }, ..report },
            None => {
                places.insert(report.uid.clone(), reports.len());
                reports.push(report);
            }
        }
    }
    reports
}

async fn post(api: &dyn Api, instance: &str, dropped: &Counter, Report { about, uid, event, time }: Report) {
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

    /// Reports each list of events about the jobs with those numbers, a second apart. Returns when each was posted.
    async fn posts(seconds: Vec<Vec<(usize, Event)>>) -> Vec<(u64, Event)> {
        let ((sender, reports), started, posted) = (mpsc::channel(QUEUE), Instant::now(), RefCell::new(Vec::new()));
        let report = async move {
            for events in seconds {
                for (job, event) in events {
                    let (about, time) = (Kind::RAY_JOB.named("n", "job"), Timestamp::UNIX_EPOCH);
                    sender.try_send(Report { about, uid: job.to_string(), event, time }).ok().unwrap();
                }
                sleep(Duration::from_secs(1)).await;
            }
        };
        let post = async |report: Report| posted.borrow_mut().push((started.elapsed().as_secs(), report.event));
        tokio::join!(biased; report, pace(reports, &post));
        posted.take()
    }

    fn step(jobs: usize, reason: &str, note: &str) -> Vec<(usize, Event)> {
        (0..jobs).map(|job| (job, Event::normal(reason, note))).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_backlog_each_event_goes_at_once_with_its_own_reason() {
        let posted = posts(vec![[step(1, "First", "a"), step(1, "Second", "b")].concat()]).await;
        assert_eq!(posted, [(0, Event::normal("First", "a")), (0, Event::normal("Second", "b"))]);
    }

    #[tokio::test(start_paused = true)]
    async fn in_a_burst_warnings_go_first_and_then_one_event_for_each_resource() {
        let warning = Event::warning("Trouble", "");
        let second = [step(BACKLOG, "Second", "b"), vec![(0, warning.clone())]].concat();
        let posted = posts(vec![step(BACKLOG, "First", "a"), second]).await;
        assert_eq!(posted, [vec![(1, warning)], vec![(2, Event::normal("Second", "a; b")); BACKLOG]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_burst_delays_no_event_for_ever_and_cuts_no_note() {
        let note = "x".repeat(NOTE_BYTES / 2);
        let posted = posts(vec![step(BACKLOG, "Step", &note); 40]).await;
        assert_eq!((posted[0].0, posted.len()), (LONGEST_WAIT.as_secs(), 40 * BACKLOG));
    }
}
