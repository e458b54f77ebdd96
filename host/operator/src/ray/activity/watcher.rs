//! When to ask Ray about one workload's activity.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_core::supervision::{ActivityReport, ActivityTask};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::history::History;
use super::survey::Survey;
use crate::kube::cache::Cache;
use crate::ray::{Dashboards, PolledDriver};

/// A workload's handle on the loop that asks Ray for its activity. Dropping it ends the loop.
pub(crate) struct ActivityWatcher {
    shared: Arc<Shared>,
    running: Option<Running>,
}

struct Running {
    task: ActivityTask,
    _abort_on_drop: JoinSet<()>,
}

/// What the handle shares with its loop.
struct Shared {
    dashboards: Arc<Dashboards>,
    cache: Arc<Cache>,
    driver: Option<PolledDriver>,
    /// This outlasts the loop, so that a new task for the same subject goes on where the last one stopped.
    history: Mutex<Option<History>>,
    wake: Arc<Notify>,
}

impl ActivityWatcher {
    /// `wake` is notified of each report.
    pub fn new(
        dashboards: Arc<Dashboards>,
        cache: Arc<Cache>,
        driver: Option<PolledDriver>,
        wake: Arc<Notify>,
    ) -> Self {
        let shared = Shared {
            dashboards,
            cache,
            driver,
            history: Mutex::default(),
            wake,
        };
        Self {
            shared: Arc::new(shared),
            running: None,
        }
    }

    pub fn report(&self) -> Option<ActivityReport> {
        self.shared.history.lock().as_ref()?.report()
    }

    /// Says what to ask from here on. Any other task replaces the loop, and `None` ends it.
    pub fn set(&mut self, task: Option<&ActivityTask>) {
        if self.running.as_ref().map(|running| &running.task) == task {
            return;
        }
        self.running = None;
        let Some(task) = task else {
            // Nothing is known of the time until the next task, so what was seen before must not pass for current.
            *self.shared.history.lock() = None;
            return;
        };
        let last_round = {
            let mut history = self.shared.history.lock();
            history.take_if(|history| history.subject != task.subject);
            let history = history.get_or_insert_with(|| History::new(task.subject.clone()));
            history.last_round
        };
        let asking = self.shared.clone().keep_asking(task.clone(), last_round);
        self.running = Some(Running {
            task: task.clone(),
            _abort_on_drop: JoinSet::from_iter([asking]),
        });
    }
}

impl Shared {
    async fn keep_asking(self: Arc<Self>, task: ActivityTask, mut last_round: Instant) {
        let interval = Duration::from_secs(task.every_seconds.into());
        let mut survey = Survey::new(&self.dashboards, &self.cache, self.driver.as_ref(), &task);
        loop {
            sleep_until(last_round + interval).await;
            last_round = Instant::now();
            let asked_at = self.dashboards.clock.now().as_millisecond();
            // The future is large and this loop mostly sleeps, hence the box.
            let findings = Box::pin(survey.ask()).await;

            // On another thread, a loop that has been replaced may still get this far.
            if let Some(history) = &mut *self.history.lock()
                && history.subject == task.subject
            {
                history.last_round = last_round;
                history.record(findings, asked_at);
                self.wake.notify_one();
            }
        }
    }
}
