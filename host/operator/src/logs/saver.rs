//! One job's tasks that keep up with its log and save it. The job's decisions keep the time, and end the tasks.

use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::Meta;
use rayprism_core::job::{LogOutcome, LogRequest, LogTask, RunningLog};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::LogId;
use super::keeper::{Keeper, Kept};
use super::saving::{Destinations, Saving};

/// A job's handle on its tasks. Dropping it ends them.
pub(crate) struct Saver {
    destinations: Arc<Destinations>,
    wake: Arc<Notify>,
    /// An attempt's number, and the end of its log. It outlasts the task that read it.
    kept: Option<(u32, Arc<Kept>)>,
    keeping: Option<Box<Keeping>>,
    saving: Option<Box<Running>>,
}

struct Keeping {
    updates: watch::Sender<Arc<RunningLog>>,
    _task: JoinSet<()>,
}

struct Running {
    request: LogRequest,
    outcome: Arc<Mutex<Option<LogOutcome>>>,
    _task: JoinSet<()>,
}

impl Saver {
    pub fn new(destinations: Arc<Destinations>, wake: Arc<Notify>) -> Self {
        Self {
            destinations,
            wake,
            kept: None,
            keeping: None,
            saving: None,
        }
    }

    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    pub fn outcome(&self) -> Option<LogOutcome> {
        self.saving.as_ref()?.outcome.lock().clone()
    }

    pub fn keep_up(&mut self, job: &Meta, task: Option<RunningLog>) {
        let Some(task) = task else {
            self.keeping = None;
            return;
        };
        let task = Arc::new(task);
        if let Some(keeping) = &self.keeping {
            let old = keeping.updates.borrow().clone();
            if reads_the_same(&old, &task) {
                if old.sources.is_head_going != task.sources.is_head_going {
                    keeping.updates.send_replace(task);
                }
                return;
            }
        }
        let id = LogId::new(job, task.attempt);
        let kept = self.kept_of(task.attempt);
        let destinations = self.destinations.clone();
        let (updates, receiver) = watch::channel(task.clone());
        let keep = async move { Keeper::new(&destinations, &id, task, &kept).run(receiver).await };
        self.keeping = Some(Box::new(Keeping {
            updates,
            _task: JoinSet::from_iter([keep]),
        }));
    }

    pub fn save(&mut self, job: &Meta, task: Option<LogTask>) {
        let Some(task) = task else {
            self.saving = None;
            return;
        };
        let request = task.request;
        if self.saving.as_ref().is_some_and(|running| running.request == request) {
            return;
        }
        let id = LogId::new(job, request.attempt);
        let kept = self.kept_of(request.attempt);
        let destinations = self.destinations.clone();
        let wake = self.wake.clone();
        let outcome = Arc::new(Mutex::new(None));
        let shared = outcome.clone();
        let save = async move {
            let outcome = Saving::run(&destinations, &id, &task, &kept).await;
            *shared.lock() = Some(outcome);
            wake.notify_one();
        };
        self.saving = Some(Box::new(Running {
            request,
            outcome,
            _task: JoinSet::from_iter([save]),
        }));
    }

    /// Frees the end of a log that has been saved, or given up on.
    pub fn forget_log(&mut self) {
        self.kept = None;
    }

    fn kept_of(&mut self, attempt: u32) -> Arc<Kept> {
        self.kept.take_if(|(earlier, _)| *earlier != attempt);
        self.kept.get_or_insert_with(|| (attempt, Arc::default())).1.clone()
    }
}

/// Workers come and go, and must not start the task's pauses afresh.
fn reads_the_same(old: &RunningLog, new: &RunningLog) -> bool {
    old.attempt == new.attempt
        && old.sources.subject == new.sources.subject
        && old.sources.dashboard == new.sources.dashboard
}
