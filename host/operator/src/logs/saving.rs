//! Saving one log: from Ray, or else from whatever copy is left.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use rayprism_core::job::{LogOutcome, LogSources, LogTask};
use tokio::time::{Instant, sleep, timeout_at};

use super::copy::LogCopy;
use super::end::read_tail;
use super::keeper::Kept;
use super::packing::{MAX_BYTES, last_lines};
use super::places::{Place, Places};
use super::{LogId, LogStore, Tail};
use crate::kube::{Api, ApiError, Unusable};
use crate::ray::{Chunks, Dashboards, Driver, DriverLog};

/// After 1 s and 2 s. A store that is down should not cost every cluster all of the time allowed.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(2);
/// Ray kills a driver 3 s after it has asked it to stop.
const STOP_WAIT: Duration = Duration::from_secs(4);
const STOP_POLL: Duration = Duration::from_millis(250);
/// The last of the time allowed is kept for saving a copy, should Ray be too slow.
const COPY_TIME: Duration = Duration::from_secs(10);
/// The time allowed for a head that is being deleted. Kubernetes usually gives it 30 s.
const RESCUE_TIME: Duration = Duration::from_secs(40);
/// A kubelet keeps this much of a container's log.
const SUBMITTER_BYTES: usize = 10 << 20;
/// On its way to the API server, each tail is in memory several times.
const SHARED_TAILS: usize = 15;
/// Each has 10 MiB of memory. A log that fits in a ConfigMap waits for none of them.
const SHARED_UPLOADS: usize = 2;

/// What all jobs' savers share.
pub(crate) struct Destinations {
    pub(super) dashboards: Arc<Dashboards>,
    pub(super) tails: Places,
    store: Option<Arc<LogStore>>,
    uploads: Places,
}

impl Destinations {
    pub fn new(dashboards: Arc<Dashboards>, store: Option<Arc<LogStore>>) -> Self {
        Self {
            dashboards,
            store,
            tails: Places::new(SHARED_TAILS),
            uploads: Places::new(SHARED_UPLOADS),
        }
    }

    /// `None` if the head is gone.
    pub(super) fn driver_log(&self, sources: &LogSources) -> Option<DriverLog<'_>> {
        let log = DriverLog::new(&self.dashboards, sources.dashboard.clone()?, sources.subject.clone());
        Some(log.with_pods(sources.pods.clone()))
    }

    /// It replaces a tail that lacks the log's end, and leaves one that has it.
    pub(super) async fn write_tail(&self, id: &LogId, tail: Tail) -> Result<(), ApiError> {
        let store = self.store.as_ref().map(|store| store.url().to_owned());
        Tail { store, ..tail }.save(&*self.dashboards.api, id).await
    }
}

#[derive(Clone)]
enum Failure {
    /// Ray does not have the log, and never will.
    Lost(&'static str),
    Ray(Unusable),
    /// The ConfigMap or the store has failed, so a copy would fare no better.
    Destination(Unusable),
}

impl Failure {
    fn of_config_map(error: ApiError) -> Self {
        Self::Destination(format!("cannot write its ConfigMap: {error}").into())
    }

    fn is_of_source(&self) -> bool {
        !matches!(self, Self::Destination(_))
    }

    fn message(&self) -> String {
        match self {
            Self::Lost(cause) => (*cause).to_owned(),
            Self::Ray(cause) => of_ray(cause.clone()).0,
            Self::Destination(cause) => cause.0.clone(),
        }
    }
}

/// How much a destination has got, of what Ray would have given it.
enum Copied {
    All,
    Part,
}

pub(super) fn of_ray(cause: Unusable) -> Unusable {
    format!("cannot read it from Ray: {cause}").into()
}

pub(super) struct Saving<'a> {
    destinations: &'a Destinations,
    id: &'a LogId,
    sources: &'a LogSources,
    kept: &'a Kept,
    /// Until when the driver may take to end.
    stop_deadline: Instant,
    /// Until when Ray may take to answer.
    ray_deadline: Instant,
    failures: Vec<String>,
    shortfall: Option<String>,
}

impl<'a> Saving<'a> {
    fn new(
        destinations: &'a Destinations,
        id: &'a LogId,
        sources: &'a LogSources,
        kept: &'a Kept,
        allowed: Duration,
    ) -> Self {
        let now = Instant::now();
        let stop_wait = if sources.is_head_going {
            Duration::ZERO
        } else {
            STOP_WAIT.min(allowed / 2)
        };
        Self {
            destinations,
            id,
            sources,
            kept,
            stop_deadline: now + stop_wait,
            ray_deadline: now + allowed - COPY_TIME.min(allowed / 4),
            failures: Vec::new(),
            shortfall: None,
        }
    }

    pub async fn run(destinations: &'a Destinations, id: &'a LogId, task: &'a LogTask, kept: &'a Kept) -> LogOutcome {
        let allowed = Duration::try_from(task.deadline.duration_since(destinations.dashboards.clock.now()));
        let mut saving = Self::new(destinations, id, &task.sources, kept, allowed.unwrap_or_default());
        saving.save(task.request.keeps_tail, task.has_started).await;
        LogOutcome {
            request: task.request,
            failures: saving.failures,
            shortfall: saving.shortfall,
        }
    }

