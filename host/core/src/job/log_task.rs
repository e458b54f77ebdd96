//! What a job asks of the tasks that follow and save its log, and what they answer.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};

use super::ray::Subject;
use crate::template::Dashboard;

/// A driver that has run for this long has the end of its log in a ConfigMap, whatever becomes of its cluster.
pub const LONG_RUN: SignedDuration = SignedDuration::from_secs(60);
/// The name that the SDK gives to a container that submits a job and prints its log.
pub const SUBMITTER_CONTAINER: &str = "ray-job-submitter";

/// What the task that keeps up with the end of a running driver's log should be doing.
#[derive(Clone, Debug, PartialEq)]
pub struct RunningLog {
    pub attempt: u32,
    pub sources: LogSources,
    /// Whether that end is also written to a ConfigMap now and then.
    pub has_checkpoints: bool,
}

/// What the task that saves a log should be doing.
#[derive(Clone, Debug, PartialEq)]
pub struct LogTask {
    pub request: LogRequest,
    pub sources: LogSources,
    /// When the task is ended, whether or not it is done.
    pub deadline: Timestamp,
    /// Whether Ray has ever shown the job. If it has not, there may never have been a log.
    pub has_started: bool,
}

/// Which log to save, and where. The whole log goes to the operator's store, if it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogRequest {
    pub attempt: u32,
    /// Whether the log's end goes to a ConfigMap.
    pub keeps_tail: bool,
}

/// What came of a [`LogTask`].
#[derive(Clone, Debug, PartialEq)]
pub struct LogOutcome {
    pub request: LogRequest,
    /// A message for each thing that went wrong.
    pub failures: Vec<String>,
    /// Why only a part of the log could be had, if so.
    pub shortfall: Option<String>,
}

/// The places that may have an attempt's log.
#[derive(Clone, Debug, PartialEq)]
pub struct LogSources {
    pub subject: Subject,
    /// This is `None` if the head that had the job is gone.
    pub dashboard: Option<Dashboard>,
    /// Whether the head is being deleted, so that Ray may stop at any moment.
    pub is_head_going: bool,
    /// The name and address of each of the cluster's Pods. The driver's is one of them.
    pub pods: Vec<(String, IpAddr)>,
    /// The newest comes first.
    pub submitters: Vec<SubmitterLog>,
}

/// A container whose own log may have a copy of the driver's.
#[derive(Clone, Debug, PartialEq)]
pub struct SubmitterLog {
    pub pod: String,
    pub container: String,
    /// Whether it says that it has printed all of the driver's log.
    pub is_whole: bool,
    /// Whether it ended as Python does on an exception, whose traceback is then the last thing that it printed.
    pub has_raised: bool,
}
