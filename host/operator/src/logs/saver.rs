//! Saving one job's log. The job's decisions keep the time, and end the task when it is up.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use parking_lot::Mutex;
use rayprism_api::Meta;
use rayprism_core::job::{LogOutcome, LogRequest, LogTask};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::{LogId, LogStore, Tail};
use crate::kube::Unusable;
use crate::ray::{Dashboards, Driver, DriverLog};

/// After 1 s and 2 s. A store that is down should not cost every cluster all of the time allowed.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(2);
/// Ray kills a driver 3 s after it has asked it to stop.
const STOP_WAIT: Duration = Duration::from_secs(4);
const STOP_POLL: Duration = Duration::from_millis(250);
/// At once. On its way to the API server, each is in memory several times.
const TAILS: usize = 16;

/// What all jobs' savers share.
pub(crate) struct Destinations {
    dashboards: Arc<Dashboards>,
    store: Option<Arc<LogStore>>,
    tails: Semaphore,
}

/// A job's handle on its task. Dropping it ends the task.
pub(crate) struct Saver {
    destinations: Arc<Destinations>,
    wake: Arc<Notify>,
    running: Option<Box<Running>>,
}

struct Running {
    request: LogRequest,
    outcome: Arc<Mutex<Option<LogOutcome>>>,
    _task: JoinSet<()>,
}

impl Saver {
    pub fn new(destinations: Arc<Destinations>, wake: Arc<Notify>) -> Self {
        Self { destinations, wake, running: None }
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn outcome(&self) -> Option<LogOutcome> {
        self.running.as_ref()?.outcome.lock().clone()
    }

    pub fn set(&mut self, job: &Meta, task: Option<LogTask>) {
        self.running.take_if(|running| task.as_ref().is_none_or(|task| task.request != running.request));
        let Some(task) = task.filter(|_| self.running.is_none()) else { return };
        let (request, outcome) = (task.request, Arc::new(Mutex::new(None)));
        let (destinations, wake, shared) = (self.destinations.clone(), self.wake.clone(), outcome.clone());
        let id = LogId::new(job, request.attempt);
        let save = async move {
            let failures = destinations.save(&id, &task).await;
            *shared.lock() = Some(LogOutcome { request, failures });
            wake.notify_one();
        };
        self.running = Some(Box::new(Running { request, outcome, _task: JoinSet::from_iter([save]) }));
    }
}

impl Destinations {
    pub fn new(dashboards: Arc<Dashboards>, store: Option<Arc<LogStore>>) -> Self {
        Self { dashboards, store, tails: Semaphore::new(TAILS) }
    }

    /// Returns what has failed. The ConfigMap goes first, so that a store that hangs cannot cost it.
    async fn save(&self, id: &LogId, task: &LogTask) -> Vec<String> {
        let mut failures = Vec::new();
        if task.request.keeps_tail {
            failures.extend((|| self.save_tail(id, task)).retry(RETRIES).await.err());
        }
        if let Some(store) = &self.store {
            failures.extend((|| self.save_whole(store, id, task)).retry(RETRIES).await.err());
        }
        failures.dedup();
        failures.into_iter().map(|failure| failure.0).collect()
    }

    async fn save_tail(&self, id: &LogId, task: &LogTask) -> Result<(), Unusable> {
        let (api, refused) = (&*self.dashboards.api, |error| format!("cannot write its ConfigMap: {error}"));
        if Tail::find(api, id).await.map_err(refused)?.is_some() {
            return Ok(());
        }
        let Some((mut log, driver)) = self.ended_driver(task).await.map_err(of_ray)? else { return Ok(()) };
        let _permit = self.tails.acquire().await;
        let tail = Tail::read(&mut log, &driver).await.map_err(of_ray)?;
        let store = self.store.as_ref().map(|store| store.url().to_owned());
        Ok(Tail { store, ..tail }.save(api, id).await.map_err(refused)?)
    }

    async fn save_whole(&self, store: &LogStore, id: &LogId, task: &LogTask) -> Result<(), Unusable> {
        if store.has_whole(id).await {
            return Ok(());
        }
        let Some((mut log, driver)) = self.ended_driver(task).await.map_err(of_ray)? else { return Ok(()) };
        store.upload(id, driver.has_ended, log.read(&driver, None).await.map_err(of_ray)?).await
    }

    /// Gives the driver a moment to end. `None` if Ray has no log of it.
    async fn ended_driver(&self, task: &LogTask) -> Result<Option<(DriverLog<'_>, Driver)>, Unusable> {
        let mut log = DriverLog::new(&self.dashboards, task.dashboard.clone(), task.subject.clone());
        let started = Instant::now();
        loop {
            match log.driver().await? {
                Some(driver) if !driver.has_ended && started.elapsed() < STOP_WAIT => sleep(STOP_POLL).await,
                found => return Ok(found.filter(Driver::has_log).map(|driver| (log, driver))),
            }
        }
    }
}

pub(super) fn of_ray(cause: Unusable) -> Unusable {
    format!("cannot read it from Ray: {cause}").into()
}