    /// Gives the store what there is of a running log whose head is being deleted. The attempt's end reports on it.
    pub async fn rescue(destinations: &'a Destinations, id: &'a LogId, sources: &'a LogSources, kept: &'a Kept) {
        Self::new(destinations, id, sources, kept, RESCUE_TIME)
            .save(false, true)
            .await;
    }

    fn api(&self) -> &'a dyn Api {
        &*self.destinations.dashboards.api
    }

    /// The ConfigMap goes first, so that a store that hangs cannot cost it.
    async fn save(&mut self, keeps_tail: bool, has_started: bool) {
        let mut unreadable = None;
        if keeps_tail {
            let saved = self.with_retries(|| self.save_tail()).await;
            unreadable = self.note(saved);
        }
        let mut copied = None;
        if unreadable.is_some() {
            copied = Some(self.copy_to_config_map().await);
        }
        if let Some(store) = self.destinations.store.as_deref()
            && store.size_of(self.id, true).await.is_none()
        {
            if unreadable.is_none() {
                let saved = self.with_retries(|| self.save_whole(store)).await;
                unreadable = self.note(saved);
            }
            let may_have_copy = !matches!(copied, Some(Err(_)));
            if unreadable.is_some() && may_have_copy {
                copied = self.copy_to_store(store).await;
            }
        }
        let Some(cause) = unreadable else { return };
        match copied {
            Some(Ok(Copied::Part)) if self.failures.is_empty() => self.shortfall = Some(cause.message()),
            Some(Err(lack)) if has_started => self.failures.push(format!("{}, and {lack}", cause.message())),
            _ => {}
        }
    }

    /// Records a destination's failure, and returns any other.
    fn note(&mut self, result: Result<(), Failure>) -> Option<Failure> {
        let failure = result.err()?;
        if failure.is_of_source() {
            return Some(failure);
        }
        self.failures.push(failure.message());
        None
    }

    async fn with_retries<Attempt>(&self, attempt: impl FnMut() -> Attempt) -> Result<(), Failure>
    where
        Attempt: Future<Output = Result<(), Failure>>,
    {
        let may_pass = |failure: &Failure| match failure {
            Failure::Lost(_) => false,
            // A sidecar's copy would go with the head meanwhile.
            Failure::Ray(_) => !self.sources.is_head_going && Instant::now() < self.ray_deadline,
            Failure::Destination(_) => true,
        };
        attempt.retry(RETRIES).when(may_pass).await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let timed = timeout_at(self.ray_deadline, work).await;
        timed.unwrap_or_else(|_| Err(Failure::Ray("it did not arrive in the time allowed".into())))
    }

    async fn save_tail(&self) -> Result<(), Failure> {
        if Tail::find(self.api(), self.id)
            .await
            .map_err(Failure::of_config_map)?
            .is_some_and(|tail| tail.has_end)
        {
            return Ok(());
        }
        let mut place = self.destinations.tails.claim(&self.id.namespace);
        let Some(tail) = self.in_time(self.tail_in_ray(&mut place)).await? else {
            return Ok(());
        };
        place.take().await;
        self.write_tail(tail).await
    }

    /// `None` if the driver never started.
    async fn tail_in_ray(&self, place: &mut Place<'_>) -> Result<Option<Tail>, Failure> {
        let Some((mut log, driver)) = self.ended_driver().await? else {
            return Ok(None);
        };
        read_tail(&mut log, &driver, place)
            .await
            .map(Some)
            .map_err(Failure::Ray)
    }

    async fn write_tail(&self, tail: Tail) -> Result<(), Failure> {
        self.destinations
            .write_tail(self.id, tail)
            .await
            .map_err(Failure::of_config_map)
    }

    /// Time is kept for giving the store the log's end, should the whole take too long.
    async fn save_whole(&self, store: &LogStore) -> Result<(), Failure> {
        let Some((mut log, driver)) = self.in_time(self.ended_driver()).await? else {
            return Ok(());
        };
        let small = async { read_if_small(log.read(&driver, None).await?).await };
        if let Some(bytes) = self.in_time(async { small.await.map_err(Failure::Ray) }).await? {
            return self.upload(store, driver.has_ended, bytes).await;
        }
        let large = async {
            // Ray cuts a download after 300 s, however little of it has been read, so it is opened only now.
            let mut place = self.destinations.uploads.claim(&self.id.namespace);
            place.take().await;
            let chunks = log.read(&driver, None).await.map_err(Failure::Ray)?;
            let broken = Arc::new(Mutex::new(None));
            let noted = broken.clone();
            let chunks = chunks.inspect_err(move |cause| *noted.lock() = Some(cause.clone()));
            let uploaded = store.upload(self.id, driver.has_ended, chunks.boxed()).await;
            uploaded.map_err(|cause| broken.lock().take().map_or(Failure::Destination(cause), Failure::Ray))
        };
        let uploaded = self.in_time(large).await;
        // Ray may still be able to give the end, which is then the best copy.
        if uploaded.as_ref().is_err_and(Failure::is_of_source) {
            let mut place = self.destinations.tails.claim(&self.id.namespace);
            if let Ok(Ok(tail)) = tokio::time::timeout(COPY_TIME / 2, read_tail(&mut log, &driver, &mut place)).await {
                *self.kept.lock() = tail.bytes;
            }
        }
        uploaded
    }

    async fn upload(&self, store: &LogStore, is_whole: bool, bytes: Bytes) -> Result<(), Failure> {
        store
            .upload(self.id, is_whole, stream::iter([Ok(bytes)]).boxed())
            .await
            .map_err(Failure::Destination)
    }

    /// Gives the driver a moment to end. `None` if it never started.
    async fn ended_driver(&self) -> Result<Option<(DriverLog<'a>, Driver)>, Failure> {
        let mut log = self
            .destinations
            .driver_log(self.sources)
            .ok_or(Failure::Lost("its head is gone"))?;
        loop {
            let driver = log.driver().await.map_err(Failure::Ray)?;
            let driver = driver.ok_or(Failure::Lost("Ray no longer knows the job"))?;
            if driver.has_ended || Instant::now() >= self.stop_deadline {
                return Ok(driver.has_log().then_some((log, driver)));
            }
            sleep(STOP_POLL).await;
        }
    }

    /// The error says why there is no copy.
    async fn copy_to_config_map(&mut self) -> Result<Copied, Unusable> {
        let destinations = self.destinations;
        let mut place = destinations.tails.claim(&self.id.namespace);
        let copy = self.find_copy(MAX_BYTES, &mut place).await?;
        let bytes = last_lines(&copy.bytes, MAX_BYTES);
        let has_start = copy.is_whole && bytes.len() == copy.bytes.len();
        let tail = Tail {
            bytes: bytes.to_vec(),
            has_start,
            has_end: copy.has_end,
            ..Tail::default()
        };
        let written = self.with_retries(|| self.write_tail(tail.clone())).await;
        self.note(written);
        // A sidecar may be gone by the time that it is read again for the store.
        *self.kept.lock() = tail.bytes;
        Ok(if copy.has_end { Copied::All } else { Copied::Part })
    }

    /// Returns `None` if there is no copy, but the store has a part from an earlier try.
    async fn copy_to_store(&mut self, store: &LogStore) -> Option<Result<Copied, Unusable>> {
        let destinations = self.destinations;
        let mut place = destinations.uploads.claim(&self.id.namespace);
        let found = self.find_copy(SUBMITTER_BYTES, &mut place).await;
        let stored_bytes = store.size_of(self.id, false).await;
        let LogCopy { bytes, is_whole, .. } = match found {
            Ok(copy) => copy,
            Err(_) if stored_bytes.is_some() => return None,
            Err(lack) => return Some(Err(lack)),
        };
        let bytes = Bytes::from(bytes);
        // What was rescued from a head that was being deleted may be far more than its end.
        let is_better = is_whole || stored_bytes.is_none_or(|stored| stored < bytes.len() as u64);
        if is_better {
            let uploaded = self.with_retries(|| self.upload(store, is_whole, bytes.clone())).await;
            self.note(uploaded);
        }
        Some(Ok(if is_whole { Copied::All } else { Copied::Part }))
    }

    /// The error says why there is none.
    async fn find_copy(&self, max_bytes: usize, place: &mut Place<'_>) -> Result<LogCopy, Unusable> {
        let printed = LogCopy::of_submitters(self.api(), &self.id.namespace, self.sources, max_bytes, place).await;
        let mut lack = printed
            .as_ref()
            .err()
            .cloned()
            .unwrap_or_else(|| "there is no copy of it".into());
        let mut copy = printed.unwrap_or_default();
        let end = self.kept.lock().clone();
        let find = || Tail::find(self.api(), self.id);
        match find.retry(RETRIES).when(|error| !error.is_refusal()).await {
            Ok(Some(tail)) if tail.has_start && tail.has_end => {
                copy = LogCopy {
                    bytes: tail.bytes,
                    is_whole: true,
                    has_end: true,
                };
            }
            // A checkpoint is older than what this operator has read, unless an earlier operator left it.
            Ok(Some(tail)) if tail.has_end || end.is_empty() => {
                copy.extend(&tail.bytes);
                copy.has_end |= tail.has_end;
            }
            Ok(_) => {}
            Err(error) => lack = format!("cannot read its ConfigMap: {error}").into(),
        }
        copy.extend(&end);
        if copy.bytes.is_empty() { Err(lack) } else { Ok(copy) }
    }
}

/// `None` if it has more than a ConfigMap takes.
async fn read_if_small(mut chunks: Chunks) -> Result<Option<Bytes>, Unusable> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BYTES {
            return Ok(None);
        }
    }
    Ok(Some(bytes.into()))
}
