//! Comparing what a scenario names with what there is.

use rayprism_api::text::keep_start;
use serde_json::Value;

const SHOWN_BYTES: usize = 400;

/// Returns whether the text fits a pattern in which `*` stands for any run of characters.
pub(super) fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let find_pieces = |between| {
        let mut pieces = middle.split('*');
        pieces.try_fold(between, |rest: &str, piece| Some(rest.split_once(piece)?.1))
    };
    between.and_then(find_pieces).is_some()
}

/// Returns a line for each place in which `part` is not a part of `actual`. `path` is what the lines call the whole.
pub(super) fn differences(path: &str, part: &Value, actual: &Value) -> Vec<String> {
    match (part, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            let of_field = |(key, field): (&String, _)| differences(&format!("{path}.{key}"), field, &actual[key]);
            fields.iter().flat_map(of_field).collect()
        }
        (Value::Array(items), Value::Null) if items.is_empty() => Vec::new(),
        (Value::Array(items), Value::Array(actual)) if items.first().is_some_and(Value::is_object) => {
            differences_of_items(path, items, actual)
        }
        (Value::Number(one), Value::Number(other)) if one.as_f64() == other.as_f64() => Vec::new(),
        _ if part == actual => Vec::new(),
        _ => vec![format!("{path}: expected {}, got {}", shown(part), shown(actual))],
    }
}

/// Looks for each item in turn. If one is missing, this returns how the closest of those that are left differs from it.
fn differences_of_items(path: &str, items: &[Value], actual: &[Value]) -> Vec<String> {
    let mut next = 0;
    for item in items {
        let compare = |index: usize| (index, differences(&format!("{path}[{index}]"), item, &actual[index]));
        let closest = (next..actual.len()).map(compare).min_by_key(|(_, lines)| lines.len());
        match closest {
            Some((index, lines)) if lines.is_empty() => next = index + 1,
            Some((_, lines)) => return lines,
            None => return vec![format!("{path}: expected another item, with {}", shown(item))],
        }
    }
    Vec::new()
}

pub(super) fn shown(value: &Value) -> String {
    if value.is_null() {
        return "nothing".to_owned();
    }
    keep_start(&value.to_string(), SHOWN_BYTES)
}
