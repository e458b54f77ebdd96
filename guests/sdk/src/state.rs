//! Keys in a plan's one `state` string, so that a mode, its helpers and a built-in plan can each keep their own.
//!
//! Without keys, the host gets the plan's `state` as it is. With keys it gets a mark and then a JSON object, in which
//! that text lies under the empty key. The Python and TypeScript SDKs have the same form.

use serde_json::Value;

use crate::requests::State;

const MARK: &str = "rayprism-keys:";
const PLAIN_KEY: &str = "";

/// Splits what the host has saved into the last plan's own `state` and the remembered keys. The job's author can edit
/// the string, so whatever does not fit counts as the former.
pub(crate) fn split(saved: String) -> (String, State) {
    if let Some(object) = saved.strip_prefix(MARK)
        && let Ok(mut keys) = serde_json::from_str::<State>(object)
        && let Value::String(plain) = keys.remove(PLAIN_KEY).unwrap_or(Value::from(""))
    {
        return (plain, keys);
    }
    (saved, State::new())
}

/// Returns what the host is to save: `plain`, and `keys` after `changes`, in which `null` removes a key.
pub(crate) fn join(plain: String, mut keys: State, changes: State) -> String {
    keys.extend(changes);
    keys.retain(|_, value| !value.is_null());
    if keys.is_empty() && !plain.starts_with(MARK) {
        return plain;
    }
    if !plain.is_empty() {
        keys.insert(PLAIN_KEY.to_owned(), Value::String(plain));
    }
    format!("{MARK}{}", Value::Object(keys))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(text: &str) -> State {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn a_state_without_keys_is_read_and_saved_as_it_is() {
        for plain in ["", "1767226200000", r#"{"step": 2}"#, "{"] {
            assert_eq!(split(plain.to_owned()), (plain.to_owned(), State::new()));
            assert_eq!(join(plain.to_owned(), State::new(), State::new()), plain);
        }
    }

    #[test]
    fn keys_stay_beside_the_state_of_a_built_in_plan_until_they_are_removed() {
        let saved = join("1767226200000".to_owned(), keys(r#"{"a": 1}"#), keys(r#"{"b": 2}"#));
        let (plain, remembered) = split(saved);
        assert_eq!(plain, "1767226200000");
        assert_eq!(remembered, keys(r#"{"a": 1, "b": 2}"#));
        assert_eq!(
            join(plain, remembered, keys(r#"{"a": null, "b": null}"#)),
            "1767226200000"
        );
    }
}
