//! One job's handle on the tasks that keep up with its log and save it.
//!
//! The tasks have no deadline of their own. The job's decisions keep the time, and end them.

use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::Meta;
use rayprism_core::job::{LogOutcome, LogRequest, LogTask, RunningLog};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::destinations::Destinations;
use super::id::LogId;
use super::keeper::Keeper;
use super::last_read::LastRead;
use super::saving::Saving;

/// Dropping the handle ends its tasks. Every job has one and few have a task, hence the boxes.
pub(crate) struct Saver {
    destinations: Arc<Destinations>,
    wake: Arc<Notify>,
    /// This outlasts the keeper that read it.
    last_read: Option<ReadOfAttempt>,
    keeper: Option<Box<RunningKeeper>>,
    saving: Option<Box<RunningSave>>,
}

struct ReadOfAttempt {
    attempt: u32,
    end: Arc<LastRead>,
}

struct RunningKeeper {
    task: watch::Sender<Arc<RunningLog>>,
    _abort_on_drop: JoinSet<()>,
}

struct RunningSave {
    request: LogRequest,
    outcome: Arc<Mutex<Option<LogOutcome>>>,
    _abort_on_drop: JoinSet<()>,
}

impl Saver {
    /// `wake` is notified when a save has ended.
    pub fn new(destinations: Arc<Destinations>, wake: Arc<Notify>) -> Self {
        Self {
            destinations,
            wake,
            last_read: None,
            keeper: None,
            saving: None,
        }
    }

    /// Says whether there is a current save. One that has ended still counts, until `save` is given `None`.
    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    /// Returns how the current save went, once it has ended.
    pub fn outcome(&self) -> Option<LogOutcome> {
        self.saving.as_ref()?.outcome.lock().clone()
    }

    /// Starts a keeper for the running log of `task`, in place of any other. One that reads the same log already goes
    /// on. `None` ends the keeper.
    pub fn keep_up(&mut self, job: &Meta, task: Option<RunningLog>) {
        let Some(task) = task else {
            self.keeper = None;
            return;
        };
        match &self.keeper {
            Some(keeper) if keeper.reads_same_log(&task) => keeper.update(task),
            _ => self.start_keeper(job, task),
        }
    }

    /// Starts to save the log of `task` in the background, in place of any other save. A save for the same request is
    /// left alone, even if it has ended. `None` ends the save, and drops its outcome.
    pub fn save(&mut self, job: &Meta, task: Option<LogTask>) {
        let Some(task) = task else {
            self.saving = None;
            return;
        };
        let is_same_request = self
            .saving
            .as_ref()
            .is_some_and(|saving| saving.request == task.request);
        if !is_same_request {
            self.start_saving(job, task);
        }
    }

    /// Frees the end of a log that has been saved, or given up on.
    pub fn forget_log(&mut self) {
        self.last_read = None;
    }

    fn start_keeper(&mut self, job: &Meta, task: RunningLog) {
        let id = LogId::new(job, task.attempt);
        let last_read = self.last_read_of(task.attempt);
        let destinations = self.destinations.clone();
        let task = Arc::new(task);
        let (sender, updates) = watch::channel(task.clone());
        let keep_up = async move {
            Keeper::new(&destinations, &id, task, &last_read).run(updates).await;
        };
        self.keeper = Some(Box::new(RunningKeeper {
            task: sender,
            _abort_on_drop: JoinSet::from_iter([keep_up]),
        }));
    }

    fn start_saving(&mut self, job: &Meta, task: LogTask) {
        let request = task.request;
        let id = LogId::new(job, request.attempt);
        let last_read = self.last_read_of(request.attempt);
        let destinations = self.destinations.clone();
        let wake = self.wake.clone();
        let outcome = Arc::new(Mutex::new(None));
        let shared_outcome = outcome.clone();
        let save = async move {
            let outcome = Saving::run(&destinations, &id, &task, &last_read).await;
            *shared_outcome.lock() = Some(outcome);
            wake.notify_one();
        };
        self.saving = Some(Box::new(RunningSave {
            request,
            outcome,
            _abort_on_drop: JoinSet::from_iter([save]),
        }));
    }

    /// Returns what was last read of that attempt's log, and drops what was read of any other.
    fn last_read_of(&mut self, attempt: u32) -> Arc<LastRead> {
        if let Some(read) = &self.last_read
            && read.attempt == attempt
        {
            return read.end.clone();
        }
        let end = Arc::new(LastRead::default());
        self.last_read = Some(ReadOfAttempt {
            attempt,
            end: end.clone(),
        });
        end
    }
}

impl RunningKeeper {
    fn reads_same_log(&self, new: &RunningLog) -> bool {
        let current = self.task.borrow();
        current.attempt == new.attempt
            && current.sources.subject == new.sources.subject
            && current.sources.dashboard == new.sources.dashboard
    }

    /// Gives the keeper all of `new` if `is_head_going` has changed, and otherwise nothing. Workers come and go, and
    /// each update would start the keeper's pause afresh.
    fn update(&self, new: RunningLog) {
        let has_changed = self.task.borrow().sources.is_head_going != new.sources.is_head_going;
        if has_changed {
            self.task.send_replace(Arc::new(new));
        }
    }
}
