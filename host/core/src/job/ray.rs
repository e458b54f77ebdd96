//! What a job asks of Ray, and what Ray answers.

use jiff::Timestamp;
use rayprism_api::Json;
use rayprism_api::guest::{JobRecord, SubmitOutcome};

use crate::template::Dashboard;

/// This stands for the session of Ray 2.31 and older, which does not name it. There, only the head Pod shows a restart.
pub const UNNAMED_SESSION: &str = "unnamed";

/// What the task that talks to Ray on one job's behalf should be doing.
#[derive(Clone, Debug, PartialEq)]
pub struct RayTask {
    pub dashboard: Dashboard,
    pub subject: Subject,
    /// This changes whenever something calls for a fresh answer. Each answer carries the epoch of its question.
    pub epoch: u64,
    /// Whether Ray has shown the job before, so that "not found" deserves a second look.
    pub expects_job: bool,
    /// Whether the only submitters are batch Jobs that have no running Pod, so that Ray can have no news.
    pub awaits_pod: bool,
    /// This is set while the attempt cannot have submitted: a job that Ray got before this time is someone else's.
    pub not_before: Option<Timestamp>,
    /// The request to submit, and the only session that it may be posted to.
    pub submit: Option<(Json, String)>,
    /// Whether Ray should stop the job.
    pub stop: bool,
}

/// A job on a cluster. Attempts may share either, but never both.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub cluster: String,
    pub job_id: String,
    /// The RayJob's UID. A job in Ray whose metadata names another is neither followed nor stopped.
    pub owner: String,
}

/// What a [`RayTask`] has learned and done so far.
#[derive(Clone, Debug, PartialEq)]
pub struct RayView {
    pub subject: Subject,
    pub epoch: u64,
    pub answer: Answer,
    /// When this answer was first given.
    pub since: Timestamp,
    pub submit: SubmitOutcome,
    /// Why the last post failed, while it is being tried again.
    pub submit_error: Option<String>,
    /// Whether Ray has taken a request to stop the job.
    pub stop_sent: bool,
    /// Whether Ray has someone else's job under the id. The answer then shows none.
    pub is_id_taken: bool,
}

/// What Ray has said when it was asked for the job.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// Ray has not answered, for this reason.
    Silent(String),
    /// Ray has answered from this session. `job` is `None` if it has no such job.
    Given { session: String, job: Option<JobRecord> },
}

impl RayView {
    /// Returns the view after the first answer to `task`.
    pub fn new(task: &RayTask, answer: Answer, since: Timestamp) -> Self {
        Self {
            subject: task.subject.clone(),
            epoch: task.epoch,
            answer,
            since,
            submit: SubmitOutcome::None,
            submit_error: None,
            stop_sent: false,
            is_id_taken: false,
        }
    }

    pub fn session(&self) -> Option<&String> {
        match &self.answer {
            Answer::Given { session, .. } => Some(session),
            Answer::Silent(_) => None,
        }
    }

    /// Returns whether Ray has answered that it has no such job.
    pub fn is_absent(&self) -> bool {
        matches!(self.answer, Answer::Given { job: None, .. })
    }

    /// Returns Ray's record of the job, if the job has ended.
    pub fn result(&self) -> Option<&JobRecord> {
        match &self.answer {
            Answer::Given { job: Some(record), .. } if record.status.is_final() => Some(record),
            _ => None,
        }
    }
}
