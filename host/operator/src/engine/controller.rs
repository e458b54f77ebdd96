//! What a kind of resource must provide for the engine to reconcile it.

use std::sync::Arc;

use rayprism_api::{Kind, Meta, ObjectRef};
use tokio::sync::Notify;
use tracing::Span;

use super::next::Next;
use super::queue::Limit;
use super::wakeups::Wakeups;
use super::writer::Writer;
use crate::kube::Result;
use crate::kube::cache::Change;

/// Reconciles the resources of one kind. One controller serves the tasks of all of them.
pub(crate) trait Controller: Send + Sync + 'static {
    const KIND: Kind;

    /// What one resource keeps from one reconcile to the next.
    type State: Send;

    /// Returns the kinds that must be listed in a namespace before any reconcile runs there. Any other kind is watched
    /// once a reconcile reads it.
    fn required_kinds(&self) -> Vec<Kind>;

    /// Wakes the resources that a change concerns. A standby calls it too, and drops the wake-ups. The engine itself
    /// wakes the owners of Pods, of `Item::Other` objects, and of the workloads that guests have asked for.
    fn route(&self, change: &Change, wakeups: &Wakeups);

    /// Makes the state of a new resource. Notifying `wake` starts another reconcile of that resource.
    fn new_state(&self, wake: Arc<Notify>) -> Self::State;

    /// Returns the span that names the resource in each line that is logged about it.
    fn span(&self, target: &ObjectRef) -> Span;

    /// Says whether this version of the resource can need nothing more, so that a wake-up can be ignored.
    fn is_settled(&self, _state: &Self::State, _resource: &Meta) -> bool {
        false
    }

    /// Returns the concurrency limit that a reconcile of the resource waits for.
    fn limit(&self, _target: &ObjectRef) -> Limit {
        Limit::Kind
    }

    /// Drops what is kept about a resource that no longer exists, or whose namespace is no longer served.
    fn forget(&self, _target: &ObjectRef) {}

    /// Observes, decides and applies. `state` is new if the resource is, even under an old name.
    fn reconcile(
        self: &Arc<Self>,
        state: &mut Self::State,
        writer: Writer,
    ) -> impl Future<Output = Result<Next>> + Send;
}
