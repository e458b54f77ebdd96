//! Kubernetes events. They are posted in the background and may be lost, so nothing may depend on them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use prometheus_client::metrics::counter::Counter;
use rayprism_api::guest::Event;
use rayprism_api::text::keep_start;
use rayprism_api::{Kind, Meta, ObjectRef};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::api::Api;
use crate::clock::Clock;

/// An event that finds its queue this long is dropped.
const QUEUE_LENGTH: usize = 10_000;
/// This many waiting events are a burst. A dozen jobs that start together cause fewer.
const BURST_SIZE: usize = 100;
/// A burst delays its events for no longer than this.
const MAX_DELAY: Duration = Duration::from_secs(30);
/// The API server's limit on an event's note.
const NOTE_BYTES: usize = 1024;
/// The API server's limit on an event's reason.
const REASON_BYTES: usize = 128;

/// Returns a recorder, and the task that posts what it records. `instance` names this replica.
pub(crate) fn recorder(
    api: Arc<dyn Api>,
    instance: String,
    clock: Clock,
    dropped: Counter,
) -> (Recorder, impl Future<Output = ()> + Send) {
    let (recorder, queues) = Recorder::new(clock, dropped.clone());
    let task = async move {
        queues.post_all(|queued| post(&*api, &instance, &dropped, queued)).await;
    };
    (recorder, task)
}

/// Logs events, and queues them to be posted. It never waits.
#[derive(Clone)]
pub(crate) struct Recorder {
    /// Warnings have a queue of their own, so that normal events neither delay them nor crowd them out.
    warnings: mpsc::Sender<QueuedEvent>,
    normal: mpsc::Sender<QueuedEvent>,
    clock: Clock,
    dropped: Counter,
}

impl Recorder {
    fn new(clock: Clock, dropped: Counter) -> (Self, Queues) {
        let (warnings, queued_warnings) = mpsc::channel(QUEUE_LENGTH);
        let (normal, queued_normal) = mpsc::channel(QUEUE_LENGTH);
        let recorder = Self {
            warnings,
            normal,
            clock,
            dropped,
        };
        let queues = Queues {
            warnings: queued_warnings,
            normal: queued_normal,
        };
        (recorder, queues)
    }

    /// Logs the event, and queues it to be posted. If its queue is full, it is counted as dropped.
    pub fn record(&self, kind: &Kind, about: &Meta, event: Event) {
        if event.warning {
            tracing::warn!(reason = event.reason, "{}", event.message);
        } else {
            tracing::info!(reason = event.reason, "{}", event.message);
        }
        let queue = if event.warning { &self.warnings } else { &self.normal };
        let queued = QueuedEvent {
            about: kind.named(&about.namespace, &about.name),
            uid: about.uid.clone(),
            event,
            time: self.clock.now(),
        };
        if queue.try_send(queued).is_err() {
            self.dropped.inc();
        }
    }
}

struct QueuedEvent {
    about: ObjectRef,
    /// The UID of the object that the event is about.
    uid: String,
    event: Event,
    time: Timestamp,
}

impl QueuedEvent {
    fn to_object(&self, name: &str, instance: &str) -> Value {
        let Self { about, event, .. } = self;
        json!({
            "apiVersion": Kind::EVENT.api_version,
            "kind": Kind::EVENT.kind,
            "metadata": {"name": name, "namespace": about.namespace},
            "regarding": {
                "apiVersion": about.kind.api_version,
                "kind": about.kind.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": self.uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "action": action_for(&event.reason),
            "reason": keep_start(&event.reason, REASON_BYTES),
            "note": keep_start(&event.message, NOTE_BYTES),
            "eventTime": MicroTime(self.time),
            "reportingController": format!("{}-controller", about.kind.kind.to_lowercase()),
            "reportingInstance": instance,
        })
    }
}

/// Derives the `action`, which the API server requires, from a reason such as `FailedToCreateService`.
fn action_for(reason: &str) -> &'static str {
    for verb in ["Create", "Delete", "Update"] {
        if reason.contains(verb) {
            return verb;
        }
    }
    if reason.starts_with("Invalid") {
        "Validate"
    } else {
        "Reconcile"
    }
}

/// The receiving ends of a [`Recorder`].
struct Queues {
    warnings: mpsc::Receiver<QueuedEvent>,
    normal: mpsc::Receiver<QueuedEvent>,
}

impl Queues {
    /// Posts warnings and normal events side by side, each one at a time, until every recorder is gone.
    async fn post_all<Posted: Future<Output = ()>>(self, post: impl Fn(QueuedEvent) -> Posted) {
        let Self { mut warnings, normal } = self;
        let post_warnings = async {
            while let Some(warning) = warnings.recv().await {
                post(warning).await;
            }
        };
        tokio::join!(biased; post_warnings, post_normal_events(normal, &post));
    }
}

