//! The label by which the serve Services select a cluster's head.

use rayprism_api::{Kind, Pod, keys};
use serde_json::json;

use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use crate::actions::EventReasons;
use crate::decision::Effect;

/// Patches the label if it does not say whether the head takes requests.
///
/// A worker's own probe asks its proxy. The head's cannot, since workers need the head before Serve runs.
pub(super) fn keep_current(seen: &Observed, out: &mut Outcome, member: &Member) {
    let Some(head) = member.staying_head() else { return };
    let Some(serves) = should_head_serve(seen, out, member, head) else {
        return;
    };
    let label = serves.to_string();
    if head.metadata.label(keys::SERVE) == Some(&label) {
        return;
    }

    let body = json!({"metadata": {"labels": {keys::SERVE: label}}});
    let patch = Effect::patch(&Kind::POD, &head.metadata, body);
    let message = format!("Pod {} has {}={label}", head.metadata.name, keys::SERVE);
    let reasons = EventReasons {
        done: "UpdatedHeadPodServeLabel",
        failed: "FailedToUpdateHeadPodServeLabel",
    };
    let written = out.actions.write(patch, reasons, message);
    out.note(written);
}

/// Returns whether requests should go to the head, or `None` if its label is to stay as it is. A ready head that the
/// spec does not exclude serves while its proxy is healthy, and keeps its label until that is known.
fn should_head_serve(seen: &Observed, out: &Outcome, member: &Member, head: &Pod) -> Option<bool> {
    if !head.is_ready() {
        return Some(false);
    }
    if !seen.spec.exclude_head_pod_from_serve_svc {
        return member.report?.is_proxy_healthy;
    }
    // The exclusion may be part of the edit that is not acted on.
    if out.is_spec_held() { None } else { Some(false) }
}
