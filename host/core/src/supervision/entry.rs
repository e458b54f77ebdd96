//! One guest's entry in the supervision record: taking in what the guest asks to have saved, within the limits.

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::supervision::{Call, GuestRecord, OutputChanges, RecordedCall, Requests, State};
use rayprism_api::{Json, Violation};
use serde_json::Value;

const MAX_STATE_BYTES: usize = 2 << 10;
const MAX_STATE_DEPTH: usize = 32;
const MAX_OUTPUTS: usize = 32;
const MAX_OUTPUT_BYTES: usize = 4 << 10;
const MAX_PENDING_CALLS: usize = 16;
const REMEMBERED_CALLS: usize = 32;
const REMEMBERED_ANSWER_BYTES: usize = 32 << 10;

/// Returns the entry with the guest's state, outputs and new calls. The error is the limit that it would pass.
pub(super) fn with_requests(entry: &GuestRecord, requests: Requests, now: Timestamp) -> Result<GuestRecord, Violation> {
    let mut entry = entry.clone();
    merge_state(&mut entry, requests.state)?;
    merge_outputs(&mut entry, requests.outputs)?;
    add_calls(&mut entry, requests.calls, now)?;
    forget_old_calls(&mut entry, requests.calls);
    Ok(entry)
}

fn merge_state(entry: &mut GuestRecord, changes: &State) -> Result<(), Violation> {
    if changes.is_empty() {
        return Ok(());
    }
    entry.state.extend(changes.clone());
    entry.state.retain(|_, value| !value.is_null());
    let text = Json::of(&entry.state);
    let bytes = text.text().len();
    if bytes > MAX_STATE_BYTES {
        let message = format!("it would have {bytes} bytes, and may have {MAX_STATE_BYTES}");
        return Err(Violation::new("state", message));
    }
    // A record that nests too deeply could not be read back, and every guest's entry would be lost with it.
    if entry.state.values().any(|value| depth(value) > MAX_STATE_DEPTH) {
        let message = format!("it may nest {MAX_STATE_DEPTH} deep");
        return Err(Violation::new("state", message));
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    let deepest_child = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest_child.unwrap_or(0) + 1
}

fn merge_outputs(entry: &mut GuestRecord, changes: &OutputChanges) -> Result<(), Violation> {
    for (key, value) in changes {
        match value {
            Some(value) => entry.outputs.insert(key.clone(), value.clone()),
            None => entry.outputs.remove(key),
        };
    }
    let count = entry.outputs.len();
    let bytes: usize = entry.outputs.iter().map(|(key, value)| key.len() + value.len()).sum();
    if count > MAX_OUTPUTS || bytes > MAX_OUTPUT_BYTES {
        let message =
            format!("there would be {count} with {bytes} bytes, and may be {MAX_OUTPUTS} with {MAX_OUTPUT_BYTES}");
        return Err(Violation::new("outputs", message));
    }
    Ok(())
}

fn add_calls(entry: &mut GuestRecord, calls: &[Call], now: Timestamp) -> Result<(), Violation> {
    for call in calls {
        if entry.calls.iter().all(|known| known.key != call.key) {
            entry.calls.push(RecordedCall {
                key: call.key.clone(),
                since: whole_seconds(now).0,
                request: Some(call.clone()),
                answer: None,
            });
        }
    }
    if entry.calls.iter().filter(|call| call.is_pending()).count() > MAX_PENDING_CALLS {
        let message = format!("more than {MAX_PENDING_CALLS} would be under way");
        return Err(Violation::new("calls", message));
    }
    Ok(())
}

/// Forgets the oldest calls that are over, until the rest fit. One that the guest still `asks` for stays, since it
/// would otherwise be sent again.
fn forget_old_calls(entry: &mut GuestRecord, asks: &[Call]) {
    let is_too_much = |calls: &[RecordedCall]| {
        let answers = calls.iter().filter_map(|call| call.answer.as_ref());
        let bytes: usize = answers.map(|answer| answer.body.len()).sum();
        let over = calls.iter().filter(|call| !call.is_pending());
        over.count() > REMEMBERED_CALLS || bytes > REMEMBERED_ANSWER_BYTES
    };
    let may_go = |call: &RecordedCall| !call.is_pending() && asks.iter().all(|asked| asked.key != call.key);
    while is_too_much(&entry.calls)
        && let Some(oldest) = entry.calls.iter().position(may_go)
    {
        entry.calls.remove(oldest);
    }
}
