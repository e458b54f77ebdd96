//! Keeping up with the end of a running log, so that something is left if its head is lost.
//!
//! The end is read often and held in memory. For a long job it also goes to the attempt's ConfigMap now and then, as a
//! checkpoint, in case the operator is lost together with the head.

use std::sync::Arc;
use std::time::Duration;

use rayprism_core::job::{LONG_RUN, RunningLog};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::copy::LogCopy;
use super::destinations::Destinations;
use super::end::LogEnd;
use super::id::LogId;
use super::last_read::LastRead;
use super::packing::{MAX_TAIL_BYTES, last_lines};
use super::saving::Saving;
use super::tail::Tail;
use crate::kube::Unusable;
use crate::ray::{Driver, DriverLog};

/// How much of each running job's log is kept, in memory and in its checkpoint.
const KEPT_BYTES: usize = 32 << 10;
/// The pause between two readings. It comes before the first too, so that a job that is shorter costs nothing.
const PAUSE: Duration = Duration::from_secs(10);
/// A pause is at least this many times as long as the reading before it, so the head spends little time on sending.
const PAUSE_PER_READ_TIME: u32 = 20;
const READ_DEADLINE: Duration = Duration::from_secs(15);
/// The pause between two checkpoints doubles up to this.
const MAX_CHECKPOINT_PAUSE: Duration = Duration::from_secs(600);
/// Ray finds a log's end only by lines. The first reading asks for this many, and each says how many the next needs.
const FIRST_LINES: usize = 500;
const MAX_LINES: usize = 8000;
/// While a head is being deleted, its log is read this often.
const RESCUE_PAUSE: Duration = Duration::from_secs(1);
/// Kubernetes usually lets a head that is being deleted live for this long.
const RESCUE_TIME: Duration = Duration::from_secs(30);

/// The task that keeps up with one attempt's log.
pub(super) struct Keeper<'a> {
    destinations: &'a Destinations,
    id: &'a LogId,
    task: Arc<RunningLog>,
    last_read: &'a LastRead,
    /// The driver is remembered until a reading fails, so that the usual reading is one request.
    driver: Option<(DriverLog<'a>, Driver)>,
    /// How many lines the next reading asks for.
    lines: usize,
}

impl<'a> Keeper<'a> {
    pub fn new(destinations: &'a Destinations, id: &'a LogId, task: Arc<RunningLog>, last_read: &'a LastRead) -> Self {
        Self {
            destinations,
            id,
            task,
            last_read,
            driver: None,
            lines: FIRST_LINES,
        }
    }

    /// Reads the log's end into `last_read` after each pause, and writes new lines to a checkpoint at growing
    /// intervals. It runs until it is dropped, or the sender of `updates` is.
    ///
    /// `updates` says when the head begins to go, and the log is then rescued at once. Ray may have only a moment left,
    /// in which this task has the best chance, since it knows the driver and the token already.
    pub async fn run(mut self, mut updates: watch::Receiver<Arc<RunningLog>>) {
        self.rescue_if_head_is_going().await;
        let mut checkpoint_pause = LONG_RUN.unsigned_abs();
        let mut checkpoint_at = Instant::now() + checkpoint_pause;
        let mut has_unsaved_lines = false;
        // The jobs that an operator finds as it starts must not all be read in the same instant.
        let mut pause = PAUSE.mul_f64(1.0 + fastrand::f64() / 2.0);
        loop {
            match timeout(pause, updates.changed()).await {
                Ok(Ok(())) => {
                    self.task = updates.borrow_and_update().clone();
                    self.rescue_if_head_is_going().await;
                    continue;
                }
                Ok(Err(_handle_dropped)) => return,
                Err(_elapsed) => {}
            }

            // These futures are large and this loop mostly sleeps, hence the boxes.
            let started = Instant::now();
            // A failure leaves what was read before. The job's poller reports a Ray that does not answer.
            if let Ok(end) = Box::pin(self.read_end(KEPT_BYTES)).await {
                has_unsaved_lines |= self.last_read.update(end);
                pause = PAUSE.max(started.elapsed() * PAUSE_PER_READ_TIME);
            }
            if has_unsaved_lines && Instant::now() >= checkpoint_at {
                let is_saved = Box::pin(self.write_checkpoint()).await;
                has_unsaved_lines = !is_saved;
                checkpoint_pause = MAX_CHECKPOINT_PAUSE.min(2 * checkpoint_pause);
                checkpoint_at = Instant::now() + checkpoint_pause;
            }
        }
    }

