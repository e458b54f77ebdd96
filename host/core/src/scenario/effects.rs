//! Carries out a decision's effects, as the operator does.

use rayprism_api::ObjectRef;
use rayprism_api::guest::Event;

use super::server::{Refusal, Server};
use crate::actions::Pacing;
use crate::decision::Effect;
use crate::failed_writes::WriteError;

/// Performs the effects in order, and returns whether all went well. They stop at the first that fails, which the next
/// decision then finds in `pacing`.
pub(super) fn perform_all(
    effects: &[Effect],
    server: &mut Server,
    pacing: &mut Pacing,
    mut record: impl FnMut(&Event),
) -> bool {
    for (index, effect) in effects.iter().enumerate() {
        if let Effect::Event(event) = effect {
            record(event);
        }
        let Err(refusal) = perform(effect, server) else {
            pacing.failed_writes.record_success(effect);
            continue;
        };
        if let Some(target) = effect.written()
            && let Some((error, message)) = write_error(refusal, target, server)
        {
            pacing.failed_writes.record_failure(effect, error, message, server.now);
        }
        pacing.abandon(&effects[index..]);
        return false;
    }
    true
}

fn perform(effect: &Effect, server: &mut Server) -> Result<(), Refusal> {
    match effect {
        Effect::Create(draft) => server.create(&draft.target, &draft.body)?,
        Effect::Apply(draft) => server.apply(&draft.target, &draft.body)?,
        Effect::Patch(draft) => server.patch(&draft.target, &draft.body)?,
        Effect::Delete { target, foreground, .. } => server.delete(target, *foreground),
        Effect::DeleteUnchanged { target, version, .. } => {
            let stored = server.get(target);
            if stored.is_some_and(|stored| stored.metadata().resource_version != *version) {
                return Err(Refusal::Conflict);
            }
            server.delete(target, false);
        }
        // A decision has seen the server itself, and no cache that could lag.
        Effect::ConfirmAbsent(_) | Effect::ConfirmInputs { .. } | Effect::Event(_) => {}
    }
    Ok(())
}

/// Returns the failure for a decision to report and wait out. After a conflict it is only made again.
fn write_error(refusal: Refusal, target: &ObjectRef, server: &Server) -> Option<(WriteError, String)> {
    match refusal {
        Refusal::Conflict => None,
        Refusal::Invalid(cause) => Some((WriteError::Invalid, format!("Cannot write {target}: {cause}"))),
        Refusal::Exists => {
            let holder = server.get(target)?;
            let (kind, owner) = match holder.metadata().controller() {
                Some(owner) => (owner.kind.clone(), format!("{} {}", owner.kind, owner.name)),
                None => (String::new(), "someone else".to_owned()),
            };
            let message = format!("{target} already exists, and belongs to {owner}");
            Some((WriteError::NameTaken(kind), message))
        }
    }
}
