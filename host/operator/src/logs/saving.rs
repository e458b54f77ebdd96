//! Saving one log to its ConfigMap and to the store: from Ray, or else from whatever copy is left.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rayprism_core::job::{LogOutcome, LogSources, LogTask};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::copy::LogCopy;
use super::destinations::Destinations;
use super::end::read_tail;
use super::error::{SaveError, SourceError};
use super::id::LogId;
use super::last_read::LastRead;
use super::packing::{MAX_TAIL_BYTES, last_lines};
use super::slots::LazySlot;
use super::store::{Extent, LogStore};
use super::tail::Tail;
use crate::kube::Unusable;
use crate::ray::{Driver, DriverLog};

/// A step is retried after 1 s and 2 s. A store that is down should not cost every cluster all of the time allowed.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(2);
/// How long a driver that still runs gets to end. Ray kills a driver 3 s after it has asked it to stop.
const STOP_WAIT: Duration = Duration::from_secs(4);
const STOP_POLL: Duration = Duration::from_millis(250);
/// This last part of the time allowed is kept for saving a copy, should Ray be too slow.
const COPY_TIME: Duration = Duration::from_secs(10);
/// The time allowed while the head is being deleted. Kubernetes usually gives a head 30 s.
const RESCUE_TIME: Duration = Duration::from_secs(40);
/// A kubelet keeps this much of a container's log.
const SUBMITTER_BYTES: usize = 10 << 20;

/// One save of one log.
pub(super) struct Saving<'a> {
    destinations: &'a Destinations,
    id: &'a LogId,
    sources: &'a LogSources,
    last_read: &'a LastRead,
    /// The driver may take until this time to end.
    stop_deadline: Instant,
    /// Ray may take until this time to give the log.
    ray_deadline: Instant,
    /// The errors of the ConfigMap and of the store so far.
    destination_errors: Vec<String>,
}

/// Why Ray did not give the log, and what took its place.
struct Fallback {
    cause: SourceError,
    copied: Copied,
}

/// How much a copy gave a destination, of what Ray would have given it.
enum Copied {
    All,
    Part,
    /// There is no copy, but the store has a part from an earlier try.
    PartEarlier,
    /// There is no copy, for this reason.
    Nothing(Unusable),
}

impl<'a> Saving<'a> {
    /// Saves the log of an attempt that has ended: its end to a ConfigMap if the task asks for that, and all of it to
    /// the store if there is one. The caller ends the save at the task's deadline.
    pub async fn run(
        destinations: &'a Destinations,
        id: &'a LogId,
        task: &'a LogTask,
        last_read: &'a LastRead,
    ) -> LogOutcome {
        let time_left = task.deadline.duration_since(destinations.dashboards.clock.now());
        let time_allowed = Duration::try_from(time_left).unwrap_or_default();
        let mut saving = Self::new(destinations, id, &task.sources, last_read, time_allowed);

        // The ConfigMap goes first, so that a store that hangs cannot use up its time.
        let mut fallback = None;
        if task.request.keeps_tail {
            fallback = saving.save_to_config_map().await;
        }
        let fallback = saving.save_to_store(fallback).await;
        saving.into_outcome(task, fallback)
    }

    /// Gives the store what there is of a running log whose head is being deleted.
    ///
    /// Nothing is reported here. The save at the attempt's end does that.
    pub async fn rescue(
        destinations: &'a Destinations,
        id: &'a LogId,
        sources: &'a LogSources,
        last_read: &'a LastRead,
    ) {
        let mut saving = Self::new(destinations, id, sources, last_read, RESCUE_TIME);
        saving.save_to_store(None).await;
    }

    fn new(
        destinations: &'a Destinations,
        id: &'a LogId,
        sources: &'a LogSources,
        last_read: &'a LastRead,
        time_allowed: Duration,
    ) -> Self {
        let now = Instant::now();
        let stop_wait = if sources.is_head_going {
            Duration::ZERO
        } else {
            STOP_WAIT.min(time_allowed / 2)
        };
        let copy_time = COPY_TIME.min(time_allowed / 4);
        Self {
            destinations,
            id,
            sources,
            last_read,
            stop_deadline: now + stop_wait,
            ray_deadline: now + time_allowed - copy_time,
            destination_errors: Vec::new(),
        }
    }

