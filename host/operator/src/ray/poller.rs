//! Following one job in Ray, and submitting or stopping it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_core::job::{Answer, RayTask, RayView};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::client::{Dashboards, Found, RayClient};
use crate::kube::Unusable;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// While the submitter has no Pod. A Pod that waits for a node can take minutes.
const IDLE_PAUSE: Duration = Duration::from_secs(15);
/// How long Ray must deny a job that it has shown before that is believed.
const DENIAL_PATIENCE: Duration = Duration::from_secs(5);
/// How long submissions may fail before the dashboard counts as silent.
const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);
/// A dashboard that fails for less than this is not worth two status writes.
const SILENCE_PATIENCE: Duration = Duration::from_secs(5);

/// A job's handle on its task. Dropping it ends the task.
pub(crate) struct Poller {
    dashboards: Arc<Dashboards>,
    view: Arc<Mutex<Option<RayView>>>,
    wake: Arc<Notify>,
    running: Option<(watch::Sender<RayTask>, JoinSet<()>)>,
}

impl Poller {
    pub fn new(dashboards: Arc<Dashboards>, wake: Arc<Notify>) -> Self {
        Self {
            dashboards,
            view: Arc::default(),
            wake,
            running: None,
        }
    }

    /// The latest answer. It outlasts the task.
    pub fn view(&self) -> Option<RayView> {
        self.view.lock().clone()
    }

    pub fn set(&mut self, task: Option<RayTask>) {
        let is_same = |old: &RayTask, new: &RayTask| old.subject == new.subject && old.dashboard == new.dashboard;
        match (&self.running, task) {
            (_, None) => self.running = None,
            (Some((sender, _)), Some(task)) if is_same(&sender.borrow(), &task) => {
                sender.send_if_modified(|old| {
                    let is_urgent = old.epoch != task.epoch
                        || (old.awaits_pod && !task.awaits_pod)
                        || (task.submit.is_some() && old.submit != task.submit);
                    *old = task;
                    is_urgent
                });
            }
            (_, Some(task)) => {
                self.view.lock().take_if(|view| view.subject != task.subject);
                let ((sender, receiver), mut handle) = (watch::channel(task), JoinSet::new());
                handle.spawn(follow(
                    self.dashboards.clone(),
                    receiver,
                    self.view.clone(),
                    self.wake.clone(),
                ));
                self.running = Some((sender, handle));
            }
        }
    }
}

