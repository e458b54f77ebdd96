//! From what was observed of a RayService to what is to be done.

use std::collections::BTreeMap;

use rayprism_api::{Kind, RayServiceStatus, keys};
use serde_json::json;

use super::observe::State;
use super::rollout::Plan;
use super::{Memory, Observed, Outcome, ServeTask, clusters, network, policies, rollout, serve, status, teardown};
use crate::policy::Admission;
use crate::{Decision, Effect};

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceDecision {
    pub kubernetes: Decision<RayServiceStatus>,
    /// What to ask of each head from now on, by the key under which its answers are expected.
    pub tasks: BTreeMap<String, ServeTask>,
}

/// Also returns what the next observation needs to know of this decision.
pub fn decide(seen: &Observed) -> (ServiceDecision, Memory) {
    let mut out = Outcome::new(seen);
    let has_status = match seen.state {
        State::Foreign => false,
        State::Deleting => {
            let is_done = teardown::delete_clusters(seen, &mut out);
            is_done.then(|| set_finalizer(seen, &mut out, false));
            false
        }
        _ if set_finalizer(seen, &mut out, true) => false,
        State::SuspensionDue | State::Suspending | State::Suspended => {
            teardown::suspend(seen, &mut out);
            true
        }
        State::TimedOut => {
            teardown::delete_network(seen, &mut out);
            clusters::retire_unused(seen, &mut out);
            true
        }
        State::Running => run(seen, &mut out),
    };
    let Outcome {
        actions,
        review,
        status,
        tasks,
        ..
    } = out;
    let (kubernetes, pacing) = actions.finish(has_status.then(|| status::finish(seen, status)));
    let review = if seen.state == State::Running {
        review
    } else {
        Default::default()
    };
    (ServiceDecision { kubernetes, tasks }, Memory { pacing, review })
}

/// Only the part of a decision that says whether the spec is acted on.
pub(crate) fn admit(seen: &Observed) -> Admission {
    let mut out = Outcome::new(seen);
    let objection = (seen.state != State::Foreign)
        .then(|| policies::object(seen, &mut out))
        .flatten();
    let refusal = objection.and_then(|objection| objection.refusal().map(String::from));
    Admission::new(refusal, &out.actions.effects, out.review.findings())
}

/// Whether that is being written. One that is refused holds nothing up.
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

/// Returns whether the status may be written.
fn run(seen: &Observed, out: &mut Outcome) -> bool {
    out.objection = policies::object(seen, out);
    let plan = if out.objection.is_some() {
        Plan::Hold
    } else {
        rollout::plan(seen)
    };
    let mut is_stamped = true;
    for member in seen.members() {
        let is_target = plan.target(seen).is_some_and(|target| target.name() == member.name());
        let accepted = serve::keep_deployed(seen, out, member, is_target);
        serve::label_head(seen, out, member);
        is_stamped &= clusters::update(seen, out, member, is_target, accepted);
    }
    network::keep_current(seen, out);
    clusters::retire_unused(seen, out);
    rollout::advance(seen, out, plan);
    status::derive(seen, out, plan);
    // What KubeRay's status says of its clusters would be lost with our first write of it.
    is_stamped
}
