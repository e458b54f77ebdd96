//! Cutting text to size, and Kubernetes' rules for names.

/// The most that a status message holds, in bytes.
pub const MESSAGE_BYTES: usize = 4096;
const ELLIPSIS: &str = "…";

/// At most `max` bytes of `text`, from its end, where a traceback has its cause.
pub fn keep_end(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let start = text.ceil_char_boundary(text.len() - max.saturating_sub(ELLIPSIS.len()));
    format!("{ELLIPSIS}{}", &text[start..])
}

/// At most `max` bytes of `text`, from its start.
pub fn keep_start(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    format!(
        "{}{ELLIPSIS}",
        &text[..text.floor_char_boundary(max.saturating_sub(ELLIPSIS.len()))]
    )
}

/// `text` without the escape sequences by which a program colours a terminal, moves its cursor or makes a link.
pub fn without_escapes(text: &str) -> String {
    let mut parts = text.split('\x1b');
    let start = parts.next().unwrap_or_default();
    std::iter::once(start).chain(parts.map(after_sequence)).collect()
}

/// `part` follows an escape character, and has no other. The forms are those of ECMA-48.
fn after_sequence(part: &str) -> &str {
    let is_final = |character: char| ('0'..='~').contains(&character);
    let rest = if let Some(parameters) = part.strip_prefix('[') {
        parameters.trim_start_matches(|character| (' '..='?').contains(&character))
    } else if part.starts_with(']') {
        // This one ends with a bell, or with another sequence. One that was cut short takes no more than its line.
        return part
            .find(['\x07', '\n'])
            .map_or("", |end| part[end..].trim_start_matches('\x07'));
    } else {
        part.trim_start_matches(|character| (' '..='/').contains(&character))
    };
    rest.strip_prefix(is_final).unwrap_or(rest)
}

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// A name that a Service may have.
pub fn is_dns_1035_label(name: &str) -> bool {
    name.len() <= 63 && name.starts_with(|c: char| c.is_ascii_lowercase()) && is_word(name, is_lower_alphanumeric, b"-")
}

/// A name that most objects may have.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(|part| is_word(part, is_lower_alphanumeric, b"-"))
}

/// How the names of a group's Pods begin. `base` is the cluster's name, with the group's after it for workers.
pub fn pod_prefix(base: &str, role: &str) -> String {
    format!("{}-{role}-", base[..base.floor_char_boundary(50)].to_lowercase())
}

/// A name that a Service may have, of at most `max` characters, and like `name`. One that is so already stays as it is.
pub fn as_dns_1035_label(name: &str, max: usize) -> String {
    let initial = if name.starts_with(|c: char| c.is_ascii_lowercase()) {
        ""
    } else {
        "r"
    };
    let label = format!("{initial}{}", name.replace('.', "-"));
    label[..label.floor_char_boundary(max)].trim_end_matches('-').to_owned()
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, u8::is_ascii_alphanumeric, b"-_."))
}

pub fn is_label(key: &str, value: &str) -> bool {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name) && is_label_value(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_name_gives_a_label_and_a_label_gives_itself(name in "[a-z0-9]([-.]?[a-z0-9]){0,31}", max in 1usize..63) {
            let label = as_dns_1035_label(&name, max);
            prop_assert!(is_dns_1035_label(&label) && label.len() <= max);
            prop_assert_eq!(label == name, is_dns_1035_label(&name) && name.len() <= max);
        }

        #[test]
        fn cut_text_fits_and_keeps_its_side(text in "\\PC{0,40}", max in 3usize..60) {
            let (end, start) = (keep_end(&text, max), keep_start(&text, max));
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
