//! What a mode shares with supervisors: earlier attempts, Pods, lookups, calls, lasting state and outputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayprism_api::guest::{Fault, Guest, Plan, Snapshot};
use rayprism_api::supervision::{CallState, GuestRecord, Lookup, Part, PodView, RetriedAttempt, State, mode_key};
use rayprism_api::{Json, StringMap};
use serde::Serialize;
use serde_json::json;

use super::binding::ClusterBinding;
use super::observe::Observed;
use super::outcome::Outcome;
use super::{retry, supervisors};
use crate::lookups::Finder;
use crate::supervision::Scene;

/// These keys of a snapshot's extensions are left out while they are empty.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Shared {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attempts: Vec<RetriedAttempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pods: Vec<PodView>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    calls: BTreeMap<String, CallState>,
    #[serde(skip_serializing_if = "State::is_empty")]
    lasting_state: State,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    outputs: StringMap,
}

/// Returns what the guest is shown of an attempt on `cluster`, but for its lookups.
pub(super) fn shared(seen: &Observed, out: &Outcome, cluster: &ClusterBinding, guest: &dyn Guest) -> Shared {
    let entry = out.supervision.entry(&mode_key(&out.record.mode));
    let mut pods = Vec::new();
    if guest.descriptor().extensions.needs.reads.contains(&Part::Pods) {
        let scene = Scene {
            cluster: cluster.live(),
            ..supervisors::scene(seen)
        };
        pods = scene.pods();
    }
    Shared {
        attempts: retry::earlier_attempts(out),
        pods,
        calls: entry.call_states(),
        lasting_state: entry.state,
        outputs: out.supervision.record.outputs(),
    }
}

/// Returns the plan that `call` gives for the snapshot, once that has all of the plan's lookups. `wanted` has the
/// lookups of the last plan, and gets those of this one.
pub(super) fn plan_with_lookups(
    seen: &Observed,
    guest: &dyn Guest,
    wanted: &mut Vec<Lookup>,
    snapshot: &mut Snapshot,
    mut call: impl FnMut(&mut Snapshot) -> Result<Arc<Plan>, Fault>,
) -> Result<Arc<Plan>, Fault> {
    let finder = Finder {
        look_up: &|lookup| seen.world.look_up(lookup),
        grants: guest.grants(),
        namespace: &seen.job.metadata.namespace,
    };
    let ask = |found: Vec<_>| {
        if !found.is_empty() {
            let mut extensions = snapshot.extensions.value();
            extensions["lookups"] = json!(found);
            snapshot.extensions = Json::of(&extensions);
        }
        call(snapshot)
    };
    finder.settle(wanted, ask, |plan| &plan.extensions.lookups)
}

/// Returns the guest's plan for a snapshot that is shown only once, so that nothing need be remembered.
pub(super) fn plan_once(seen: &Observed, guest: &dyn Guest, mut snapshot: Snapshot) -> Result<Arc<Plan>, Fault> {
    let call = |snapshot: &mut Snapshot| guest.reconcile(snapshot).map(Arc::new);
    plan_with_lookups(seen, guest, &mut Vec::new(), &mut snapshot, call)
}

/// Returns the mode's entry in the supervision record as it is after the plan, if the plan asks to have anything saved.
pub(super) fn entry_after(seen: &Observed, out: &Outcome, plan: &Plan) -> Result<Option<GuestRecord>, Fault> {
    let requests = plan.extensions.requests();
    if !requests.has_anything_to_save() {
        return Ok(None);
    }
    let scene = supervisors::scene(seen);
    let supervision = &out.supervision;
    supervision.check_writable(&scene).map_err(Fault::Unavailable)?;
    let key = mode_key(&out.record.mode);
    let entry = supervision.entry_after(&scene, &key, &supervision.entry(&key), requests);
    entry
        .map(Some)
        .map_err(|violation| Fault::Refused(violation.to_string()))
}

/// Puts that entry into the record.
pub(super) fn save(out: &mut Outcome, entry: Option<&GuestRecord>) {
    if let Some(entry) = entry {
        out.supervision.set_entry(&mode_key(&out.record.mode), entry.clone());
    }
}