async fn follow(
    dashboards: Arc<Dashboards>,
    mut tasks: watch::Receiver<RayTask>,
    shared: Arc<Mutex<Option<RayView>>>,
    wake: Arc<Notify>,
) {
    let client = RayClient {
        dashboards: &dashboards,
        dashboard: tasks.borrow().dashboard.clone(),
        token: None,
    };
    let (submit, stop_sent) = shared
        .lock()
        .as_ref()
        .map(|view| (view.submit.clone(), view.stop_sent))
        .unwrap_or_default();
    let mut follower = Follower {
        client,
        session: None,
        submit,
        stop_sent,
        failing: None,
        is_id_taken: false,
    };
    let (mut last_event, mut last_answer) = (Instant::now(), Instant::now());
    loop {
        let task = tasks.borrow_and_update().clone();
        let answer = Box::pin(follower.step(&task)).await;
        let is_silent = matches!(answer, Answer::Silent(_));
        dashboards
            .metrics
            .ray_poll(if is_silent { "silent" } else { "answered" });

        let old = shared.lock().clone();
        let since = old
            .as_ref()
            .filter(|old| old.answer == answer)
            .map_or_else(|| dashboards.clock.now(), |old| old.since);
        let view = RayView {
            submit: follower.submit.clone(),
            submit_error: follower.failing.clone().map(|(_, cause)| cause),
            stop_sent: follower.stop_sent,
            is_id_taken: follower.is_id_taken,
            ..RayView::new(&task, answer, since)
        };
        if !is_silent {
            last_answer = Instant::now();
        }
        let is_brief = is_silent
            && last_answer.elapsed() < SILENCE_PATIENCE
            && old.as_ref().is_some_and(|old| old.epoch == view.epoch);
        let is_over = view.result().is_some();
        let started = match &view.answer {
            Answer::Given { job: Some(record), .. } => record.started_at,
            _ => None,
        };
        // Someone else's submission may be minutes away, and a submitter's end prompts a poll of its own.
        let awaits_others =
            matches!(view.answer, Answer::Given { job: None, .. }) && task.submit.is_none() && !task.stop;
        if !is_brief && old.as_ref() != Some(&view) {
            *shared.lock() = Some(view);
            wake.notify_one();
        }
        if is_over {
            return;
        }
        // A short job is noticed soon, and a long one costs little.
        let age = started.map_or(last_event.elapsed(), |time| {
            dashboards.clock.now().duration_since(time).unsigned_abs()
        });
        let pause = match awaits_others {
            true if tasks.borrow().awaits_pod => IDLE_PAUSE,
            true => LONGEST_PAUSE,
            false => (age / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        };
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
    /// Since when posts have failed, and why the last one did.
    failing: Option<(Instant, String)>,
    is_id_taken: bool,
}

impl Follower<'_> {
    async fn step(&mut self, task: &RayTask) -> Answer {
        self.try_step(task).await.unwrap_or_else(|cause| {
            self.session = None;
            Answer::Silent(cause.0)
        })
    }

    async fn try_step(&mut self, task: &RayTask) -> Result<Answer, Unusable> {
        let mut job = self.own_job(task).await?;
        let session = match self.session.take().filter(|_| job.is_some()) {
            Some(session) => session,
            None => self.client.session().await?,
        };
        let may_post = !self.is_id_taken && matches!(self.submit, SubmitOutcome::None | SubmitOutcome::Pending);
        if let Some((request, _)) = task
            .submit
            .as_ref()
            .filter(|(_, only)| *only == session && job.is_none() && may_post)
        {
            self.submit = SubmitOutcome::Pending;
            match self.client.submit(&task.subject, request).await {
                Ok(outcome) => (self.submit, self.failing) = (outcome, None),
                Err(cause) => {
                    let since = self.failing.take().map_or_else(Instant::now, |(since, _)| since);
                    self.failing = Some((since, cause.to_string()));
                    if since.elapsed() > SUBMIT_PATIENCE {
                        return Err(cause);
                    }
                }
            }
            job = self.own_job(task).await?;
        }
        if job.is_none() && !self.is_id_taken && (task.expects_job || self.submit == SubmitOutcome::Accepted) {
            sleep(DENIAL_PATIENCE).await;
            job = self.own_job(task).await?;
        }
        if task.stop && job.as_ref().is_some_and(|record| !record.status.is_final()) {
            self.client.stop(&task.subject.job_id).await?;
            self.stop_sent = true;
        }
        self.session = Some(session.clone());
        Ok(Answer::Given { session, job })
    }

    /// Ray's job of that id, unless it is someone else's. One from KubeRay or from a person does not say whose it is.
    async fn own_job(&mut self, task: &RayTask) -> Result<Option<JobRecord>, Unusable> {
        let found = self.client.job(&task.subject.job_id).await?;
        self.is_id_taken = found.as_ref().is_some_and(|Found { record, owner, .. }| {
            let is_earlier = record
                .started_at
                .zip(task.not_before)
                .is_some_and(|(started, earliest)| started < earliest);
            match owner {
                // An earlier attempt may have had the id, if a tool has wiped the record that counts them.
                Some(owner) => *owner != task.subject.owner || is_earlier,
                // Our own posts have the mark.
                None => self.submit != SubmitOutcome::None || is_earlier,
            }
        });
        Ok(found.filter(|_| !self.is_id_taken).map(|found| found.record))
    }
}
