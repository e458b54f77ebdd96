//! Which policies cover a workload.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::mode::selects;
use rayprism_api::policy::{Action, FailurePolicy, PolicyGuest};
use rayprism_api::tags::Tags;
use rayprism_api::{Json, Meta, RayClusterSpec, RayJob, RayPolicySpec};
use serde::Serialize;

use super::answers::Answers;
use crate::admission::authored_tags;
use crate::names::fingerprint;

pub trait Policies {
    /// For a RayJob, a RayService, a RayClusterPool, or a RayCluster that none of them owns.
    fn select(&self, workload: &Meta) -> Selection;

    /// Whether there is a RayPolicy of that name, whatever it covers.
    fn exists(&self, name: &str) -> bool;

    /// The [`Selection::approval`] that this process has given the cluster that a job is creating, if it knows of one.
    fn approval(&self, _job: &Meta) -> Option<u64> {
        None
    }
}

pub struct NoPolicies;

impl Policies for NoPolicies {
    fn select(&self, _workload: &Meta) -> Selection {
        Selection::default()
    }

    fn exists(&self, _name: &str) -> bool {
        false
    }
}

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Selection {
    /// In the order in which they run.
    pub policies: Arc<[Arc<Policy>]>,
    /// The workload's.
    pub(super) namespace: Arc<Namespace>,
    /// Why it cannot be known which policies cover the workload.
    unknown: Option<String>,
    /// Changes with anything that could change a review.
    fingerprint: u64,
}

#[derive(Clone)]
pub struct Policy {
    pub name: String,
    pub generation: i64,
    pub spec: Arc<RayPolicySpec>,
    pub state: PolicyState,
    /// Set once it has been deleted. Until then it stays in force, in case it is being replaced.
    pub expires: Option<Timestamp>,
    pub(super) answers: Arc<Answers>,
}

#[derive(Clone)]
pub enum PolicyState {
    Ready(Arc<dyn PolicyGuest>),
    Loading,
    /// With why it has no guest.
    Broken(String),
}

/// What a subject shows of one.
#[derive(Default, Hash, Serialize)]
pub(super) struct Namespace {
    pub name: String,
    pub labels: Tags,
    pub annotations: Tags,
}

impl Selection {
    /// Those of `all` that cover `workload`, which is in `namespace`.
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Arc<Policy>>, workload: &Meta, namespace: &Meta) -> Self {
        let covers = |policy: &&Arc<Policy>| {
            let selectors = [
                (&policy.spec.namespace_selector, namespace),
                (&policy.spec.object_selector, workload),
            ];
            selectors
                .iter()
                .all(|(selector, of)| selector.as_ref().is_none_or(|it| selects(it, &of.labels.to_map())))
        };
        let mut policies: Vec<_> = all.into_iter().filter(covers).cloned().collect();
        policies.sort_by(|one, other| (one.spec.order, &one.name).cmp(&(other.spec.order, &other.name)));
        let Meta {
            name,
            labels,
            annotations,
            ..
        } = namespace;
        let namespace = Namespace {
            name: name.clone(),
            labels: labels.clone(),
            annotations: annotations.clone(),
        };
        let fingerprint = fingerprint(&(&policies, &namespace));
        Self {
            policies: policies.into(),
            namespace: namespace.into(),
            unknown: None,
            fingerprint,
        }
    }

    /// With why it cannot be known.
    pub fn unknown(cause: String) -> Self {
        Self {
            fingerprint: fingerprint(&cause),
            unknown: Some(cause),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.unknown.is_none()
    }

    pub(crate) fn enforces(&self) -> bool {
        self.policies.iter().any(|policy| policy.is_enforced())
    }

    /// What must be over before any workload can be reviewed.
    pub(crate) fn loading(&self) -> Option<String> {
        let mut enforced = self.policies.iter().filter(|policy| policy.is_enforced());
        let loading = enforced.find(|policy| matches!(policy.state, PolicyState::Loading));
        self.unknown
            .clone()
            .or_else(|| Some(format!("RayPolicy {} is loading", loading?.name)))
    }

    /// When a deleted policy next drops out.
    pub(crate) fn expires(&self) -> Option<Timestamp> {
        self.policies.iter().filter_map(|policy| policy.expires).min()
    }

    /// Stands for a review of a job, with this as its cluster, that found nothing. The cluster then needs none of its
    /// own, until anything that went into that one changes. `spec` is its [`spec_fingerprint`].
    pub(crate) fn approval(&self, job: &RayJob, cluster: &Meta, spec: u64) -> u64 {
        let of_job = (&job.metadata.uid, job.metadata.generation, authored_tags(&job.metadata));
        fingerprint(&(self.fingerprint(), of_job, &cluster.name, authored_tags(cluster), spec))
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

/// The same before and after the API server has filled in defaults and sorted the keys.
pub(crate) fn spec_fingerprint(spec: &RayClusterSpec) -> u64 {
    fingerprint(&Json::of(spec))
}

impl Hash for Policy {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self {
            name,
            generation,
            state,
            expires,
            spec,
            answers: _,
        } = self;
        let state = match state {
            PolicyState::Ready(guest) => guest.revision(),
            PolicyState::Loading => "",
            PolicyState::Broken(cause) => cause,
        };
        (name, generation, state, expires, spec.action, spec.failure_policy).hash(hasher);
    }
}

impl Policy {
    pub fn new(name: &str, spec: RayPolicySpec, state: PolicyState) -> Self {
        Self {
            name: name.to_owned(),
            generation: 0,
            spec: Arc::new(spec),
            state,
            expires: None,
            answers: Arc::default(),
        }
    }

    pub fn is_enforced(&self) -> bool {
        self.spec.action == Action::Enforce
    }

    /// Whether new work waits while its guest is broken.
    pub(super) fn fails_closed(&self) -> bool {
        self.is_enforced() && self.spec.failure_policy == FailurePolicy::Fail
    }
}
