//! JSON Pointers (RFC 6901), such as `/cluster/spec/rayVersion`. Each part after a slash is a *step*.
//! The SDKs of modes and of policies share this file.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// Spells a key, such as a label's, as one step of a JSON Pointer.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// Undoes [`escape`].
pub(crate) fn unescape(step: &str) -> Cow<'_, str> {
    if step.contains('~') {
        Cow::Owned(step.replace("~1", "/").replace("~0", "~"))
    } else {
        Cow::Borrowed(step)
    }
}

/// Returns a pointer's first step, unescaped, and the pointer that leads on from there.
pub(crate) fn split_first(pointer: &str) -> Option<(Cow<'_, str>, &str)> {
    let steps = pointer.strip_prefix('/')?;
    let end = steps.bytes().position(|byte| byte == b'/').unwrap_or(steps.len());
    let (step, rest) = steps.split_at(end);
    Some((unescape(step), rest))
}

/// How far a pointer leads into a document.
pub(crate) struct Descent<'value, 'pointer> {
    /// The last value on the way that is not `null`.
    pub deepest: &'value mut Value,
    /// The end of the pointer that leads to nothing. It is empty if the whole pointer leads to `deepest`.
    pub missing: &'pointer str,
}

/// Follows `pointer` into `value` for as long as there is something at each step.
pub(crate) fn descend<'value, 'pointer>(value: &'value mut Value, pointer: &'pointer str) -> Descent<'value, 'pointer> {
    if let Some((step, rest)) = split_first(pointer) {
        if let Ok(index) = step.parse::<usize>()
            && !value[index].is_null()
        {
            return descend(&mut value[index], rest);
        }
        let key: &str = &step;
        if !value[key].is_null() {
            return descend(&mut value[key], rest);
        }
    }
    Descent {
        deepest: value,
        missing: pointer,
    }
}

/// Wraps `value` in one object for each step of `pointer`, so that `/a/b` gives `{"a": {"b": value}}`.
///
/// The step `-` stands for the end of an array, so it gives an array.
pub(crate) fn nest(pointer: &str, value: Value) -> Value {
    let Some((step, rest)) = split_first(pointer) else {
        return value;
    };
    if step == "-" {
        return Value::Array(vec![nest(rest, value)]);
    }
    let mut object = Map::new();
    object.insert(step.into_owned(), nest(rest, value));
    Value::Object(object)
}
