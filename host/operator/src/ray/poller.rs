//! Following one job in Ray, and submitting or stopping it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_api::guest::SubmitOutcome;
use rayprism_core::job::{Answer, RayTask, RayView};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::client::RayClient;
use crate::operator::Context;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// How long Ray must deny a job that it has shown before that is believed.
const DENIAL_PATIENCE: Duration = Duration::from_secs(5);
/// How long submissions may fail before the dashboard counts as silent.
const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);

/// A job's handle on its task. Dropping it ends the task.
pub(crate) struct Poller {
    view: Arc<Mutex<Option<RayView>>>,
    wake: Arc<Notify>,
    running: Option<(watch::Sender<RayTask>, JoinSet<()>)>,
}

impl Poller {
    pub fn new(wake: Arc<Notify>) -> Self {
        Self { view: Arc::default(), wake, running: None }
    }

    /// The latest answer. It outlasts the task.
    pub fn view(&self) -> Option<RayView> {
        self.view.lock().clone()
    }

    pub fn set(&mut self, context: &Arc<Context>, task: Option<RayTask>) {
        let is_same = |old: &RayTask, new: &RayTask| old.subject == new.subject && old.dashboard == new.dashboard;
        match (&self.running, task) {
            (_, None) => self.running = None,
            (Some((sender, _)), Some(task)) if is_same(&sender.borrow(), &task) => {
                sender.send_if_modified(|old| {
                    let is_urgent = old.epoch != task.epoch || (task.submit.is_some() && old.submit != task.submit);
                    *old = task;
                    is_urgent
                });
            }
            (_, Some(task)) => {
                self.view.lock().take_if(|view| view.subject != task.subject);
                let ((sender, receiver), mut handle) = (watch::channel(task), JoinSet::new());
                handle.spawn(follow(context.clone(), receiver, self.view.clone(), self.wake.clone()));
                self.running = Some((sender, handle));
            }
        }
    }
}

async fn follow(
    context: Arc<Context>,
    mut tasks: watch::Receiver<RayTask>,
    shared: Arc<Mutex<Option<RayView>>>,
    wake: Arc<Notify>,
) {
    let client = RayClient { context: &context, dashboard: tasks.borrow().dashboard.clone(), token: None };
    let (submit, stop_sent) =
        shared.lock().as_ref().map(|view| (view.submit.clone(), view.stop_sent)).unwrap_or_default();
    let mut follower = Follower { client, session: None, submit, stop_sent, failing_since: None };
    let (mut last_event, mut was_silent) = (Instant::now(), false);
    loop {
        let task = tasks.borrow_and_update().clone();
        let answer = Box::pin(follower.step(&task)).await;
        let is_silent = matches!(answer, Answer::Silent(_));
        context.metrics.ray_poll(if is_silent { "silent" } else { "answered" });

        let old = shared.lock().clone();
        let since = old.as_ref().filter(|old| old.answer == answer).map_or_else(|| context.now(), |old| old.since);
        let Follower { submit, stop_sent, .. } = &follower;
        let view = RayView {
            subject: task.subject,
            epoch: task.epoch,
            answer,
            since,
            submit: submit.clone(),
            stop_sent: *stop_sent,
        };
        // One lost poll is not worth two status writes.
        let is_blip = is_silent && !was_silent && old.as_ref().is_some_and(|old| old.epoch == view.epoch);
        was_silent = is_silent;
        let is_over = view.result().is_some();
        let started = match &view.answer {
            Answer::Given { job: Some(record), .. } => record.started_at,
            _ => None,
        };
        // Someone else's submission may be minutes away, and a submitter's end prompts a poll of its own.
        let awaits_others =
            matches!(view.answer, Answer::Given { job: None, .. }) && task.submit.is_none() && !task.stop;
        if !is_blip && old.as_ref() != Some(&view) {
            *shared.lock() = Some(view);
            wake.notify_one();
        }
        if is_over {
            return;
        }
        // A short job is noticed soon, and a long one costs little.
        let age = started.map_or(last_event.elapsed(), |time| context.now().duration_since(time).unsigned_abs());
        let pause = if awaits_others { LONGEST_PAUSE } else { (age / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) };
        match tokio::time::timeout(pause, tasks.changed()).await {
            Ok(Ok(())) => last_event = Instant::now(),
            Ok(Err(_)) => return,
            Err(_) => {}
        }
    }
}

struct Follower<'a> {
    client: RayClient<'a>,
    /// As of the last answer. While Ray keeps showing the job, it cannot have changed.
    session: Option<String>,
    submit: SubmitOutcome,
    stop_sent: bool,
    failing_since: Option<Instant>,
}

impl Follower<'_> {
    async fn step(&mut self, task: &RayTask) -> Answer {
        self.try_step(task).await.unwrap_or_else(|cause| {
            self.session = None;
            Answer::Silent(cause)
        })
    }

    async fn try_step(&mut self, task: &RayTask) -> Result<Answer, String> {
        let id = &task.subject.job_id;
        let mut job = self.client.job(id).await?;
        let session = match self.session.take().filter(|_| job.is_some()) {
            Some(session) => session,
            None => self.client.session().await?,
        };
        let was_posted = matches!(self.submit, SubmitOutcome::Accepted | SubmitOutcome::Rejected(_));
        if let Some((request, _)) =
            task.submit.as_ref().filter(|(_, only)| *only == session && job.is_none() && !was_posted)
        {
            self.submit = SubmitOutcome::Pending;
            match self.client.submit(id, request).await {
                Ok(outcome) => self.submit = outcome,
                Err(cause) if self.failing_since.get_or_insert_with(Instant::now).elapsed() > SUBMIT_PATIENCE => {
                    return Err(cause);
                }
                Err(_) => {}
            }
            job = self.client.job(id).await?;
        }
        if job.is_none() && (task.expects_job || self.submit == SubmitOutcome::Accepted) {
            sleep(DENIAL_PATIENCE).await;
            job = self.client.job(id).await?;
        }
        if task.stop && job.as_ref().is_some_and(|record| !record.status.is_final()) {
            self.client.stop(id).await?;
            self.stop_sent = true;
        }
        self.session = Some(session.clone());
        Ok(Answer::Given { session, job })
    }
}
