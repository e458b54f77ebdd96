//! What the host and a mode's guest say to each other. `wit/mode.wit` documents each field.
//!
//! These types outlive any one version of that package. Their serialized form is the format of case files, which
//! users keep: add only optional fields.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::job::{JobStatus, Reason, RecordedObject};
use crate::json::Json;
use crate::object::{Kind, Meta};
use crate::supervision::{Call, Grants, Lookup, Needs, OutputChanges, Requests, State};
use crate::text::keep_start;
use crate::validate::Violation;

/// A loaded revision of a mode. The plans that it returns have passed the plan check.
pub trait Guest {
    /// Returns the name under which attempts are pinned to this guest.
    fn revision(&self) -> &str;
    fn descriptor(&self) -> &Descriptor;
    fn config(&self) -> &Json;
    /// Returns the kinds that the guest both declares and is allowed to create.
    fn kinds(&self) -> Vec<Kind>;
    /// Returns what the guest's SubmissionMode lets it read, create and call.
    fn grants(&self) -> Grants<'_>;
    /// Returns how long the guest may hold up a teardown.
    fn grace_period(&self) -> jiff::SignedDuration;
    /// Checks a RayJob against the mode's own rules.
    fn validate(&self, job: &Json) -> Result<Vec<Violation>, Fault>;
    /// Asks the guest what should exist, and where the attempt stands.
    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault>;
}

/// Why a call gave no usable answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("the guest reported an error: {0}")]
    Reported(String),
    #[error("the guest was stopped: {0}")]
    OverLimit(String),
    #[error("the guest crashed: {0}")]
    Crashed(String),
    #[error("the guest's plan was refused: {0}")]
    Refused(String),
    /// The plan has a kind that the guest declares, and that its SubmissionMode does not allow.
    #[error("the guest's plan was refused: {0}")]
    KindNotAllowed(String),
    #[error("the guest's patch was refused: {0}")]
    BadPatch(String),
    #[error("the guest's answer was refused: {0}")]
    BadAnswer(String),
    #[error("the guest is unavailable: {0}")]
    Unavailable(String),
}

impl Fault {
    /// Refuses a supervisor's actions, or any guest's lookups. A violation may quote the guest, so it is cut to size.
    pub fn bad_answer(violation: Violation) -> Self {
        Self::BadAnswer(keep_start(&violation.to_string(), 500))
    }

    /// Returns one word for a condition's reason or a metric's label.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Reported(_) => "GuestError",
            Self::OverLimit(_) => "GuestOverLimit",
            Self::Crashed(_) => "GuestCrashed",
            Self::Refused(_) | Self::KindNotAllowed(_) => "PlanRefused",
            Self::BadPatch(_) => "PatchRefused",
            Self::BadAnswer(_) => "AnswerRefused",
            Self::Unavailable(_) => "GuestUnavailable",
        }
    }
}

/// What this host can do beyond WIT 1.0.0. A descriptor may require any of these, and a snapshot lists them.
pub const CAPABILITIES: [&str; 4] = ["headRunsOnce", "submitters", "clusterProgress", "supervise"];

/// What a guest says about itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Descriptor {
    pub name: String,
    pub version: String,
    pub kinds: Vec<Kind>,
    pub job_id: JobIdSource,
    pub submitters: Vec<Submitter>,
    pub extensions: ModeExtensions,
}

/// What a mode declares in its descriptor's extensions, besides its submitters.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModeExtensions {
    #[serde(flatten)]
    pub needs: Needs,
    /// If this is set, the guest is called at the end of every attempt, and may hold the teardown for this long.
    pub grace_period_seconds: Option<u32>,
    /// Whether the attempt goes on after Ray's job has ended, until the guest gives a result.
    pub owns_result: bool,
    /// The names of the containers that the mode adds to the head to submit the job.
    pub sidecars: Option<Vec<String>>,
    /// The keys of the mode's config on which the host is to act.
    pub host_settings: Option<Vec<String>>,
    /// How long the cluster must outlast the job, whatever the job asks.
    pub min_ttl_seconds: Option<u32>,
}

