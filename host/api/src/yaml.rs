//! YAML in and out, read the way kubectl reads it.

use serde::Serialize;
use serde_json::Value;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, thiserror::Error)]
pub enum YamlError {
    #[error("invalid YAML: {0}")]
    Invalid(String),
    #[error(
        "the YAML nests too deeply or, with its aliases expanded, has more than {max_nodes} keys and values or \
         {max_bytes} bytes"
    )]
    TooLarge { max_nodes: usize, max_bytes: usize },
}

/// Parses every non-empty document in `text`, which may be JSON too. Runaway aliases and nesting are errors.
pub fn documents(text: &str) -> Result<Vec<Value>, YamlError> {
    // Aliases may repeat a text a few times over, but not multiply it without bound.
    documents_within(text, 4 * text.len() + 100_000)
}

/// Does as [`documents`], but fails if the documents have more than `max_nodes` keys and values once their aliases are
/// expanded. A node costs up to 250 bytes of memory, however few it has in the text.
pub fn documents_within(text: &str, max_nodes: usize) -> Result<Vec<Value>, YamlError> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    match json_documents(text, max_nodes) {
        Some(documents) => Ok(documents),
        None => yaml_documents(text, max_nodes),
    }
}

/// Parses the text as JSON that begins with an object. Returns `None` if it is not that, or may have more than
/// `max_nodes` nodes, so that the YAML parser gets to read it or to report the error.
///
/// JSON is tried first because it allows tabs and escapes that YAML does not, and because tools print several objects
/// one after another.
fn json_documents(text: &str, max_nodes: usize) -> Option<Vec<Value>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    // Each key and value follows one of these characters.
    if text.matches([',', ':', '[', '{']).count() >= max_nodes {
        return None;
    }
    let documents = serde_json::Deserializer::from_str(text).into_iter();
    documents.collect::<Result<_, _>>().ok()
}

/// Parses the text as YAML, within limits on its expanded size, and drops the empty documents. Of two equal keys the
/// last wins, and a number with a leading zero is octal.
fn yaml_documents(text: &str, max_nodes: usize) -> Result<Vec<Value>, YamlError> {
    let max_bytes = 4 * text.len() + (1 << 20);
    let options = serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_total_scalar_bytes: max_bytes,
            max_nodes: max_nodes,
            max_events: 4 * max_nodes,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let message = error.to_string();
        if message.contains("budget") {
            YamlError::TooLarge { max_nodes, max_bytes }
        } else {
            YamlError::Invalid(message)
        }
    })?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Prints a value as one YAML document, without folding long lines.
pub fn to_string(value: &impl Serialize) -> Result<String, YamlError> {
    // It goes through a tree, because `Json` serializes only to JSON.
    let tree = crate::json::to_value(value);
    let unfolded = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(&tree, unfolded).map_err(|error| YamlError::Invalid(error.to_string()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn files_are_read_as_people_save_them() {
        let expected = [json!({"a": {"x": 1}, "b": {"x": 1, "z": "2"}}), json!({"mode": 493})];
        let yaml = "\u{feff}---\r\na: &base\r\n  x: 1\r\nb:\r\n  <<: *base\r\n  z: \"2\"\r\n\
            ---\r\n# none\r\n---\r\nmode: 0755\r\n";
        assert_eq!(documents(yaml).unwrap(), expected);
        assert_eq!(
            documents(&format!("{}\n\t{}", expected[0], expected[1])).unwrap(),
            expected
        );
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            let aliases = vec![format!("*a{}", level - 1); 9].join(", ");
            bomb += &format!("a{level}: &a{level} [{aliases}]\n");
        }
        assert!(documents(&bomb).is_err());
    }

    #[test]
    fn a_long_string_behind_many_aliases_is_refused() {
        let bomb = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), vec!["*a"; 90].join(","));
        assert!(documents(&bomb).is_err());
    }

    proptest! {
        #[test]
        fn printed_text_reads_back_the_same(text in "(?s)(yes|no|on|1e3|0755|null|~|.{0,30})") {
            let document = json!({"text": text});
            prop_assert_eq!(documents(&to_string(&document).unwrap()).unwrap(), [document]);
        }
    }
}
