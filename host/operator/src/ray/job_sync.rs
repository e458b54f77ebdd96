//! One round of a poller: look the job up in Ray, and submit or stop it if its task says so.

use std::time::Duration;

use rayprism_api::Json;
use rayprism_api::guest::{JobRecord, SubmitOutcome};
use rayprism_core::job::{Answer, RayTask, RayView};
use tokio::time::{Instant, sleep};

use super::client::RayClient;
use super::job_record::JobInRay;
use crate::kube::Unusable;

/// When Ray lacks a job that it has shown or accepted before, it is asked again after this long.
const RECHECK_MISSING_AFTER: Duration = Duration::from_secs(5);
/// How long submissions may fail before the dashboard counts as silent.
const SUBMIT_GRACE: Duration = Duration::from_secs(30);

/// What has been done and learned so far about one job in Ray.
pub(super) struct JobSync<'a> {
    client: RayClient<'a>,
    /// The session as of the last answer. While Ray keeps showing the job, it cannot have changed.
    session: Option<String>,
    submit: SubmitOutcome,
    submit_failure: Option<SubmitFailure>,
    stop_sent: bool,
    /// Whether Ray has someone else's job under our id.
    is_id_taken: bool,
    /// Ray's own id for the job's latest driver, as of the last answer.
    pub driver_id: Option<String>,
}

/// A run of posts that have failed.
struct SubmitFailure {
    since: Instant,
    last_cause: String,
}

impl<'a> JobSync<'a> {
    /// `earlier` is the last view of the same job, as from another head. It says what has been sent already.
    pub fn new(client: RayClient<'a>, earlier: Option<&RayView>) -> Self {
        Self {
            client,
            session: None,
            submit: earlier.map(|view| view.submit.clone()).unwrap_or_default(),
            submit_failure: None,
            stop_sent: earlier.is_some_and(|view| view.stop_sent),
            is_id_taken: false,
            driver_id: None,
        }
    }

    /// Adds to a view what has been sent to Ray, and what came of it.
    pub fn with_progress(&self, view: RayView) -> RayView {
        RayView {
            submit: self.submit.clone(),
            submit_error: self.submit_failure.as_ref().map(|failure| failure.last_cause.clone()),
            stop_sent: self.stop_sent,
            is_id_taken: self.is_id_taken,
            ..view
        }
    }

    /// Looks the job up, and posts the task's request if Ray lacks the job and is in the intended session. A job that
    /// should exist and does not is looked up once more, after a pause. A job that has not ended is stopped if the task
    /// says so.
    ///
    /// Returns the session, and the job as it was before any stop.
    pub async fn sync(&mut self, task: &RayTask) -> Result<Answer, Unusable> {
        // After an error the session stays unknown, since the head may have restarted.
        let earlier_session = self.session.take();
        let mut job = self.find_own_job(task).await?;
        let session = match earlier_session {
            Some(session) if job.is_some() => session,
            _ => self.client.session().await?,
        };

        if let Some((request, intended_session)) = &task.submit
            && *intended_session == session
            && job.is_none()
            && self.may_post()
        {
            self.post(task, request).await?;
            job = self.find_own_job(task).await?;
        }

        let should_exist = task.expects_job || self.submit == SubmitOutcome::Accepted;
        if should_exist && job.is_none() && !self.is_id_taken {
            sleep(RECHECK_MISSING_AFTER).await;
            job = self.find_own_job(task).await?;
        }

        let is_running = job.as_ref().is_some_and(|record| !record.status.is_final());
        if task.stop && is_running {
            self.client.stop(&task.subject.job_id).await?;
            self.stop_sent = true;
        }

        self.session = Some(session.clone());
        Ok(Answer::Given { session, job })
    }

    /// Says whether the id is free, and Ray has neither accepted nor rejected a post.
    fn may_post(&self) -> bool {
        !self.is_id_taken && matches!(self.submit, SubmitOutcome::None | SubmitOutcome::Pending)
    }

    /// Posts the request, and records the outcome in `submit`. A failure is only noted, and becomes an error once posts
    /// have failed for [`SUBMIT_GRACE`].
    async fn post(&mut self, task: &RayTask, request: &Json) -> Result<(), Unusable> {
        self.submit = SubmitOutcome::Pending;
        match self.client.submit(&task.subject, request).await {
            Ok(outcome) => {
                self.submit = outcome;
                self.submit_failure = None;
            }
            Err(cause) => {
                let since = match &self.submit_failure {
                    Some(earlier) => earlier.since,
                    None => Instant::now(),
                };
                let last_cause = cause.to_string();
                self.submit_failure = Some(SubmitFailure { since, last_cause });
                if since.elapsed() > SUBMIT_GRACE {
                    return Err(cause);
                }
            }
        }
        Ok(())
    }

    /// Returns Ray's job of the task's id, unless it is someone else's. It records in `is_id_taken` whether it is.
    async fn find_own_job(&mut self, task: &RayTask) -> Result<Option<JobRecord>, Unusable> {
        let job = self.client.job(&task.subject.job_id).await?;
        self.is_id_taken = job.as_ref().is_some_and(|job| !self.is_own(job, task));
        if self.is_id_taken {
            return Ok(None);
        }
        self.driver_id = job.as_ref().and_then(|job| job.driver_id.clone());
        Ok(job.map(|job| job.record))
    }

    /// Says whether Ray's job is this attempt's. It must not have started before `task.not_before`, and must name our
    /// RayJob as its owner. One that names no owner counts as ours unless we have posted.
    fn is_own(&self, job: &JobInRay, task: &RayTask) -> bool {
        // An earlier attempt of the same RayJob may have had the id, if a tool has wiped the record that counts them.
        if let Some(started_at) = job.record.started_at
            && let Some(not_before) = task.not_before
            && started_at < not_before
        {
            return false;
        }
        match &job.owner {
            Some(owner) => *owner == task.subject.owner,
            // A job from KubeRay or from a person does not say whose it is. Our own posts always do.
            None => self.submit == SubmitOutcome::None,
        }
    }
}