    /// Returns the errors of the destinations, and what it has cost if Ray did not give the log. A partial copy is a
    /// shortfall, unless a destination has failed. No copy at all is a failure, if the job ever started.
    fn into_outcome(self, task: &LogTask, fallback: Option<Fallback>) -> LogOutcome {
        let mut outcome = LogOutcome {
            request: task.request,
            failures: self.destination_errors,
            shortfall: None,
        };
        let Some(Fallback { cause, copied }) = fallback else {
            return outcome;
        };
        match copied {
            Copied::Part if outcome.failures.is_empty() => outcome.shortfall = Some(cause.to_string()),
            // A job that Ray has never shown may never have had a log.
            Copied::Nothing(reason) if task.has_started => outcome.failures.push(format!("{cause}, and {reason}")),
            _ => {}
        }
        outcome
    }

    /// Saves the log's end from Ray, or else from a copy. Returns a fallback if Ray did not give it. An error of the
    /// ConfigMap goes to `destination_errors`, so `None` does not mean that the end was saved.
    async fn save_to_config_map(&mut self) -> Option<Fallback> {
        let saved = self.with_retries(|| self.save_tail_from_ray()).await;
        let Err(cause) = self.record_destination_error(saved) else {
            return None;
        };
        let copied = self.save_tail_from_copy().await;
        Some(Fallback { cause, copied })
    }

    /// Uploads the log from Ray, or else from a copy, if there is a store that lacks the whole log. Returns the latest
    /// fallback, if any. An error of the store goes to `destination_errors`.
    ///
    /// `earlier` is the ConfigMap's fallback. If there is one, Ray is not asked again, and if it found no copy, nothing
    /// is uploaded.
    async fn save_to_store(&mut self, earlier: Option<Fallback>) -> Option<Fallback> {
        let Some(store) = self.destinations.store.as_deref() else {
            return earlier;
        };
        if store.size_of(self.id, Extent::Whole).await.is_some() {
            return earlier;
        }
        let cause = match earlier {
            Some(fallback) if matches!(fallback.copied, Copied::Nothing(_)) => return Some(fallback),
            Some(fallback) => fallback.cause,
            None => {
                let saved = self.with_retries(|| self.upload_from_ray(store)).await;
                let Err(cause) = self.record_destination_error(saved) else {
                    return None;
                };
                cause
            }
        };
        let copied = self.upload_from_copy(store).await;
        Some(Fallback { cause, copied })
    }

    /// Records an error of a destination for the outcome, and passes on one of Ray, which a copy may make up for.
    fn record_destination_error(&mut self, result: Result<(), SaveError>) -> Result<(), SourceError> {
        match result {
            Ok(()) => Ok(()),
            Err(SaveError::Source(error)) => Err(error),
            Err(SaveError::Destination(message)) => {
                self.destination_errors.push(message);
                Ok(())
            }
        }
    }

    async fn with_retries<Step>(&self, step: impl FnMut() -> Step) -> Result<(), SaveError>
    where
        Step: Future<Output = Result<(), SaveError>>,
    {
        step.retry(RETRIES).when(|error| self.is_worth_retrying(error)).await
    }

    fn is_worth_retrying(&self, error: &SaveError) -> bool {
        match error {
            SaveError::Source(SourceError::HeadGone | SourceError::JobUnknown) => false,
            // While we waited for a head that is going, a sidecar's copy would go with it.
            SaveError::Source(SourceError::Unreadable(_)) => {
                !self.sources.is_head_going && Instant::now() < self.ray_deadline
            }
            SaveError::Destination(_) => true,
        }
    }

    /// Fails `work` if it is not done by the time that Ray's share of the time is up.
    async fn by_ray_deadline<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E>
    where
        E: From<SourceError>,
    {
        match timeout_at(self.ray_deadline, work).await {
            Ok(result) => result,
            Err(_elapsed) => Err(SourceError::Unreadable("it did not arrive in the time allowed".into()).into()),
        }
    }

    /// Finds the driver, and waits until it has ended or `stop_deadline` has come. So the driver that is returned may
    /// still run. Returns `None` if Ray knows the job but has no log for it.
    async fn await_driver(&self) -> Result<Option<(DriverLog<'a>, Driver)>, SourceError> {
        let mut log = self
            .destinations
            .driver_log(self.sources)
            .ok_or(SourceError::HeadGone)?;
        let driver = loop {
            let driver = log.driver().await?.ok_or(SourceError::JobUnknown)?;
            if driver.has_ended || Instant::now() >= self.stop_deadline {
                break driver;
            }
            sleep(STOP_POLL).await;
        };
        if driver.has_log() {
            Ok(Some((log, driver)))
        } else {
            Ok(None)
        }
    }