    /// If the head is being deleted, saves the log's end and the whole log side by side.
    async fn rescue_if_head_is_going(&mut self) {
        if !self.task.sources.is_head_going {
            return;
        }
        let task = self.task.clone();
        let rescue_whole = Saving::rescue(self.destinations, self.id, &task.sources, self.last_read);
        let rescue_end = async {
            self.rescue_end_from_ray().await;
            self.rescue_end_from_submitters().await;
        };
        Box::pin(async { tokio::join!(rescue_end, rescue_whole) }).await;
    }

    /// Reads the log's end into `last_read` again and again, until a reading fails or `RESCUE_TIME` is up. At most one
    /// checkpoint is saved, with the first new lines. Later lines stay in memory.
    async fn rescue_end_from_ray(&mut self) {
        let started = Instant::now();
        let mut has_checkpoint = false;
        self.lines = MAX_LINES;
        while started.elapsed() < RESCUE_TIME {
            let Ok(end) = self.read_end(MAX_TAIL_BYTES).await else {
                return;
            };
            let has_new_lines = self.last_read.update(end);
            if has_new_lines && !has_checkpoint {
                has_checkpoint = self.write_checkpoint().await;
            }
            sleep(RESCUE_PAUSE).await;
        }
    }

    /// Joins what the submitters have printed with `last_read`, and writes a checkpoint if that adds anything. A
    /// submitter that is a sidecar goes with the head, so it cannot be read later.
    async fn rescue_end_from_submitters(&self) {
        let api = self.destinations.api();
        let namespace = &self.id.namespace;
        let mut slot = self.destinations.tail_slots.lazy(namespace);
        let printed = LogCopy::from_submitters(api, namespace, &self.task.sources, MAX_TAIL_BYTES, &mut slot).await;
        let Ok(mut copy) = printed else {
            return;
        };
        copy.extend(&self.last_read.get());
        let end = last_lines(&copy.bytes, MAX_TAIL_BYTES).to_vec();
        let has_new_lines = self.last_read.update(end);
        if has_new_lines {
            self.write_checkpoint().await;
        }
    }

    /// Reads the log's last bytes from Ray, and learns how many lines to ask for next time.
    async fn read_end(&mut self, max_bytes: usize) -> Result<Vec<u8>, Unusable> {
        let Ok(outcome) = timeout(READ_DEADLINE, self.read_lines(max_bytes)).await else {
            // The log's lines may be very long.
            self.lines = self.lines.div_ceil(2);
            return Err("it took too long".into());
        };
        let end = outcome?;
        self.lines = lines_that_fill(max_bytes, &end);
        Ok(end.bytes)
    }

    /// Asks Ray for the log's last `self.lines` lines, and keeps at most `max_bytes` of them.
    async fn read_lines(&mut self, max_bytes: usize) -> Result<LogEnd, Unusable> {
        // The driver is put back only after a success, so that a failure has it looked up again.
        let (mut log, driver) = match self.driver.take() {
            Some(known) => known,
            None => self.find_driver().await?,
        };
        let chunks = log.read(&driver, Some(self.lines)).await?;
        let mut slot = self.destinations.tail_slots.lazy(&self.id.namespace);
        let end = LogEnd::read(chunks, max_bytes, &mut slot).await?;
        self.driver = Some((log, driver));
        Ok(end)
    }

    async fn find_driver(&self) -> Result<(DriverLog<'a>, Driver), Unusable> {
        let Some(mut log) = self.destinations.driver_log(&self.task.sources) else {
            return Err("there is no head".into());
        };
        match log.driver().await? {
            Some(driver) if driver.has_log() => Ok((log, driver)),
            _ => Err("there is no driver".into()),
        }
    }

    /// Saves what was last read, if checkpoints are on. Returns whether it was saved. Either way it stays in memory.
    async fn write_checkpoint(&self) -> bool {
        if !self.task.has_checkpoints {
            return false;
        }
        let tail = Tail {
            bytes: self.last_read.get(),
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

/// Returns how many lines of the average length in `end` it takes to fill `max_bytes`, but at most `MAX_LINES`.
fn lines_that_fill(max_bytes: usize, end: &LogEnd) -> usize {
    let bytes_per_line = (end.total_bytes / end.total_lines).max(1);
    (max_bytes / bytes_per_line + 1).min(MAX_LINES)
}
