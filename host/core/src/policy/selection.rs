//! Which policies cover a workload.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use rayprism_api::mode::selects;
use rayprism_api::policy::{Action, FailurePolicy, PolicyGuest};
use rayprism_api::supervision::{Part, Supervised};
use rayprism_api::{Meta, RayPolicySpec};

use super::answers::Answers;
use super::stage::Namespace;
use crate::cause::{Cause, CauseKind};
use crate::names::fingerprint;

/// The policies that are in force.
pub trait Policies {
    /// Returns those that cover a RayJob, a RayService, a RayClusterPool, or a RayCluster that none of these owns.
    fn select(&self, workload: &Meta) -> Selection;

    /// Returns whether there is a RayPolicy of that name, whatever it covers.
    fn exists(&self, name: &str) -> bool;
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

/// The policies that cover one workload. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Selection {
    /// In the order in which they run.
    pub policies: Arc<[Arc<Policy>]>,
    /// The workload's namespace.
    pub(super) namespace: Arc<Namespace>,
    /// Why it cannot be known which policies cover the workload, if so.
    unknown: Option<Cause>,
    /// A hash of the policies and of the namespace.
    fingerprint: u64,
}

#[derive(Clone)]
pub struct Policy {
    pub name: String,
    pub generation: i64,
    pub created: Timestamp,
    pub spec: Arc<RayPolicySpec>,
    pub state: PolicyState,
    /// This is set once the policy has been deleted. It stays in force until then, in case it is being replaced.
    pub expires: Option<Timestamp>,
    pub(super) answers: Arc<Answers>,
}

#[derive(Clone)]
pub enum PolicyState {
    Ready(Arc<dyn PolicyGuest>),
    Loading,
    /// The policy has no guest, for this reason.
    Broken(String),
}

impl Selection {
    /// Selects those of `all` that cover `workload`, which is in `namespace`.
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Arc<Policy>>, workload: &Meta, namespace: &Meta) -> Self {
        let mut policies: Vec<_> = all
            .into_iter()
            .filter(|policy| policy.covers(workload, namespace))
            .cloned()
            .collect();
        policies.sort_by(|one, other| (one.spec.order, &one.name).cmp(&(other.spec.order, &other.name)));
        let namespace = Namespace {
            name: namespace.name.clone(),
            labels: namespace.labels.clone(),
            annotations: namespace.annotations.clone(),
        };
        let fingerprint = fingerprint(&(&policies, &namespace));
        Self {
            policies: policies.into(),
            namespace: namespace.into(),
            unknown: None,
            fingerprint,
        }
    }

    /// Returns the selection for a workload whose policies cannot be known, for this cause. No work starts under it.
    pub fn unknown(cause: Cause) -> Self {
        Self {
            unknown: Some(cause),
            ..Self::default()
        }
    }

    /// Returns whether it is known that no policy covers the workload.
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.unknown.is_none()
    }

    /// Returns whether it cannot be known at present which policies cover the workload.
    pub(crate) fn is_unknown(&self) -> bool {
        self.unknown.is_some()
    }

    /// Returns whether any of the policies supervises that kind, or may turn out to once it has loaded.
    pub(crate) fn may_supervise(&self, kind: Supervised) -> bool {
        self.is_loading() || self.policies.iter().any(|policy| policy.supervises(kind))
    }

    /// Returns whether any of the policies can mutate or deny.
    pub(crate) fn enforces(&self) -> bool {
        self.policies.iter().any(|policy| policy.is_enforced())
    }

    /// Returns whether a review must wait with the cause `Loading`, which passes by itself. This is false if the
    /// policies are unknown for any other cause.
    pub fn is_loading(&self) -> bool {
        self.wait_cause().is_some_and(|cause| cause.kind == CauseKind::Loading)
    }

    /// Returns why no workload can be reviewed yet: the policies are unknown, or an enforced one is loading.
    pub(super) fn wait_cause(&self) -> Option<Cause> {
        if self.unknown.is_some() {
            return self.unknown.clone();
        }
        let is_awaited = |policy: &&Arc<Policy>| policy.is_enforced() && matches!(policy.state, PolicyState::Loading);
        let policy = self.policies.iter().find(is_awaited)?;
        Some(CauseKind::Loading.because(format!("RayPolicy {} is loading", policy.name)))
    }

    /// Returns when a deleted policy next drops out.
    pub(super) fn next_deleted_policy_expiry(&self) -> Option<Timestamp> {
        self.policies.iter().filter_map(|policy| policy.expires).min()
    }

    pub(super) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

impl Hash for Policy {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // The generation stands for the rest of the spec, and neither the age nor the answers change a review.
        let Self {
            name,
            generation,
            created: _,
            spec,
            state,
            expires,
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
            created: Timestamp::UNIX_EPOCH,
            spec: Arc::new(spec),
            state,
            expires: None,
            answers: Arc::default(),
        }
    }

    pub(crate) fn guest(&self) -> Option<&dyn PolicyGuest> {
        match &self.state {
            PolicyState::Ready(guest) => Some(&**guest),
            PolicyState::Loading | PolicyState::Broken(_) => None,
        }
    }

    pub(crate) fn supervises(&self, kind: Supervised) -> bool {
        self.guest()
            .is_some_and(|guest| guest.descriptor().extensions.supervises.contains(&kind))
    }

    pub(crate) fn makes_calls(&self) -> bool {
        self.guest()
            .is_some_and(|guest| !guest.descriptor().extensions.needs.calls.is_empty())
    }

    /// Returns whether the policy's guest reads that part of a supervisor's view.
    pub(crate) fn reads(&self, part: Part) -> bool {
        self.parts_read().contains(&part)
    }

    /// Returns the parts of Ray's activity that the policy's guest reads.
    pub(crate) fn activity_parts(&self) -> Vec<Part> {
        let parts = self.parts_read().iter().copied();
        parts.filter(|part| part.is_activity()).collect()
    }

    fn parts_read(&self) -> &[Part] {
        self.guest()
            .map_or(&[], |guest| &guest.descriptor().extensions.needs.reads)
    }

    pub fn is_enforced(&self) -> bool {
        self.spec.action == Action::Enforce
    }

    /// Returns whether new work waits while the policy's guest is broken.
    pub(crate) fn fails_closed(&self) -> bool {
        self.is_enforced() && self.spec.failure_policy == FailurePolicy::Fail
    }

    fn covers(&self, workload: &Meta, namespace: &Meta) -> bool {
        let matches = |selector: &Option<LabelSelector>, object: &Meta| {
            selector
                .as_ref()
                .is_none_or(|selector| selects(selector, &object.labels.to_map()))
        };
        matches(&self.spec.namespace_selector, namespace) && matches(&self.spec.object_selector, workload)
    }
}
