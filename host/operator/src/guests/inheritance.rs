//! Which saved revisions an operator may collect.
//!
//! Each set of watched namespaces has copies of its own, since several operators may share a namespace. So a change of
//! `--watch-namespace` leaves copies behind, and the operator that has taken the earlier one's place inherits them.

use super::saved::{Saved, Saver};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claim {
    /// This operator sees every job that could be pinned to the copy.
    Whole,
    /// The copy was saved for some namespaces that no operator here watches any more.
    Partial,
}

/// Returns the claim on `copy` of the operator with the settings `ours` and that scope. `all` holds every saved copy.
pub(super) fn claim(ours: &Saver, scope: &str, copy: &Saved, all: &[Saved]) -> Option<Claim> {
    if copy.scope == scope || ours.namespaces.is_empty() {
        return Some(Claim::Whole);
    }
    let earlier = saver_of(copy)?;
    if !earlier.namespaces.is_empty() && earlier.namespaces.iter().all(|name| ours.namespaces.contains(name)) {
        return Some(Claim::Whole);
    }
    // If the namespaces were split between two operators, the other one's jobs may be pinned to the copy too.
    let may_be_other_heir =
        |other: &Saved| saver_of(other).is_some_and(|other| !excludes(ours, &other) && overlap(&other, &earlier));
    let has_other_heir = all.iter().any(|other| other.scope != scope && may_be_other_heir(other));
    (excludes(ours, &earlier) && !has_other_heir).then_some(Claim::Partial)
}

/// Where no settings are recorded, the empty scope still shows that all namespaces were watched.
fn saver_of(copy: &Saved) -> Option<Saver> {
    copy.saver
        .clone()
        .or_else(|| copy.scope.is_empty().then(Saver::default))
}

/// Says whether the two cannot be at work at the same time.
fn excludes(one: &Saver, other: &Saver) -> bool {
    overlap(one, other) || (one.lease_namespace.is_some() && one.lease_namespace == other.lease_namespace)
}

fn overlap(one: &Saver, other: &Saver) -> bool {
    one.namespaces.is_empty()
        || other.namespaces.is_empty()
        || one.namespaces.iter().any(|name| other.namespaces.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a namespace, and the Lease's namespace follows an `@`.
    fn copy(settings: &str) -> Saved {
        let (names, lease) = settings
            .split_once('@')
            .map_or((settings, None), |(names, lease)| (names, Some(lease)));
        let namespaces = names.chars().map(String::from).collect();
        let saver = Saver {
            namespaces,
            lease_namespace: lease.map(String::from),
        };
        Saved {
            scope: names.to_owned(),
            saver: Some(saver),
            ..Saved::default()
        }
    }

    fn claim_of(ours: &str, all: &[Saved]) -> Option<Claim> {
        let ours = copy(ours);
        claim(ours.saver.as_ref().unwrap(), &ours.scope, &all[0], all)
    }

    #[test]
    fn an_operator_inherits_only_from_one_that_cannot_be_running() {
        for (earlier, ours, expected) in [
            ("a", "a", Some(Claim::Whole)),
            ("a", "ab", Some(Claim::Whole)),
            ("a", "", Some(Claim::Whole)),
            ("ab", "a", Some(Claim::Partial)),
            ("", "a", Some(Claim::Partial)),
            ("a@x", "b@x", Some(Claim::Partial)),
            ("a@x", "b@y", None),
            ("a", "b", None),
        ] {
            assert_eq!(
                claim_of(ours, &[copy(earlier), copy(ours)]),
                expected,
                "from {earlier:?} to {ours:?}"
            );
        }
    }

    #[test]
    fn a_copy_that_another_operator_may_need_is_left_alone() {
        assert_eq!(claim_of("a@x", &[copy("ab@x"), copy("b@y")]), None);
        assert_eq!(claim_of("a@x", &[copy("ab@x"), copy("c@y")]), Some(Claim::Partial));
        assert_eq!(
            claim_of(
                "ab",
                &[Saved {
                    saver: None,
                    ..copy("a")
                }]
            ),
            None
        );
    }
}