/// Posts normal events in order. If `BURST_SIZE` of them are waiting, the API server is busy with writes that matter
/// more. They are then held back while the burst lasts, up to `MAX_DELAY`, and similar ones are merged.
async fn post_normal_events<Posted: Future<Output = ()>>(
    mut queue: mpsc::Receiver<QueuedEvent>,
    post: impl Fn(QueuedEvent) -> Posted,
) {
    loop {
        let mut batch = Vec::new();
        if queue.recv_many(&mut batch, QUEUE_LENGTH).await == 0 {
            return;
        }
        if batch.len() >= BURST_SIZE {
            collect_burst(&mut batch, &mut queue).await;
            batch = merge_similar(batch);
        }
        for queued in batch {
            post(queued).await;
        }
    }
}

/// Adds to `batch` until a second passes with no new event, or the batch is too large or too old.
async fn collect_burst(batch: &mut Vec<QueuedEvent>, queue: &mut mpsc::Receiver<QueuedEvent>) {
    let started = Instant::now();
    loop {
        sleep(Duration::from_secs(1)).await;
        if queue.is_empty() || batch.len() >= QUEUE_LENGTH || started.elapsed() >= MAX_DELAY {
            return;
        }
        queue.recv_many(batch, QUEUE_LENGTH).await;
    }
}

/// Joins the notes of events that have the same object and the same reason, as far as they fit into one note.
fn merge_similar(batch: Vec<QueuedEvent>) -> Vec<QueuedEvent> {
    let mut merged: Vec<QueuedEvent> = Vec::new();
    // For each object and reason, this holds the index of its latest event in `merged`.
    let mut latest: HashMap<(String, String), usize> = HashMap::new();
    for queued in batch {
        let key = (queued.uid.clone(), queued.event.reason.clone());
        if let Some(&index) = latest.get(&key) {
            let earlier = &mut merged[index].event;
            let joined = format!("{}; {}", earlier.message, queued.event.message);
            if joined.len() <= NOTE_BYTES {
                earlier.message = joined;
                continue;
            }
        }
        latest.insert(key, merged.len());
        merged.push(queued);
    }
    merged
}

/// Creates the Event under a random name. One that fails is counted as dropped, and is not tried again.
async fn post(api: &dyn Api, instance: &str, dropped: &Counter, queued: QueuedEvent) {
    let name = format!("{}.{:016x}", queued.about.name, fastrand::u64(..));
    let target = Kind::EVENT.named(&queued.about.namespace, &name);
    let object = queued.to_object(&name, instance);
    if let Err(error) = api.create(&target, &object).await {
        dropped.inc();
        tracing::debug!(%error, "cannot record an event");
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Records each list of events about the jobs with those numbers, a second apart. Returns when each was posted,
    /// and how many were dropped.
    async fn outcome(seconds: Vec<Vec<(usize, Event)>>) -> (Vec<(u64, Event)>, u64) {
        let dropped = Counter::default();
        let (recorder, queues) = Recorder::new(Clock::System, dropped.clone());
        let record = async move {
            for events in seconds {
                for (job, event) in events {
                    let about = Meta {
                        uid: job.to_string(),
                        ..Meta::default()
                    };
                    recorder.record(&Kind::RAY_JOB, &about, event);
                }
                sleep(Duration::from_secs(1)).await;
            }
        };
        let started = Instant::now();
        let posted = RefCell::new(Vec::new());
        let post = async |queued: QueuedEvent| posted.borrow_mut().push((started.elapsed().as_secs(), queued.event));
        tokio::join!(biased; record, queues.post_all(&post));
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
            step(BURST_SIZE, "Second", "b"),
            step(BURST_SIZE, "Second", "c"),
            vec![(0, warning.clone())],
        ]
        .concat();
        let posted = posts(vec![step(BURST_SIZE, "First", "a"), second]).await;
        let each = |reason, note| vec![(2, Event::normal(reason, note)); BURST_SIZE];
        assert_eq!(
            posted,
            [vec![(1, warning)], each("First", "a"), each("Second", "b; c")].concat()
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_normal_events_is_counted_as_dropped_and_costs_no_warning() {
        let warning = Event::warning("Trouble", "");
        let (posted, dropped) = outcome(vec![
            [step(QUEUE_LENGTH + 7, "Step", ""), vec![(0, warning.clone())]].concat(),
        ])
        .await;
        assert_eq!(posted[0], (0, warning));
        assert_eq!((posted.len(), dropped), (QUEUE_LENGTH + 1, 7));
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_burst_delays_no_event_for_ever_and_cuts_no_note() {
        let note = "x".repeat(NOTE_BYTES / 2);
        let posted = posts(vec![step(BURST_SIZE, "Step", &note); 40]).await;
        assert_eq!((posted[0].0, posted.len()), (MAX_DELAY.as_secs(), 40 * BURST_SIZE));
    }
}
