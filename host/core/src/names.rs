//! The names of children. They match KubeRay's, so that either operator finds what the other made.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use rayprism_api::StringMap;
pub use rayprism_api::text::pod_prefix;
use rayprism_api::text::{as_dns_1035_label, is_dns_1035_label};
use sha2::{Digest, Sha256};

/// Five characters that look random, and are the same for the same `seed`.
///
/// A name that is derived, not drawn, makes a repeated create fail as a duplicate where it would have made one.
pub fn suffix(seed: &[&str]) -> String {
    // No vowels, so that no word is spelled by chance.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let digest = Sha256::digest(seed.join("\n"));
    digest[..5]
        .iter()
        .map(|byte| ALPHABET[usize::from(*byte) % ALPHABET.len()] as char)
        .collect()
}

pub fn content_hash(value: &serde_json::Value) -> String {
    data_encoding::BASE32HEX.encode(&Sha256::digest(value.to_string())[..20])
}

/// Drawn in each run of the program, so that nobody can write a manifest that passes for one that was admitted.
static FINGERPRINT_KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Stable only within one run of the program.
pub fn fingerprint(value: &impl Hash) -> u64 {
    FINGERPRINT_KEY.hash_one(value)
}

/// For a [`fingerprint`] that is taken piece by piece.
pub(crate) fn fingerprinter() -> impl Hasher {
    FINGERPRINT_KEY.build_hasher()
}

/// `owner` and then `ending`. Where no Service may have that name, a part of `owner` and a hash of all of it stand in.
pub fn service_name(owner: &str, ending: &str) -> String {
    let plain = format!("{owner}{ending}");
    if is_dns_1035_label(&plain) {
        return plain;
    }
    let ending = format!("-{}{ending}", suffix(&[owner]));
    as_dns_1035_label(owner, 63 - ending.len()) + &ending
}

/// A name of at most 50 characters that begins with a letter.
pub fn short_name(name: &str) -> String {
    tail(name, 50, |first| first.is_ascii_alphabetic())
}

/// A label value of at most 63 characters.
pub fn short_label(value: &str) -> String {
    tail(value, 63, |first| first.is_ascii_alphanumeric())
}

fn tail(text: &str, max: usize, may_begin: fn(char) -> bool) -> String {
    let mut kept = text[text.ceil_char_boundary(text.len().saturating_sub(max))..].chars();
    kept.next()
        .map(|first| if may_begin(first) { first } else { 'r' })
        .into_iter()
        .chain(kept)
        .collect()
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
