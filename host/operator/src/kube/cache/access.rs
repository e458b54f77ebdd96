//! Which lists the API server refuses, and which namespaces therefore cannot be served.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rayprism_api::Kind;
use tokio::sync::Notify;

use crate::kube::{ApiError, Scope};

#[derive(Default)]
pub struct Access {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// A namespace in which one of these kinds cannot be listed is not served.
    required: Vec<Kind>,
    /// The key is the kind, and the watch's number within that kind.
    refusals: BTreeMap<(Kind, usize), Refusal>,
}

struct Refusal {
    /// This is `None` for a watch of all namespaces.
    namespace: Option<String>,
    error: ApiError,
    /// Rights have returned to the namespace since, so the next try may well find objects that the cache lacks.
    is_outdated: bool,
}

impl Refusal {
    fn covers(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|refused| refused == namespace)
    }
}

impl State {
    /// Returns the refusals that keep a namespace from being served, with their kinds.
    fn blocking(&self) -> impl Iterator<Item = (&Kind, &Refusal)> {
        let refusals = self.refusals.iter().map(|((kind, _), refusal)| (kind, refusal));
        refusals.filter(|(kind, refusal)| refusal.is_outdated || self.required.contains(kind))
    }
}

impl Access {
    /// Says why the kind cannot be listed at present, if the server refuses that anywhere.
    pub fn refusal(&self, kind: &Kind) -> Option<ApiError> {
        let state = self.state.lock();
        let (_, refusal) = state.refusals.iter().find(|((refused, _), _)| refused == kind)?;
        Some(refusal.error.clone())
    }

    /// Says whether the cache is current enough to decide on the workloads of that namespace.
    pub fn serves(&self, namespace: &str) -> bool {
        !self
            .state
            .lock()
            .blocking()
            .any(|(_, refusal)| refusal.covers(namespace))
    }

    /// The same for one kind of workload, which need not be a required kind.
    pub fn serves_kind(&self, kind: &Kind, namespace: &str) -> bool {
        let is_refused =
            |((refused, _), refusal): (&(Kind, usize), &Refusal)| refused == kind && refusal.covers(namespace);
        let is_listed = !self.state.lock().refusals.iter().any(is_refused);
        is_listed && self.serves(namespace)
    }

    /// Returns each namespace that is not served, with the cause. The key `None` stands for all of them.
    pub fn unserved(&self) -> BTreeMap<Option<String>, String> {
        let mut causes = BTreeMap::new();
        for (kind, Refusal { namespace, error, .. }) in self.state.lock().blocking() {
            causes
                .entry(namespace.clone())
                .or_insert_with(|| format!("cannot list {}s: {error}", kind.kind));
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

    pub(super) fn forget_refusals(&self) {
        self.state.lock().refusals.clear();
    }

    pub(super) fn note_refusal(&self, scope: &Scope, watch: usize, error: ApiError) {
        let code = error.code;
        let refusal = Refusal {
            namespace: scope.namespace.clone(),
            error,
            is_outdated: false,
        };
        let earlier = self.state.lock().refusals.insert((scope.kind.clone(), watch), refusal);
        if earlier.is_none_or(|earlier| earlier.is_outdated || earlier.error.code != code) {
            self.changed.notify_one();
        }
    }

    pub(super) fn note_listed(&self, scope: &Scope, watch: usize) {
        let mut state = self.state.lock();
        if state.refusals.remove(&(scope.kind.clone(), watch)).is_none() {
            return;
        }
        if state.required.contains(&scope.kind) {
            for refusal in state
                .refusals
                .values_mut()
                .filter(|refusal| refusal.namespace == scope.namespace)
            {
                refusal.is_outdated = true;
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
            access.note_refusal(&scope(kind, namespace), 0, forbidden());
            assert_eq!(["a", "b"].map(|name| access.serves(name)), served);
        }
    }

    #[test]
    fn a_namespace_whose_rights_return_is_served_once_every_kind_has_been_tried_again() {
        let access = requiring_pods();
        let [pods, services, ingresses] =
            [Kind::POD, Kind::RAY_SERVICE, Kind::INGRESS].map(|kind| scope(kind, Some("a")));
        for refused in [&pods, &services, &ingresses] {
            access.note_refusal(refused, 0, forbidden());
        }
        access.note_listed(&pods, 0);
        access.note_listed(&services, 0);
        assert!(!access.serves("a"));

        access.changed().now_or_never().unwrap();
        access.note_refusal(&ingresses, 0, forbidden());
        assert!(access.serves("a"));
        access.changed().now_or_never().unwrap();

        access.note_refusal(&ingresses, 0, forbidden());
        assert!(access.changed().now_or_never().is_none());
    }
}
