//! Which lists fail for a lasting cause, such as a missing right or CRD, and which namespaces are therefore not served.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rayprism_api::Kind;
use tokio::sync::Notify;

use crate::kube::{ApiError, Scope};

/// What the watches have found out about our access to each kind.
#[derive(Default)]
pub struct Access {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// A namespace in which one of these kinds cannot be listed is not served.
    required: Vec<Kind>,
    /// The key is the kind, and the watch's index within that kind.
    failures: BTreeMap<(Kind, usize), ListFailure>,
}

/// The permanent error that one watch last got.
struct ListFailure {
    kind: Kind,
    /// This is `None` for a watch of all namespaces.
    namespace: Option<String>,
    error: ApiError,
    /// Whether a required kind has become listable in the namespace since this failure. The next try may then find
    /// objects that the cache lacks, so the namespace is not served until that try.
    awaits_retry: bool,
}

impl ListFailure {
    fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|failed| failed == namespace)
    }
}

impl State {
    /// Returns the failures that keep a namespace from being served.
    fn blocking_failures(&self) -> impl Iterator<Item = &ListFailure> {
        let failures = self.failures.values();
        failures.filter(|failure| failure.awaits_retry || self.required.contains(&failure.kind))
    }

    fn failures_of(&self, kind: &Kind) -> impl Iterator<Item = &ListFailure> {
        self.failures.values().filter(move |failure| failure.kind == *kind)
    }
}

impl Access {
    /// Returns why the kind cannot be listed at present, if that is so in any namespace.
    pub fn list_error(&self, kind: &Kind) -> Option<ApiError> {
        let state = self.state.lock();
        let failure = state.failures_of(kind).next()?;
        Some(failure.error.clone())
    }

    /// Returns whether the cache is current enough to decide on the workloads of that namespace: no required kind fails
    /// to list there, and no failure there awaits a retry.
    pub fn serves(&self, namespace: &str) -> bool {
        let state = self.state.lock();
        !state.blocking_failures().any(|failure| failure.covers(namespace))
    }

    /// Returns whether the namespace is served, and that kind can be listed in it. The kind need not be a required one.
    pub fn serves_kind(&self, kind: &Kind, namespace: &str) -> bool {
        let has_failed = self
            .state
            .lock()
            .failures_of(kind)
            .any(|failure| failure.covers(namespace));
        !has_failed && self.serves(namespace)
    }

    /// Returns each namespace that is not served, with the cause. The key `None` stands for all namespaces.
    pub fn unserved(&self) -> BTreeMap<Option<String>, String> {
        let mut causes = BTreeMap::new();
        for failure in self.state.lock().blocking_failures() {
            let cause = || format!("cannot list {}s: {}", failure.kind.kind, failure.error);
            causes.entry(failure.namespace.clone()).or_insert_with(cause);
        }
        causes
    }

    /// Returns once a right has been lost or regained since the last call. Only one task may wait for this.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub(super) fn require(&self, kinds: &[Kind]) {
        self.state.lock().required = kinds.to_vec();
    }

    pub(super) fn forget_failures(&self) {
        self.state.lock().failures.clear();
    }

    /// Records that the watch with that index has got a permanent error. It wakes `changed`, unless the watch already
    /// had a failure with the same code that did not await a retry.
    pub(super) fn record_failure(&self, scope: &Scope, watch_index: usize, error: ApiError) {
        let code = error.code;
        let failure = ListFailure {
            kind: scope.kind.clone(),
            namespace: scope.namespace.clone(),
            error,
            awaits_retry: false,
        };
        let earlier = self
            .state
            .lock()
            .failures
            .insert((scope.kind.clone(), watch_index), failure);
        let is_repeated = earlier.is_some_and(|earlier| !earlier.awaits_retry && earlier.error.code == code);
        if !is_repeated {
            self.changed.notify_one();
        }
    }

    /// Records that the watch with that index has finished a list. If it had been failing, this wakes `changed`. If its
    /// kind is also a required one, the namespace's other failures await a retry.
    pub(super) fn record_success(&self, scope: &Scope, watch_index: usize) {
        let mut state = self.state.lock();
        let had_failed = state.failures.remove(&(scope.kind.clone(), watch_index)).is_some();
        if !had_failed {
            return;
        }
        // Rights usually return together, so the other kinds may now have objects that the cache lacks. The namespace
        // stays unserved until each has been tried again.
        if state.required.contains(&scope.kind) {
            for failure in state.failures.values_mut() {
                if failure.namespace == scope.namespace {
                    failure.awaits_retry = true;
                }
            }
        }
        tracing::info!(kind = %scope.kind, namespace = scope.namespace, "can watch now");
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::kube::Filter;

    fn scope(kind: Kind, namespace: Option<&str>) -> Scope {
        Scope {
            kind,
            namespace: namespace.map(String::from),
            filter: Filter::All,
        }
    }

    fn forbidden() -> ApiError {
        ApiError {
            code: 403,
            message: "forbidden".to_owned(),
        }
    }

    fn requiring_pods() -> Access {
        let access = Access::default();
        access.require(&[Kind::POD]);
        access
    }

    #[test]
    fn only_a_required_kind_keeps_a_namespace_from_being_served() {
        for (kind, namespace, served) in [
            (Kind::POD, Some("a"), [false, true]),
            (Kind::POD, None, [false, false]),
            (Kind::INGRESS, Some("a"), [true, true]),
        ] {
            let access = requiring_pods();
            access.record_failure(&scope(kind, namespace), 0, forbidden());
            assert_eq!(["a", "b"].map(|name| access.serves(name)), served);
        }
    }

    #[test]
    fn a_namespace_whose_rights_return_is_served_once_every_kind_has_been_tried_again() {
        let access = requiring_pods();
        let [pods, services, ingresses] =
            [Kind::POD, Kind::RAY_SERVICE, Kind::INGRESS].map(|kind| scope(kind, Some("a")));
        for failed in [&pods, &services, &ingresses] {
            access.record_failure(failed, 0, forbidden());
        }
        access.record_success(&pods, 0);
        access.record_success(&services, 0);
        assert!(!access.serves("a"));

        access.changed().now_or_never().unwrap();
        access.record_failure(&ingresses, 0, forbidden());
        assert!(access.serves("a"));
        access.changed().now_or_never().unwrap();

        access.record_failure(&ingresses, 0, forbidden());
        assert!(access.changed().now_or_never().is_none());
    }
}
