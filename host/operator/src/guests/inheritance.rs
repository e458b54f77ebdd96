//! Which saved revisions an operator may collect.
//!
//! Each set of watched namespaces has copies of its own, since several operators may share a namespace. So a change of
//! `--watch-namespace` leaves copies behind, and the operator that has taken the earlier one's place inherits them.

use super::saved::{Saved, Saver};

/// An operator's right to collect a saved copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claim {
    /// This operator sees every job that could be pinned to the copy.
    SeesAllJobs,
    /// The copy was saved for some namespaces that no operator here watches any more.
    MayMissJobs,
}

/// Returns this operator's right to collect `copy`, or `None` if another operator may still need the copy.
///
/// `ours` and `scope` describe this operator, and `all` holds every saved copy.
pub(super) fn claim(ours: &Saver, scope: &str, copy: &Saved, all: &[Saved]) -> Option<Claim> {
    if copy.scope == scope || watches_all(ours) {
        return Some(Claim::SeesAllJobs);
    }
    let earlier = saver_of(copy)?;
    if !watches_all(&earlier) && earlier.namespaces.iter().all(|name| ours.namespaces.contains(name)) {
        return Some(Claim::SeesAllJobs);
    }
    if may_run_together(ours, &earlier) {
        return None;
    }
    // If the namespaces were split between two operators, the other one's jobs may be pinned to the copy too.
    let mut others = all.iter().filter(|other| other.scope != scope).filter_map(saver_of);
    let has_other_heir = others.any(|other| may_run_together(ours, &other) && share_a_namespace(&other, &earlier));
    if has_other_heir { None } else { Some(Claim::MayMissJobs) }
}

/// Returns the settings of the operator that saved a copy, if they are known.
fn saver_of(copy: &Saved) -> Option<Saver> {
    match &copy.saver {
        Some(saver) => Some(saver.clone()),
        // The empty scope still shows that all namespaces were watched.
        None if copy.scope.is_empty() => Some(Saver::default()),
        None => None,
    }
}

/// Says whether two operators could be at work at the same time. They cannot if they share a watched namespace or a
/// Lease.
fn may_run_together(one: &Saver, other: &Saver) -> bool {
    let share_a_lease = one.lease_namespace.is_some() && one.lease_namespace == other.lease_namespace;
    !share_a_namespace(one, other) && !share_a_lease
}

fn share_a_namespace(one: &Saver, other: &Saver) -> bool {
    watches_all(one) || watches_all(other) || one.namespaces.iter().any(|name| other.namespaces.contains(name))
}

fn watches_all(saver: &Saver) -> bool {
    saver.namespaces.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a copy from the operator with these settings. Each letter is a namespace that it watches, and the
    /// Lease's namespace follows an `@`.
    fn copy(settings: &str) -> Saved {
        let (names, lease) = match settings.split_once('@') {
            Some((names, lease)) => (names, Some(lease)),
            None => (settings, None),
        };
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

    /// Returns the claim on the first of `all`.
    fn claim_of(ours: &str, all: &[Saved]) -> Option<Claim> {
        let ours = copy(ours);
        claim(ours.saver.as_ref().unwrap(), &ours.scope, &all[0], all)
    }

    #[test]
    fn an_operator_inherits_only_from_one_that_cannot_be_running() {
        for (earlier, ours, expected) in [
            ("a", "a", Some(Claim::SeesAllJobs)),
            ("a", "ab", Some(Claim::SeesAllJobs)),
            ("a", "", Some(Claim::SeesAllJobs)),
            ("ab", "a", Some(Claim::MayMissJobs)),
            ("", "a", Some(Claim::MayMissJobs)),
            ("a@x", "b@x", Some(Claim::MayMissJobs)),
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
        assert_eq!(claim_of("a@x", &[copy("ab@x"), copy("c@y")]), Some(Claim::MayMissJobs));
        let of_unknown_saver = Saved {
            saver: None,
            ..copy("a")
        };
        assert_eq!(claim_of("ab", &[of_unknown_saver]), None);
    }
}
