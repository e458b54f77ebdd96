//! From what was observed of a RayService to what is to be done.

use std::collections::BTreeMap;

use rayprism_api::{Kind, RayServiceStatus, keys, validate};
use serde_json::json;

use super::memory::Memory;
use super::observe::{Observed, State};
use super::outcome::{Outcome, SpecError};
use super::plan::Plan;
use super::serve_task::ServeTask;
use super::{clusters, network, policies, rollout, serve, status, teardown};
use crate::cause::CauseKind;
use crate::decision::{Decision, Effect};
use crate::policy::{Admission, LastReview};

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceDecision {
    pub kubernetes: Decision<RayServiceStatus>,
    /// What to ask of each head from now on, by the key under which its answers are expected.
    pub tasks: BTreeMap<String, ServeTask>,
}

/// Returns the decision, and what the next observation needs to know of it.
pub fn decide(seen: &Observed) -> (ServiceDecision, Memory) {
    let mut out = Outcome::new(seen);
    let may_write_status = act(seen, &mut out);
    // Only a service that is meant to run counts as breaking a policy.
    if seen.state != State::Running {
        out.memory.review = LastReview::default();
    }
    let status = may_write_status.then(|| status::finish(seen, out.status));
    let (kubernetes, pacing) = out.actions.finish(status);
    (
        ServiceDecision {
            kubernetes,
            tasks: out.tasks,
        },
        Memory { pacing, ..out.memory },
    )
}

/// Does what the service's state asks for, and returns whether the status may be written.
fn act(seen: &Observed, out: &mut Outcome) -> bool {
    if seen.state == State::Foreign {
        return false;
    }
    if seen.state == State::Deleting {
        teardown::delete_clusters(seen, out);
        if seen.clusters.is_empty() {
            set_finalizer(seen, out, false);
        }
        return false;
    }
    let is_adding_finalizer = set_finalizer(seen, out, true);
    if is_adding_finalizer {
        return false;
    }
    match seen.state {
        State::Running => return run(seen, out),
        State::TimedOut => {
            teardown::delete_network(seen, out);
            clusters::retire_unused(seen, out);
        }
        _ => teardown::suspend(seen, out),
    }
    true
}

/// Makes only the part of a decision that says whether the spec is acted on.
pub(crate) fn admit(seen: &Observed) -> Admission {
    let mut out = Outcome::new(seen);
    let mut refusal = None;
    if seen.state != State::Foreign
        && let Err(error) = check_spec(seen, &mut out)
    {
        refusal = error.refusal().map(|cause| cause.message.clone());
    }
    Admission::new(refusal, &out.actions.effects, out.memory.policy_failures())
}

/// Returns whether the finalizers are being written. A write that fails holds nothing up.
fn set_finalizer(seen: &Observed, out: &mut Outcome, wanted: bool) -> bool {
    let metadata = &seen.service.metadata;
    let Some(finalizers) = metadata.finalizers_with(keys::SERVICE_FINALIZER, wanted) else {
        return false;
    };
    let patch = Effect::patch(
        &Kind::RAY_SERVICE,
        metadata,
        json!({"metadata": {"finalizers": finalizers}}),
    );
    out.actions.attempt(patch).is_ok()
}

/// Checks the spec against the host's rules, and then against the policies.
fn check_spec(seen: &Observed, out: &mut Outcome) -> Result<(), SpecError> {
    let error = if !seen.violations.is_empty() {
        let message = validate::describe(&seen.violations);
        let is_in_metadata = seen
            .violations
            .iter()
            .any(|violation| violation.field.starts_with("metadata"));
        out.actions.warn(
            if is_in_metadata {
                "InvalidRayServiceMetadata"
            } else {
                "InvalidRayServiceSpec"
            },
            &message,
        );
        SpecError::Invalid(CauseKind::InvalidSpec.because(message))
    } else if let Err(violation) = &seen.serve_config {
        let message = validate::describe(std::slice::from_ref(violation));
        out.actions.warn("InvalidRayServiceSpec", &message);
        SpecError::BadServeConfig(CauseKind::InvalidSpec.because(message))
    } else {
        return policies::check(seen, out).map_err(SpecError::HeldByPolicy);
    };
    out.memory.review = LastReview::default();
    Err(error)
}

/// Returns whether the status may be written.
fn run(seen: &Observed, out: &mut Outcome) -> bool {
    out.spec_error = check_spec(seen, out).err();
    let plan = if out.spec_error.is_some() {
        Plan::Hold
    } else {
        Plan::for_spec(seen)
    };
    let mut are_all_stamped = true;
    for member in seen.members() {
        let is_target = plan.target(seen).is_some_and(|target| target.name() == member.name());
        let own_config = serve::keep_deployed(seen, out, member, is_target);
        serve::label_head(seen, out, member);
        are_all_stamped &= clusters::update(seen, out, member, is_target, own_config);
    }
    network::keep_current(seen, out);
    clusters::retire_unused(seen, out);
    rollout::advance(seen, out, plan);
    status::derive(seen, out, plan);
    // What KubeRay's status says of its clusters would be lost with our first write of it.
    are_all_stamped
}
