//! Noticing that a ConfigMap or a file has changed while the spec that names it has not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use futures::stream::BoxStream;
use rayprism_api::Kind;
use rayprism_api::mode::Source;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::source::Sources;
use crate::kube::{ApiError, Filter, Scope, WatchEvent};

const FILE_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The watches on the sources of one SubmissionMode or RayPolicy. They end when this is dropped.
pub(crate) struct SourceWatches {
    signal: Arc<ChangeSignal>,
    tasks: JoinSet<()>,
}

struct ChangeSignal {
    has_changed: AtomicBool,
    wake: Arc<Notify>,
}

impl ChangeSignal {
    fn raise(&self) {
        self.has_changed.store(true, Ordering::Relaxed);
        self.wake.notify_one();
    }
}

impl SourceWatches {
    /// Each change notifies `wake`.
    pub fn new(wake: Arc<Notify>) -> Self {
        let signal = ChangeSignal {
            has_changed: AtomicBool::new(false),
            wake,
        };
        Self {
            signal: Arc::new(signal),
            tasks: JoinSet::new(),
        }
    }

    /// Ends the earlier watches, and starts one for each of `named` that can change.
    pub fn replace<'a>(&mut self, sources: &Sources, named: impl Iterator<Item = &'a Source>) {
        self.tasks = JoinSet::new();
        for source in named {
            let signal = self.signal.clone();
            if let Some(config_map) = &source.config_map {
                let events = sources.api.watch(&Scope {
                    kind: Kind::CONFIG_MAP,
                    namespace: Some(sources.namespace.clone()),
                    filter: Filter::Named(config_map.name.clone()),
                });
                self.tasks.spawn(watch_config_map(events, signal));
            } else if let Some(path) = &source.file {
                // The stamp is taken before the file is loaded, so that no change falls between the two.
                let stamp = FileStamp::of(path);
                self.tasks.spawn(watch_file(path.clone(), stamp, signal));
            }
        }
    }

    /// Says whether a source has changed since [`Self::clear_change`].
    pub fn has_changed(&self) -> bool {
        self.signal.has_changed.load(Ordering::Relaxed)
    }

    /// Forgets the changes so far. It must be called just before the sources are read, so that no later change is lost.
    pub fn clear_change(&self) {
        self.signal.has_changed.store(false, Ordering::Relaxed);
    }
}

/// Raises the signal whenever the watch shows the ConfigMap, which includes each list. A deletion does not raise it.
async fn watch_config_map(mut events: BoxStream<'static, Result<WatchEvent, ApiError>>, signal: Arc<ChangeSignal>) {
    while let Some(event) = events.next().await {
        if matches!(event, Ok(WatchEvent::Present(_))) {
            signal.raise();
        }
    }
}

async fn watch_file(path: String, mut last: Option<FileStamp>, signal: Arc<ChangeSignal>) {
    loop {
        sleep(FILE_POLL_INTERVAL).await;
        let stamp = FileStamp::of(&path);
        if stamp != last {
            last = stamp;
            signal.raise();
        }
    }
}

/// What changes when a file is written.
#[derive(PartialEq)]
struct FileStamp {
    bytes: u64,
    modified: Option<SystemTime>,
}

impl FileStamp {
    /// Returns `None` if the file cannot be found.
    fn of(path: &str) -> Option<Self> {
        let file = std::fs::metadata(path).ok()?;
        Some(Self {
            bytes: file.len(),
            modified: file.modified().ok(),
        })
    }
}