    /// Reads the log's end from Ray, and writes it to the ConfigMap. Succeeds without writing if the ConfigMap has the
    /// end already, or if Ray has no log for the job.
    async fn save_tail_from_ray(&self) -> Result<(), SaveError> {
        let saved = Tail::find(self.destinations.api(), self.id)
            .await
            .map_err(SaveError::of_config_map)?;
        if saved.is_some_and(|tail| tail.has_end) {
            return Ok(());
        }
        let mut slot = self.destinations.tail_slots.lazy(&self.id.namespace);
        let Some(tail) = self.by_ray_deadline(self.read_tail_from_ray(&mut slot)).await? else {
            return Ok(());
        };
        // A short tail was read without a slot, but writing it needs one.
        slot.acquire().await;
        self.write_tail(tail).await
    }

    /// Gives the driver a moment to end, and reads the log's end. Returns `None` if Ray has no log for the job.
    async fn read_tail_from_ray(&self, slot: &mut LazySlot<'_>) -> Result<Option<Tail>, SourceError> {
        let Some((mut log, driver)) = self.await_driver().await? else {
            return Ok(None);
        };
        let tail = read_tail(&mut log, &driver, slot).await?;
        Ok(Some(tail))
    }

    async fn write_tail(&self, tail: Tail) -> Result<(), SaveError> {
        let written = self.destinations.write_tail(self.id, tail).await;
        written.map_err(SaveError::of_config_map)
    }

    /// Uploads all of the log from Ray, if Ray has one for the job. A small log is read into memory and needs no slot.
    /// A larger one is read again from its start, as a stream. If Ray fails in that, `last_read` is refreshed.
    async fn upload_from_ray(&self, store: &LogStore) -> Result<(), SaveError> {
        let Some((mut log, driver)) = self.by_ray_deadline(self.await_driver()).await? else {
            return Ok(());
        };
        if let Some(bytes) = self.by_ray_deadline(read_if_small(&mut log, &driver)).await? {
            return self.upload_bytes(store, extent_of(&driver), bytes).await;
        }
        let uploaded = self.by_ray_deadline(self.upload_large(store, &mut log, &driver)).await;
        if let Err(SaveError::Source(_)) = uploaded {
            self.refresh_last_read(&mut log, &driver).await;
        }
        uploaded
    }

    /// Streams a log from Ray to the store.
    async fn upload_large(&self, store: &LogStore, log: &mut DriverLog<'_>, driver: &Driver) -> Result<(), SaveError> {
        // Ray cuts a download after 300 s, however little of it has been read, so the wait for a slot comes first.
        let mut slot = self.destinations.upload_slots.lazy(&self.id.namespace);
        slot.acquire().await;
        let chunks = log.read(driver, None).await.map_err(SourceError::Unreadable)?;
        store.upload(self.id, extent_of(driver), chunks).await
    }

    /// Reads the log's end into `last_read`, and leaves that as it is on a failure. A Ray that has failed to give all
    /// of a log may still give its end, which is then the best copy.
    async fn refresh_last_read(&self, log: &mut DriverLog<'_>, driver: &Driver) {
        let mut slot = self.destinations.tail_slots.lazy(&self.id.namespace);
        if let Ok(Ok(tail)) = timeout(COPY_TIME / 2, read_tail(log, driver, &mut slot)).await {
            self.last_read.set(tail.bytes);
        }
    }

    async fn upload_bytes(&self, store: &LogStore, extent: Extent, bytes: Bytes) -> Result<(), SaveError> {
        let chunks = stream::iter([Ok(bytes)]).boxed();
        store.upload(self.id, extent, chunks).await
    }

