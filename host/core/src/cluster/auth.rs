//! Recording a cluster's [`AuthChoice`] before it gets a Pod.

use rayprism_api::{Kind, keys};
use serde_json::json;

use super::observe::Observed;
use super::outcome::Outcome;
use crate::auth::AuthChoice;
use crate::decision::Effect;

const TOKEN_STILL_IN_USE: &str = "authOptions.mode is disabled, but the Pods that run still ask for a token. To turn \
    it off, suspend the cluster and resume it, or create it again.";

/// Patches the cluster's annotation with the choice, if that is not recorded yet. Returns `false` if the patch is
/// needed and cannot be part of this decision. Also warns if the spec turns off a token that Pods still use.
pub(super) fn record_choice(seen: &Observed, out: &mut Outcome) -> bool {
    let metadata = &seen.cluster.metadata;
    let Some(choice) = seen.unrecorded_auth else {
        if AuthChoice::of(metadata).is_some_and(|choice| choice.is_declined_by(&seen.spec)) {
            out.actions.warn("TokenStillInUse", TOKEN_STILL_IN_USE);
        }
        return true;
    };
    // A second patch for the same version would conflict, and the first one brings another reconcile.
    let cluster = Kind::RAY_CLUSTER.named(&metadata.namespace, &metadata.name);
    if out.actions.writes(&cluster) {
        return false;
    }
    let patch = json!({"metadata": {"annotations": {keys::AUTH: choice.as_str()}}});
    match out.actions.attempt(Effect::patch(&Kind::RAY_CLUSTER, metadata, patch)) {
        Ok(()) => true,
        Err(failure) => {
            out.fail("FailedToUpdateRayCluster", failure.cause);
            false
        }
    }
}
