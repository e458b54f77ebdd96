//! Following one job in Ray: when to ask, and which answers to pass on to the job's reconcile.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_core::job::{Answer, RayTask, RayView};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::client::{Dashboards, RayClient};
use super::job_sync::JobSync;
use crate::kube::Unusable;

const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(3);
/// The pause while the submitter has no running Pod. A Pod that waits for a node can take minutes.
const NO_POD_PAUSE: Duration = Duration::from_secs(15);
/// A dashboard that fails for less than this is not worth two status writes.
const SILENCE_GRACE: Duration = Duration::from_secs(5);

/// A job's handle on the loop that polls Ray for it. Dropping it ends the loop.
pub(crate) struct Poller {
    shared: Arc<Shared>,
    running: Option<Running>,
}

struct Running {
    task: watch::Sender<RayTask>,
    _abort_on_drop: JoinSet<()>,
}

/// What the handle shares with its loop.
struct Shared {
    dashboards: Arc<Dashboards>,
    view: Mutex<Option<RayView>>,
    /// Ray's own id for the latest driver of the view's job. A change to it concerns no decision.
    driver_id: Mutex<Option<String>>,
    wake: Arc<Notify>,
}

/// Tells what a poller has last seen of its job's driver.
#[derive(Clone)]
pub(crate) struct PolledDriver(Arc<Shared>);

impl PolledDriver {
    /// Returns Ray's own id for the driver, if the poller follows the job that has this submission id.
    pub fn id_for(&self, job_id: &str) -> Option<String> {
        let is_followed = self.0.view.lock().as_ref()?.subject.job_id == job_id;
        if !is_followed {
            return None;
        }
        self.0.driver_id.lock().clone()
    }
}

impl Poller {
    /// `wake` is notified whenever the view changes.
    pub fn new(dashboards: Arc<Dashboards>, wake: Arc<Notify>) -> Self {
        let shared = Shared {
            dashboards,
            view: Mutex::default(),
            driver_id: Mutex::default(),
            wake,
        };
        Self {
            shared: Arc::new(shared),
            running: None,
        }
    }

    pub fn driver(&self) -> PolledDriver {
        PolledDriver(self.shared.clone())
    }

    /// Returns the latest answer, which outlasts the loop.
    pub fn view(&self) -> Option<RayView> {
        self.shared.view.lock().clone()
    }

    /// Says what to ask of Ray from here on. A task for another job or dashboard replaces the loop, and `None` ends it.
    pub fn set(&mut self, task: Option<RayTask>) {
        let Some(task) = task else {
            self.running = None;
            return;
        };
        match &self.running {
            Some(running) if running.can_take(&task) => running.update(task),
            _ => self.start(task),
        }
    }

    /// Starts a new loop in place of any other. The last view is kept only if it is about the same subject.
    fn start(&mut self, task: RayTask) {
        self.shared.view.lock().take_if(|view| view.subject != task.subject);
        let (sender, receiver) = watch::channel(task);
        let polling = self.shared.clone().keep_polling(receiver);
        self.running = Some(Running {
            task: sender,
            _abort_on_drop: JoinSet::from_iter([polling]),
        });
    }
}

impl Running {
    /// Says whether the task is for the same job on the same dashboard, which is all that one loop follows.
    fn can_take(&self, task: &RayTask) -> bool {
        let current = self.task.borrow();
        current.subject == task.subject && current.dashboard == task.dashboard
    }

    /// Gives the loop its new task. Its pause is cut short only by a new epoch, a new request to submit, or a submitter
    /// that has got its Pod.
    fn update(&self, new: RayTask) {
        self.task.send_if_modified(|current| {
            let needs_fresh_answer = current.epoch != new.epoch;
            let has_got_pod = current.awaits_pod && !new.awaits_pod;
            let has_new_request = new.submit.is_some() && current.submit != new.submit;
            *current = new;
            needs_fresh_answer || has_got_pod || has_new_request
        });
    }
}

impl Shared {
    /// Does what the latest task asks, publishes the view, and pauses, until Ray's job has ended or the handle is gone.
    /// A round that fails becomes the answer `Silent`.
    async fn keep_polling(self: Arc<Self>, mut tasks: watch::Receiver<RayTask>) {
        let client = RayClient::new(&self.dashboards, tasks.borrow().dashboard.clone());
        let mut job = JobSync::new(client, self.view.lock().as_ref());
        // This is when the loop began, or a new task last cut its pause short.
        let mut prompted_at = Instant::now();
        let mut answered_at = Instant::now();
        loop {
            let task = tasks.borrow_and_update().clone();
            // The future is large and this loop mostly sleeps, hence the box.
            let outcome = Box::pin(job.sync(&task)).await;
            self.dashboards.metrics.ray_polled(&outcome);
            let answer = match outcome {
                Ok(answer) => {
                    answered_at = Instant::now();
                    answer
                }
                Err(Unusable(cause)) => Answer::Silent(cause),
            };

            self.driver_id.lock().clone_from(&job.driver_id);
            let view = self.view_of(&task, &job, answer);
            self.publish(&view, answered_at);
            if view.result().is_some() {
                return;
            }

            // Someone else's submission may be minutes away, and a submitter's end prompts a poll of its own.
            let awaits_submitter = view.is_absent() && task.submit.is_none() && !task.stop;
            let pause = if !awaits_submitter {
                self.pause_by_age(&view, prompted_at)
            } else if tasks.borrow().awaits_pod {
                NO_POD_PAUSE
            } else {
                MAX_PAUSE
            };
            // A loop that sleeps should not hold a second copy of the view.
            drop(view);
            match timeout(pause, tasks.changed()).await {
                Ok(Ok(())) => prompted_at = Instant::now(),
                Ok(Err(_handle_dropped)) => return,
                Err(_elapsed) => {}
            }
        }
    }

    /// Builds the view for an answer. An answer that equals the published one keeps its `since`.
    fn view_of(&self, task: &RayTask, job: &JobSync, answer: Answer) -> RayView {
        let since = match &*self.view.lock() {
            Some(earlier) if earlier.answer == answer => earlier.since,
            _ => self.dashboards.clock.now(),
        };
        job.with_progress(RayView::new(task, answer, since))
    }

    /// Stores a view that has changed, and wakes the job. Within `SILENCE_GRACE` of `answered_at`, when Ray last
    /// answered, a silence is dropped, unless it is the first view of its epoch.
    fn publish(&self, view: &RayView, answered_at: Instant) {
        let mut published = self.view.lock();
        if let Some(earlier) = &*published {
            let is_briefly_silent = matches!(view.answer, Answer::Silent(_)) && answered_at.elapsed() < SILENCE_GRACE;
            if earlier == view || (is_briefly_silent && earlier.epoch == view.epoch) {
                return;
            }
        }
        *published = Some(view.clone());
        drop(published);
        self.wake.notify_one();
    }

    /// Returns a twentieth of the job's age, between `MIN_PAUSE` and `MAX_PAUSE`, so that a short job is noticed soon
    /// and a long one costs little. Until Ray gives a start time, the age counts from `prompted_at`.
    fn pause_by_age(&self, view: &RayView, prompted_at: Instant) -> Duration {
        let started_at = match &view.answer {
            Answer::Given { job: Some(record), .. } => record.started_at,
            _ => None,
        };
        let age = match started_at {
            Some(started_at) => self.dashboards.clock.now().duration_since(started_at).unsigned_abs(),
            None => prompted_at.elapsed(),
        };
        (age / 20).clamp(MIN_PAUSE, MAX_PAUSE)
    }
}
