//! Puts the writes of a predicted reconcile into words.

use rayprism_api::Kind;
use rayprism_core::Effect;

/// Returns a phrase, such as `create Pod head`, for each effect that changes an object.
pub fn describe(effects: &[Effect]) -> Vec<String> {
    effects.iter().filter_map(describe_effect).collect()
}

/// Returns the phrase for one effect, or `None` if it is only a check or an event. A patch's verb is guessed from its
/// body.
fn describe_effect(effect: &Effect) -> Option<String> {
    match effect {
        Effect::Create(draft) => Some(format!("create {}", draft.target)),
        Effect::Apply(draft) => Some(format!("update {}", draft.target)),
        Effect::Patch(draft) => {
            let sets_pod_labels = draft.target.kind == Kind::POD && draft.body["metadata"]["labels"].is_object();
            let verb = if sets_pod_labels {
                "label"
            } else if draft.body.get("spec").is_none() {
                "annotate"
            } else {
                "update"
            };
            Some(format!("{verb} {}", draft.target))
        }
        Effect::Delete { target, .. } | Effect::DeleteUnchanged { target, .. } => Some(format!("delete {target}")),
        Effect::ConfirmAbsent(_) | Effect::ConfirmInputs { .. } | Effect::Event(_) => None,
    }
}
