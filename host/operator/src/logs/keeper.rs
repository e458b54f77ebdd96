//! Keeping up with the end of a running log, so that something is left if its head is lost.
//!
//! The end is read often and held in memory. For a long job it also goes to the attempt's ConfigMap now and then, as a
//! checkpoint, in case the operator is lost together with the head.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_core::job::{LONG_RUN, RunningLog};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::copy::LogCopy;
use super::end::End;
use super::packing::{MAX_BYTES, last_lines};
use super::saving::{Destinations, Saving};
use super::{LogId, Tail};
use crate::kube::Unusable;
use crate::ray::{Driver, DriverLog};

/// Of each running job, in memory and in its checkpoint.
const KEPT_BYTES: usize = 32 << 10;
/// Between two readings, and before the first, so that a job that is shorter costs nothing.
const PAUSE: Duration = Duration::from_secs(10);
/// The head spends no more than one part in so many of its time on sending its log.
const TIME_SHARE: u32 = 20;
const READ_DEADLINE: Duration = Duration::from_secs(15);
/// The pause between two checkpoints doubles up to this.
const LONGEST_CHECKPOINT_PAUSE: Duration = Duration::from_secs(600);
/// Ray finds a log's end only by lines. Each reading says how many of them fill the next.
const FIRST_LINES: usize = 500;
const MOST_LINES: usize = 8000;
/// While a head is being deleted, its log is read this often, for as long as Kubernetes usually lets it live.
const RESCUE_PAUSE: Duration = Duration::from_secs(1);
const RESCUE_TIME: Duration = Duration::from_secs(30);

/// The end of the log as it was last read, which the keeper leaves for the task that saves the log.
pub(super) type Kept = Mutex<Vec<u8>>;

pub(super) struct Keeper<'a> {
    destinations: &'a Destinations,
    id: &'a LogId,
    task: Arc<RunningLog>,
    kept: &'a Kept,
    /// Remembered until a reading fails, so that the usual reading is one request.
    driver: Option<(DriverLog<'a>, Driver)>,
    lines: usize,
}

impl<'a> Keeper<'a> {
    pub fn new(destinations: &'a Destinations, id: &'a LogId, task: Arc<RunningLog>, kept: &'a Kept) -> Self {
        Self {
            destinations,
            id,
            task,
            kept,
            driver: None,
            lines: FIRST_LINES,
        }
    }

    /// Runs until it is dropped. `updates` says when the head begins to go. Ray may then have only a moment left, in
    /// which a task that already knows the driver and the token has the best chance.
    pub async fn run(mut self, mut updates: watch::Receiver<Arc<RunningLog>>) {
        self.rescue_if_going().await;
        let mut checkpoint_pause = LONG_RUN.unsigned_abs();
        let mut checkpoint_at = Instant::now() + checkpoint_pause;
        let mut has_news = false;
        // Jobs that an operator finds as it starts must not all be read in the same instant.
        let mut pause = PAUSE.mul_f64(1.0 + fastrand::f64() / 2.0);
        loop {
            if let Ok(updated) = timeout(pause, updates.changed()).await {
                if updated.is_err() {
                    return;
                }
                self.task = updates.borrow_and_update().clone();
                self.rescue_if_going().await;
                continue;
            }
            let started = Instant::now();
            // A failure leaves what was kept. The job's poller reports a Ray that does not answer.
            if let Ok(end) = Box::pin(self.read_end(KEPT_BYTES)).await {
                has_news |= self.keep(end);
                pause = PAUSE.max(started.elapsed() * TIME_SHARE);
            }
            if has_news && Instant::now() >= checkpoint_at {
                has_news = !Box::pin(self.write_checkpoint()).await;
                checkpoint_pause = LONGEST_CHECKPOINT_PAUSE.min(2 * checkpoint_pause);
                checkpoint_at = Instant::now() + checkpoint_pause;
            }
        }
    }

    async fn rescue_if_going(&mut self) {
        let task = self.task.clone();
        if task.sources.is_head_going {
            let whole_log = Saving::rescue(self.destinations, self.id, &task.sources, self.kept);
            Box::pin(async { tokio::join!(self.rescue_end(), whole_log) }).await;
        }
    }

    /// Takes what the head still has, for as long as it has it. A sidecar goes with the head, so it is read too.
    async fn rescue_end(&mut self) {
        let Self { destinations, id, .. } = *self;
        let started = Instant::now();
        let mut has_checkpoint = false;
        self.lines = MOST_LINES;
        while started.elapsed() < RESCUE_TIME {
            let Ok(end) = self.read_end(MAX_BYTES).await else { break };
            if self.keep(end) && !has_checkpoint {
                has_checkpoint = self.write_checkpoint().await;
            }
            sleep(RESCUE_PAUSE).await;
        }
        let api = &*destinations.dashboards.api;
        let mut place = destinations.tails.claim(&id.namespace);
        if let Ok(mut copy) =
            LogCopy::of_submitters(api, &id.namespace, &self.task.sources, MAX_BYTES, &mut place).await
        {
            copy.extend(&self.kept.lock());
            if self.keep(last_lines(&copy.bytes, MAX_BYTES).to_vec()) {
                self.write_checkpoint().await;
            }
        }
    }

    /// Returns whether it is news.
    fn keep(&self, end: Vec<u8>) -> bool {
        let mut kept = self.kept.lock();
        let is_news = !kept.ends_with(&end);
        if is_news {
            *kept = end;
        }
        is_news
    }

    async fn read_end(&mut self, max_bytes: usize) -> Result<Vec<u8>, Unusable> {
        let Self { destinations, id, .. } = *self;
        let read = async {
            let (mut log, driver) = match self.driver.take() {
                Some(known) => known,
                None => {
                    let mut log = destinations.driver_log(&self.task.sources).ok_or("there is no head")?;
                    let driver = log
                        .driver()
                        .await?
                        .filter(Driver::has_log)
                        .ok_or("there is no driver")?;
                    (log, driver)
                }
            };
            let chunks = log.read(&driver, Some(self.lines)).await?;
            let end = End::of(chunks, max_bytes, &mut destinations.tails.claim(&id.namespace)).await?;
            self.driver = Some((log, driver));
            Ok::<_, Unusable>(end)
        };
        match timeout(READ_DEADLINE, read).await {
            Ok(end) => {
                let end = end?;
                self.lines = lines_that_fill(max_bytes, &end);
                Ok(end.bytes)
            }
            Err(_) => {
                // Its lines may be very long.
                self.lines = self.lines.div_ceil(2);
                Err("it took too long".into())
            }
        }
    }

    /// Returns whether it was written. After a failure the end is still in memory.
    async fn write_checkpoint(&self) -> bool {
        if !self.task.has_checkpoints {
            return false;
        }
        let tail = Tail {
            bytes: self.kept.lock().clone(),
            ..Tail::default()
        };
        let written = self.destinations.write_tail(self.id, tail).await;
        if let Err(error) = &written {
            let LogId { namespace, job, .. } = self.id;
            tracing::warn!(namespace, job, %error, "cannot write the checkpoint of a running log");
        }
        written.is_ok()
    }
}

/// How many lines like those of `end` have that many bytes.
fn lines_that_fill(max_bytes: usize, end: &End) -> usize {
    let line_bytes = (end.total_bytes / end.total_lines).max(1);
    (max_bytes / line_bytes + 1).min(MOST_LINES)
}
