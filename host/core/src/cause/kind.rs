//! The kinds of cause. Their names appear in statuses and in metrics, so none may be renamed.

use std::fmt;

use serde::Deserialize;
use strum_macros::IntoStaticStr;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cause {
    pub kind: CauseKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, IntoStaticStr)]
pub enum CauseKind {
    /// The message is a guest's, Ray's or another operator's, or else nothing is wrong.
    #[default]
    Unknown,

    // The manifest
    InvalidSpec,
    /// A running job has been edited into one that would be refused.
    InvalidEdit,
    NoRoomForRecord,
    RecordTampered,

    // Modes and policies
    Loading,
    /// The operator lacks the right to list modes, policies or namespaces.
    OperatorForbidden,
    UnknownMode,
    ModeDisabled,
    ModeNotLoaded,
    RevisionUnavailable,
    ModeFault,
    KindNotAllowed,
    DeniedByDeletedMode,
    DeniedByPolicy,
    DeniedByDeletedPolicy,
    /// A policy was deleted a moment ago, and may be about to come back.
    PolicyBeingReplaced,
    PolicyFault,
    HeldBySupervisor,
    /// A supervisor has put off the next attempt until some time.
    RetryDelayed,
    EndedBySupervisor,

    // Errors of the API server
    QuotaExceeded,
    QuotaNeedsResources,
    MissingServiceAccount,
    PodSecurity,
    AdmissionWebhook,
    NamespaceTerminating,
    NameTaken,
    /// A write has failed in any other way.
    ApiError,
    /// A batch Job's controller cannot create its Pod, in any other way.
    PodNotCreated,

    // Pods
    Unschedulable,
    ImagePull,
    MissingVolume,
    ContainerCannotStart,
    ContainerFailed,
    PodFailed,
    /// A replica that spans several hosts got only some of its Pods.
    PartialReplica,
    PodTerminating,
    HeldByFinalizers,

    // Clusters
    ClusterNotFound,
    ClusterSuspended,
    ClusterManagedElsewhere,
    SeveralHeads,
    RedisKeysInUse,
    NoHead,

    // A job in Ray
    RayUnreachable,
    SubmissionRejected,
    SubmitterFailed,
    JobIdTaken,
    UnknownJobId,
    NoJobId,
    LocalPathMissing,
    LocalPathNotUploaded,
    RuntimeEnv,
    HeadLost,
    Application,

    // Services
    ServeConfigRejected,
    /// An edit in place has failed, and the last config that ran is deployed again.
    ServeConfigTakenBack,
    ServeDeployFailed,
    ServeUnhealthy,
    PromotionProbeFailed,
    ServeNotReady,
    GatewayNotReady,
}

impl CauseKind {
    pub fn because(self, message: impl Into<String>) -> Cause {
        Cause {
            kind: self,
            message: message.into(),
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub fn is_held_by_policy(self) -> bool {
        matches!(
            self,
            Self::DeniedByPolicy | Self::DeniedByDeletedPolicy | Self::PolicyBeingReplaced | Self::PolicyFault
        )
    }

    /// Returns whether a job waits because a supervisor has chosen so, and not because anything is wrong.
    pub fn is_chosen_wait(self) -> bool {
        matches!(self, Self::HeldBySupervisor | Self::RetryDelayed)
    }

    /// Returns whether this kind means that the API server has turned a write down.
    pub fn is_api_error(self) -> bool {
        matches!(
            self,
            Self::QuotaExceeded
                | Self::QuotaNeedsResources
                | Self::MissingServiceAccount
                | Self::PodSecurity
                | Self::AdmissionWebhook
                | Self::NamespaceTerminating
                | Self::NameTaken
                | Self::ApiError
                | Self::PodNotCreated
        )
    }
}

impl Cause {
    /// Returns the same cause with `context` before its message.
    pub fn in_context(&self, context: impl fmt::Display) -> Self {
        self.kind.because(format!("{context}{}", self.message))
    }

    /// Words a cause such as "mode X is loading" as the message of a workload that waits for it to pass.
    pub(crate) fn as_wait(&self) -> Self {
        self.kind.because(format!("Waiting, because {}.", self.message))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}
