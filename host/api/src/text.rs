//! Cutting text to size, cleaning it, and Kubernetes' rules for names.

/// The most that a status message holds, in bytes.
pub const MESSAGE_BYTES: usize = 4096;

const FIRST_LINE_BYTES: usize = 200;
const ELLIPSIS: &str = "…";
const ESCAPE: char = '\x1b';
const BELL: char = '\x07';

/// Returns the text, unless it is empty. In Kubernetes an empty string usually means that a field is unset.
pub fn non_empty(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

/// Cuts a text of more than `max` bytes down to that, with an ellipsis in place of its start. The end is kept because a
/// traceback has its cause there.
pub fn keep_end(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let room = max.saturating_sub(ELLIPSIS.len());
    let start = text.ceil_char_boundary(text.len() - room);
    format!("{ELLIPSIS}{}", &text[start..])
}

/// Cuts a text of more than `max` bytes down to that, with an ellipsis in place of its end.
pub fn keep_start(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let room = max.saturating_sub(ELLIPSIS.len());
    format!("{}{ELLIPSIS}", first_bytes(text, room))
}

/// Shortens a text of more than `max` bytes to its first line, which says what failed, and its last lines, which say
/// why.
pub fn abridge(text: &str, max: usize) -> String {
    match text.split_once('\n') {
        Some((first_line, rest)) if text.len() > max => {
            let first_line = keep_start(first_line, FIRST_LINE_BYTES);
            let end = keep_end(rest, max.saturating_sub(first_line.len() + 1));
            format!("{first_line}\n{end}")
        }
        _ => keep_end(text, max),
    }
}

/// Returns a Python traceback from its last line that starts like `ValueError: ...`, if it has one.
pub fn from_last_exception(traceback: &str) -> Option<&str> {
    let mut start = traceback.len();
    for line in traceback.split_inclusive('\n').rev() {
        start -= line.len();
        if let Some((name, _)) = line.split_once(':')
            && !name.contains(' ')
            && (name.ends_with("Error") || name.ends_with("Exception"))
        {
            return Some(&traceback[start..]);
        }
    }
    None
}

/// Cuts `text` after at most `max` bytes, and never inside a character.
fn first_bytes(text: &str, max: usize) -> &str {
    &text[..text.floor_char_boundary(max)]
}

/// Removes the escape sequences by which a program colours a terminal, moves its cursor or makes a link.
pub fn without_escapes(text: &str) -> String {
    let mut parts = text.split(ESCAPE);
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        plain.push_str(skip_sequence(part));
    }
    plain
}

/// Returns what follows the sequence at the start of `part`, which is the text between two escape characters. The
/// forms of sequences are those of ECMA-48.
fn skip_sequence(part: &str) -> &str {
    if part.starts_with(']') {
        // A command ends with a bell, or with another sequence. One that was cut short takes no more than its line.
        return match part.find([BELL, '\n']) {
            Some(end) => part[end..].trim_start_matches(BELL),
            None => "",
        };
    }
    let after_parameters = match part.strip_prefix('[') {
        Some(control) => control.trim_start_matches(|character| (' '..='?').contains(&character)),
        None => part.trim_start_matches(|character| (' '..='/').contains(&character)),
    };
    let is_final = |character| ('0'..='~').contains(&character);
    after_parameters.strip_prefix(is_final).unwrap_or(after_parameters)
}

/// Whether a Service may have this name.
pub fn is_dns_1035_label(name: &str) -> bool {
    name.len() <= 63 && starts_with_letter(name) && is_word(name, is_lower_alphanumeric, b"-")
}

/// Whether most objects may have this name.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(|part| is_word(part, is_lower_alphanumeric, b"-"))
}

/// Whether a label may have this value.
pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, u8::is_ascii_alphanumeric, b"-_."))
}

/// Whether a label may have this key and this value.
pub fn is_label(key: &str, value: &str) -> bool {
    let name = match key.split_once('/') {
        Some((prefix, _)) if !is_dns_subdomain(prefix) => return false,
        Some((_, name)) => name,
        None => key,
    };
    !name.is_empty() && is_label_value(name) && is_label_value(value)
}

/// Whether `text` begins and ends with a byte that `is_alphanumeric` accepts, and has only such bytes and `separators`.
fn is_word(text: &str, is_alphanumeric: fn(&u8) -> bool, separators: &[u8]) -> bool {
    let bytes = text.as_bytes();
    let is_allowed = |byte: &u8| is_alphanumeric(byte) || separators.contains(byte);
    bytes.first().is_some_and(is_alphanumeric)
        && bytes.last().is_some_and(is_alphanumeric)
        && bytes.iter().all(is_allowed)
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

fn starts_with_letter(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
}

/// Returns how the names of a group's Pods begin. `base` is the cluster's name, with the group's after it for workers.
pub fn pod_prefix(base: &str, role: &str) -> String {
    format!("{}-{role}-", first_bytes(base, 50).to_lowercase())
}

/// Turns an object's name into one that a Service may have, of at most `max` characters. Dots become dashes, and a name
/// that does not begin with a letter gets an `r` in front.
pub fn as_dns_1035_label(name: &str, max: usize) -> String {
    let mut label = name.replace('.', "-");
    if !starts_with_letter(name) {
        label.insert(0, 'r');
    }
    first_bytes(&label, max).trim_end_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_name_gives_a_label_and_a_label_gives_itself(
            name in "[a-z0-9]([-.]?[a-z0-9]){0,31}",
            max in 1usize..63,
        ) {
            let label = as_dns_1035_label(&name, max);
            prop_assert!(is_dns_1035_label(&label) && label.len() <= max);
            prop_assert_eq!(label == name, is_dns_1035_label(&name) && name.len() <= max);
        }

        #[test]
        fn cut_text_fits_and_keeps_its_side(text in "\\PC{0,40}", max in 3usize..60) {
            let end = keep_end(&text, max);
            let start = keep_start(&text, max);
            prop_assert!(end.len() <= max && start.len() <= max);
            prop_assert!(text.ends_with(end.strip_prefix(ELLIPSIS).unwrap_or(&end)));
            prop_assert!(text.starts_with(start.strip_suffix(ELLIPSIS).unwrap_or(&start)));
        }
    }

    #[test]
    fn escape_sequences_go_and_the_text_between_them_stays() {
        for (text, expected) in [
            (
                "\x1b[36mray::train()\x1b[39m (pid=7)\n\tü[0m",
                "ray::train() (pid=7)\n\tü[0m",
            ),
            ("\x1b[1;38;5;196mred\x1b(B\x1b[m\x1b[?25l\x1b[2K1", "red1"),
            (
                "\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07after",
                "link after",
            ),
            ("cut\x1b]0;short\nnext\x1b[3", "cut\nnext"),
            ("\x1bü\x1b", "ü"),
        ] {
            assert_eq!(without_escapes(text), expected);
        }
    }

    #[test]
    fn names_follow_the_kubernetes_rules() {
        assert!(is_dns_1035_label("a-1") && !is_dns_1035_label("1a") && !is_dns_1035_label("a.b"));
        assert!(is_dns_subdomain("1.a-b") && !is_dns_subdomain("a..b") && !is_dns_subdomain("a/b"));
        assert!(is_label("ray.io/A_b", "") && !is_label("ray.io/", "") && !is_label("a/b/c", ""));
        assert!(is_label_value("") && !is_label_value("-a") && !is_label_value(&"a".repeat(64)));
    }
}
