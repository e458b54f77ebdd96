//! The names of children, and the hashes that names and annotations are made from.
//!
//! The names match KubeRay's, so that either operator finds what the other made.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use rayprism_api::StringMap;
pub use rayprism_api::text::pod_prefix;
use rayprism_api::text::{as_dns_1035_label, is_dns_1035_label};
use sha2::{Digest, Sha256};

/// Returns five characters that look random, and are the same for the same `seed`.
///
/// Since a name is derived and not drawn, a create that is repeated fails as a duplicate, and makes no second object.
pub fn suffix(seed: &[&str]) -> String {
    // It has no vowels, so that no word is spelled by chance.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let digest = Sha256::digest(seed.join("\n"));
    digest[..5]
        .iter()
        .map(|byte| ALPHABET[usize::from(*byte) % ALPHABET.len()] as char)
        .collect()
}

/// Returns a hash that is the same in every process and release, and so can be stored.
pub fn content_hash(value: &serde_json::Value) -> String {
    let digest = Sha256::digest(value.to_string());
    data_encoding::BASE32HEX.encode(&digest[..20])
}

/// The key is drawn in each run of the program, so that nobody can write a manifest that passes for an admitted one.
static FINGERPRINT_KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Returns a quick hash that is stable only within one run of the program. Never store it.
pub fn fingerprint(value: &impl Hash) -> u64 {
    FINGERPRINT_KEY.hash_one(value)
}

/// Returns a hasher for a [`fingerprint`] that is taken piece by piece.
pub(crate) fn fingerprinter() -> impl Hasher {
    FINGERPRINT_KEY.build_hasher()
}

/// Joins `owner` and `ending`. If no Service may have that name, a part of `owner` and a hash of all of it stand in.
pub fn service_name(owner: &str, ending: &str) -> String {
    let plain = format!("{owner}{ending}");
    if is_dns_1035_label(&plain) {
        return plain;
    }
    let ending = format!("-{}{ending}", suffix(&[owner]));
    let start = as_dns_1035_label(owner, 63 - ending.len());
    format!("{start}{ending}")
}

/// Shortens a name to at most 50 characters, beginning with a letter.
pub fn short_name(name: &str) -> String {
    keep_last(name, 50, |first| first.is_ascii_alphabetic())
}

/// Shortens a label's value to at most 63 characters, beginning with a letter or a digit.
pub fn short_label(value: &str) -> String {
    keep_last(value, 63, |first| first.is_ascii_alphanumeric())
}

/// Keeps the last `max` bytes of `text`. An `r` replaces a first character that the result may not begin with.
fn keep_last(text: &str, max: usize, may_begin: fn(char) -> bool) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(max));
    let kept = &text[start..];
    match kept.strip_prefix(|first| !may_begin(first)) {
        Some(rest) => format!("r{rest}"),
        None => kept.to_owned(),
    }
}

pub fn string_map<const N: usize>(entries: [(&str, &str); N]) -> StringMap {
    entries
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rayprism_api::text::is_label_value;

    use super::*;

    proptest! {
        #[test]
        fn a_shortened_name_is_valid_wherever_the_cut_falls(name in "[a-z][-a-z0-9]{0,90}[a-z0-9]") {
            prop_assert!(is_dns_1035_label(&short_name(&name)) && is_label_value(&short_label(&name)));
            prop_assert!(is_dns_1035_label(&(pod_prefix(&name, "worker") + &suffix(&[&name]))));
        }
    }

    #[test]
    fn jobs_whose_names_differ_only_where_a_service_cannot_show_it_get_services_of_their_own() {
        let long = "x".repeat(62);
        let jobs = ["a-b", "a.b", "1a", "r1a", &format!("{long}1"), &format!("{long}2")];
        let services = std::collections::BTreeSet::from(jobs.map(|job| service_name(job, "-head-svc")));
        assert!(
            services.len() == jobs.len() && services.iter().all(|name| is_dns_1035_label(name)),
            "{services:?}"
        );
        assert!(services.contains("a-b-head-svc"));
    }

    #[test]
    fn long_names_keep_their_end_and_a_valid_start() {
        let long = format!("abc-1{}", "x".repeat(49));
        assert_eq!(short_name(&long), format!("r{}", "x".repeat(49)));
        assert_eq!(
            short_label(&format!("a-{}", "x".repeat(62))),
            format!("r{}", "x".repeat(62))
        );
        assert_eq!(pod_prefix(&"A".repeat(60), "head"), format!("{}-head-", "a".repeat(50)));
    }
}