impl Descriptor {
    /// A user's `ray job submit` follows the log for up to 6 s after the job's end, and fails if the head goes first.
    const USERS_CLIENT_SECONDS: u32 = 10;
    /// A guest may ask for no longer than an admin could grant.
    const LONGEST_SECONDS: u32 = 3600;

    /// Returns the grace period that the guest asks for, if it does.
    pub fn grace_period_seconds(&self) -> Option<u32> {
        Some(self.extensions.grace_period_seconds?.min(Self::LONGEST_SECONDS))
    }

    /// Returns whether a container of the head, other than Ray's, may submit the job. If the mode names none, any may.
    pub fn may_be_sidecar(&self, container: &str) -> bool {
        let sidecars = self.extensions.sidecars.as_ref();
        sidecars.is_none_or(|names| names.iter().any(|name| name == container))
    }

    /// Returns whether the host is to act on that key of the config. If the mode does not say, it is.
    pub fn leaves_to_host(&self, setting: &str) -> bool {
        let settings = self.extensions.host_settings.as_ref();
        settings.is_none_or(|keys| keys.iter().any(|key| key == setting))
    }

    /// Returns how long the cluster must outlast the job. If the mode does not say, a user's client gets its time.
    pub fn min_ttl_seconds(&self) -> u32 {
        match self.extensions.min_ttl_seconds {
            Some(seconds) => seconds.min(Self::LONGEST_SECONDS),
            None if self.job_id == JobIdSource::User => Self::USERS_CLIENT_SECONDS,
            None => 0,
        }
    }
}

/// What may submit the job, besides the host. The host stops it before it concludes that Ray will never have the job.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Submitter {
    /// The batch Jobs of the plan.
    Job,
    /// A container that the plan adds to a head that runs once.
    Sidecar,
}

/// Who chooses the job's submission id. With `None` there is no job in Ray to follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobIdSource {
    Host,
    User,
    None,
}

/// Everything that a guest is told in one call.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    pub now: Timestamp,
    #[serde(skip_serializing_if = "Json::is_empty")]
    pub config: Json,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub state: String,
    pub job: Json,
    pub request: Json,
    pub attempt: Attempt,
    pub cluster: Cluster,
    pub access: Access,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub objects: Vec<ObservedObject>,
    pub ray: Ray,
    #[serde(skip_serializing_if = "Json::is_empty")]
    pub extensions: Json,
}

/// The part of a job's phase that its guest decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Initializing,
    Waiting,
    Running,
    Complete,
    Failed,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

/// One run of a RayJob. A retry, or resuming a suspended job, starts another.
#[serde_with::apply(Option => #[serde(skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    pub number: u32,
    pub job_id: Option<String>,
    pub cluster_name: String,
    pub started_at: Timestamp,
    pub phase: Phase,
    pub ending: Option<Ending>,
}

/// Says that the attempt is over, and that the host is about to take it down.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Ending {
    pub cause: EndingCause,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EndingCause {
    Deadline,
    Suspend,
    Deletion,
    Finished,
    Retry,
}

/// The attempt's RayCluster, as it is asked for and as it is.
#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct Cluster {
    pub desired: Option<Json>,
    pub live: Option<Json>,
    pub ready: bool,
    pub desired_workers: u32,
    pub min_workers: u32,
    pub head_pod: Option<Json>,
}

/// What a container needs in order to talk to the cluster. Secrets appear only as references.
#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct Access {
    pub address: Option<String>,
    pub port: u16,
    pub env: Vec<Json>,
    pub env_from: Vec<Json>,
    pub volumes: Vec<Json>,
    pub volume_mounts: Vec<Json>,
    pub shell: Vec<String>,
}

/// An object that the attempt has planned or owns.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct ObservedObject {
    pub kind: Kind,
    pub name: String,
    pub state: ObjectState,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ObjectState {
    Pending,
    Live {
        object: Json,
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pods: Vec<Json>,
    },
    Gone,
    Refused(String),
}