    /// Writes the end of the best copy to the ConfigMap, and keeps it in `last_read`. The result says only how good the
    /// copy was. A failure to write it goes to `destination_errors`.
    async fn save_tail_from_copy(&mut self) -> Copied {
        let mut slot = self.destinations.tail_slots.lazy(&self.id.namespace);
        let copy = match self.find_copy(MAX_TAIL_BYTES, &mut slot).await {
            Ok(copy) => copy,
            Err(reason) => return Copied::Nothing(reason),
        };
        let end = last_lines(&copy.bytes, MAX_TAIL_BYTES);
        let tail = Tail {
            bytes: end.to_vec(),
            has_start: copy.is_whole && end.len() == copy.bytes.len(),
            has_end: copy.has_end,
            store: None,
        };
        if let Err(error) = self.with_retries(|| self.write_tail(tail.clone())).await {
            self.destination_errors.push(error.to_string());
        }
        // A sidecar may be gone by the time that it is read again for the store.
        self.last_read.set(tail.bytes);
        if copy.has_end { Copied::All } else { Copied::Part }
    }

    /// Uploads the best copy, unless that is partial and the store has a part that is at least as large. The result
    /// says only how good the copy was. A failure to upload it goes to `destination_errors`.
    async fn upload_from_copy(&mut self, store: &LogStore) -> Copied {
        let mut slot = self.destinations.upload_slots.lazy(&self.id.namespace);
        let found = self.find_copy(SUBMITTER_BYTES, &mut slot).await;
        let stored_size = store.size_of(self.id, Extent::Partial).await;
        let copy = match found {
            Ok(copy) => copy,
            Err(_) if stored_size.is_some() => return Copied::PartEarlier,
            Err(reason) => return Copied::Nothing(reason),
        };
        // What was rescued from a head that was being deleted may be far more than this copy.
        let is_better = copy.is_whole || stored_size.is_none_or(|size| size < copy.bytes.len() as u64);
        if is_better {
            let extent = if copy.is_whole { Extent::Whole } else { Extent::Partial };
            let bytes = Bytes::from(copy.bytes);
            if let Err(error) = self
                .with_retries(|| self.upload_bytes(store, extent, bytes.clone()))
                .await
            {
                self.destination_errors.push(error.to_string());
            }
        }
        if copy.is_whole { Copied::All } else { Copied::Part }
    }

    /// Joins the last `max_bytes` that a submitter printed, what the ConfigMap has, and what was last read from Ray.
    /// The result may be longer than `max_bytes`. A ConfigMap that has the whole log is used alone.
    ///
    /// If all of them are empty, the error says why.
    async fn find_copy(&self, max_bytes: usize, slot: &mut LazySlot<'_>) -> Result<LogCopy, Unusable> {
        let api = self.destinations.api();
        let mut reason_if_empty = Unusable::from("there is no copy of it");
        let mut copy = LogCopy::default();
        match LogCopy::from_submitters(api, &self.id.namespace, self.sources, max_bytes, slot).await {
            Ok(printed) => copy = printed,
            Err(error) => reason_if_empty = error,
        }

        let last_read = self.last_read.get();
        let find_tail = || Tail::find(api, self.id);
        match find_tail.retry(RETRIES).when(|error| !error.is_permanent()).await {
            Ok(Some(tail)) if tail.has_start && tail.has_end => {
                copy = LogCopy {
                    bytes: tail.bytes,
                    is_whole: true,
                    has_end: true,
                };
            }
            // A tail that lacks the log's end is a checkpoint, and no newer than `last_read`. So it is used only if
            // this operator has read nothing.
            Ok(Some(tail)) if tail.has_end || last_read.is_empty() => {
                copy.extend(&tail.bytes);
                copy.has_end |= tail.has_end;
            }
            Ok(_) => {}
            Err(error) => reason_if_empty = format!("cannot read its ConfigMap: {error}").into(),
        }

        copy.extend(&last_read);
        if copy.bytes.is_empty() {
            Err(reason_if_empty)
        } else {
            Ok(copy)
        }
    }
}

/// The log of a driver that still runs may yet grow.
fn extent_of(driver: &Driver) -> Extent {
    if driver.has_ended {
        Extent::Whole
    } else {
        Extent::Partial
    }
}

/// Reads all of a log into memory. Returns `None` if it is larger than a ConfigMap takes.
async fn read_if_small(log: &mut DriverLog<'_>, driver: &Driver) -> Result<Option<Bytes>, SourceError> {
    let mut chunks = log.read(driver, None).await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_TAIL_BYTES {
            return Ok(None);
        }
    }
    Ok(Some(bytes.into()))
}
