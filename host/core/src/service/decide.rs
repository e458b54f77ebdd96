//! From what was observed of a RayService to what is to be done.

use std::collections::BTreeMap;

use rayprism_api::{Kind, RayServiceStatus, Violation, keys, validate};
use serde_json::json;

use super::fit::Origin;
use super::memory::Memory;
use super::observe::Observed;
use super::outcome::{Outcome, SpecError};
use super::plan::Plan;
use super::serve_task::ServeTask;
use super::state::State;
use super::{clusters, head_label, network, policies, retirement, rollout, serve, status, supervisors, teardown};
use crate::cause::{Cause, CauseKind};
use crate::decision::{Decision, Effect};
use crate::policy::{Admission, LastReview};

/// What is to be done for a RayService, in Kubernetes and in Ray.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceDecision {
    pub kubernetes: Decision<RayServiceStatus>,
    /// What to ask of each head from now on, by the key under which its answers are expected.
    pub tasks: BTreeMap<String, ServeTask>,
}

/// Whether a decision may write the service's status.
enum StatusWrite {
    Allowed,
    Skipped,
}

/// Returns the decision, and what the next observation needs to know of it.
pub fn decide(seen: &Observed) -> (ServiceDecision, Memory) {
    let mut out = Outcome::new(seen);
    let status_write = act(seen, &mut out);
    supervisors::supervise(seen, &mut out);
    let status = match status_write {
        StatusWrite::Allowed => Some(status::finish(seen, out.status)),
        StatusWrite::Skipped => None,
    };
    // Only a service that is meant to run counts as breaking a policy.
    if seen.state != State::Running {
        out.memory.review = LastReview::default();
    }
    let (kubernetes, pacing) = out.actions.finish(status);
    let decision = ServiceDecision {
        kubernetes,
        tasks: out.tasks,
    };
    (decision, Memory { pacing, ..out.memory })
}

/// Checks the spec as `decide` would, and returns only whether it is rejected, with the warnings. A service that
/// another controller manages is not checked, and a wait for a policy is no rejection.
pub(crate) fn admit(seen: &Observed) -> Admission {
    let mut out = Outcome::new(seen);
    let mut rejection = None;
    if seen.state != State::Foreign
        && let Err(error) = check_spec(seen, &mut out)
    {
        rejection = error.rejection().map(|cause| cause.message.clone());
    }
    Admission::new(rejection, &out.actions.effects, out.memory.policy_failures())
}

/// Does what the service's state asks for, and returns whether the status may be written.
///
/// A service that lacks the finalizer first gets that, in a reconcile that does nothing else.
fn act(seen: &Observed, out: &mut Outcome) -> StatusWrite {
    if seen.state == State::Foreign {
        return StatusWrite::Skipped;
    }
    if seen.state == State::Deleting {
        teardown::delete_clusters(seen, out);
        if seen.clusters.is_empty() {
            remove_finalizer(seen, out);
        }
        return StatusWrite::Skipped;
    }
    // While a failed write of the finalizer waits out its backoff, the service goes on without it.
    if let Some(finalizers) = seen.service.metadata.finalizers_with(keys::SERVICE_FINALIZER, true)
        && out.actions.attempt(finalizers_patch(seen, &finalizers)).is_ok()
    {
        return StatusWrite::Skipped;
    }
    match seen.state {
        State::Running => run(seen, out),
        State::TimedOut => {
            teardown::delete_network(seen, out);
            retirement::advance(seen, out, Plan::Hold);
            StatusWrite::Allowed
        }
        // The suspension is due, under way or complete.
        _ => {
            teardown::suspend(seen, out);
            StatusWrite::Allowed
        }
    }
}

fn remove_finalizer(seen: &Observed, out: &mut Outcome) {
    if let Some(finalizers) = seen.service.metadata.finalizers_with(keys::SERVICE_FINALIZER, false) {
        // A write that has failed is tried again after its backoff.
        _ = out.actions.attempt(finalizers_patch(seen, &finalizers));
    }
}

fn finalizers_patch(seen: &Observed, finalizers: &[&str]) -> Effect {
    let patch = json!({"metadata": {"finalizers": finalizers}});
    Effect::patch(&Kind::RAY_SERVICE, &seen.service.metadata, patch)
}

/// Keeps the service's clusters and network current, takes the next step towards its spec, and derives the status. A
/// spec that is invalid or held by a policy gets no step, and what serves goes on.
fn run(seen: &Observed, out: &mut Outcome) -> StatusWrite {
    out.spec_error = check_spec(seen, out).err();
    let plan = if out.is_spec_held() {
        Plan::Hold
    } else {
        Plan::for_spec(seen)
    };

    // The clusters come first, since the rollout and the status read the tasks that `keep_deployed` sets.
    let mut status_write = StatusWrite::Allowed;
    for member in seen.members() {
        let role = plan.role_of(seen, member);
        let learned = serve::keep_deployed(seen, out, member, role);
        head_label::keep_current(seen, out, member);
        let updated = clusters::update(seen, out, member, role, learned);
        if updated.is_err() && member.origin != Origin::Stamped {
            // Until the cluster is stamped, only the status that KubeRay wrote says whether it matches the spec. A
            // write of ours would replace that status.
            status_write = StatusWrite::Skipped;
        }
        out.note(updated);
    }
    network::keep_current(seen, out);
    retirement::advance(seen, out, plan);
    rollout::advance(seen, out, plan);
    status::derive(seen, out, plan);
    status_write
}

/// Checks the spec against the host's rules, and then against the policies, and warns of what is wrong. A spec that
/// breaks the host's rules is not shown to the policies, and their last review is forgotten.
fn check_spec(seen: &Observed, out: &mut Outcome) -> Result<(), SpecError> {
    if let Err(error) = check_host_rules(seen, out) {
        out.memory.review = LastReview::default();
        return Err(error);
    }
    policies::check(seen, out).map_err(SpecError::HeldByPolicy)
}

fn check_host_rules(seen: &Observed, out: &mut Outcome) -> Result<(), SpecError> {
    if !seen.violations.is_empty() {
        let cause = report_violations(out, &seen.violations);
        return Err(SpecError::Invalid(cause));
    }
    let mut violations = seen.setting_violations.clone();
    violations.extend(seen.serve_config.clone().err());
    if !violations.is_empty() {
        let cause = report_violations(out, &violations);
        return Err(SpecError::BadSetting(cause));
    }
    Ok(())
}

/// Warns of the violations, and returns them as a cause.
fn report_violations(out: &mut Outcome, violations: &[Violation]) -> Cause {
    let is_in_metadata = |violation: &Violation| violation.field.starts_with("metadata");
    let reason = if violations.iter().any(is_in_metadata) {
        "InvalidRayServiceMetadata"
    } else {
        "InvalidRayServiceSpec"
    };
    let message = validate::describe(violations);
    out.actions.warn(reason, &message);
    CauseKind::InvalidSpec.because(message)
}