/// What Ray has said about the attempt.
#[apply(crate::sparse!)]
#[derive(Hash)]
pub struct Ray {
    pub job: JobView,
    pub session: Option<String>,
    pub seen_at: Option<Timestamp>,
    pub submit: SubmitOutcome,
}

/// The latest answer to the question whether Ray has the job.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobView {
    #[default]
    NotAsked,
    Unreachable(Timestamp),
    NotFound,
    Lost,
    Found(JobRecord),
}

impl JobView {
    pub fn record(&self) -> Option<&JobRecord> {
        match self {
            Self::Found(record) => Some(record),
            _ => None,
        }
    }

    /// Returns Ray's record, if the job has ended.
    pub fn result(&self) -> Option<&JobRecord> {
        self.record().filter(|record| record.status.is_final())
    }
}

/// Ray's record of a job.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobRecord {
    #[serde_with(skip_apply)]
    pub status: JobStatus,
    pub message: String,
    pub error_type: Option<String>,
    pub exit_code: Option<i32>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl From<JobStatus> for JobRecord {
    fn from(status: JobStatus) -> Self {
        Self {
            status,
            message: String::new(),
            error_type: None,
            exit_code: None,
            started_at: None,
            ended_at: None,
        }
    }
}

/// What became of the plan's `submit`.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SubmitOutcome {
    #[default]
    None,
    Pending,
    Accepted,
    Rejected(String),
}

/// A guest's answer. It is desired state, so returning the same plan again does nothing more.
#[apply(crate::sparse!)]
pub struct Plan {
    #[serde_with(skip_apply)]
    pub cluster: ClusterPlan,
    pub later_pods: Vec<Json>,
    pub objects: Vec<PlannedObject>,
    pub submit: Option<Json>,
    #[serde_with(skip_apply)]
    pub status: Status,
    pub events: Vec<Event>,
    pub state: String,
    pub wake_at: Option<Timestamp>,
    pub hold_teardown: bool,
    pub extensions: PlanExtensions,
}

/// What a plan can ask for beyond WIT 1.0.0.
#[apply(crate::sparse!)]
#[serde(deny_unknown_fields)]
pub struct PlanExtensions {
    /// A head that may have started is not replaced.
    pub head_runs_once: bool,
    pub lookups: Vec<Lookup>,
    pub calls: Vec<Call>,
    pub lasting_state: State,
    pub outputs: OutputChanges,
    /// Those of the plan's objects that outlive the attempt.
    pub lasting_objects: Vec<RecordedObject>,
}

impl PlanExtensions {
    pub fn requests(&self) -> Requests<'_> {
        Requests {
            lookups: &self.lookups,
            calls: &self.calls,
            state: &self.lasting_state,
            outputs: &self.outputs,
        }
    }
}

/// Whether the attempt's cluster should exist yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClusterPlan {
    #[default]
    Hold,
    /// Create the cluster, with this JSON Patch applied.
    Create(Json),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedObject {
    pub policy: ObjectPolicy,
    pub object: Json,
}

/// The fields by which a planned object is known.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub api_version: String,
    pub kind: String,
    pub metadata: Meta,
}

impl Identity {
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }
}

/// What the host does with a planned object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ObjectPolicy {
    CreateOnce,
    Apply,
    Delete,
}

/// What a plan says of the job's status.
#[apply(crate::sparse!)]
pub struct Status {
    #[serde_with(skip_apply)]
    pub phase: Phase,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub job_status: Option<JobStatus>,
    pub retry: Retry,
}

/// How a failed attempt may be repeated, while `backoffLimit` allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Retry {
    #[default]
    Never,
    NewCluster,
    SameCluster,
}

/// A Kubernetes event about the resource that is being reconciled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Event {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            warning: false,
            reason: reason.into(),
            message: message.into(),
        }
    }

    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            warning: true,
            ..Self::normal(reason, message)
        }
    }
}
