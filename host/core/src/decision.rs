//! What a reconcile asks to have done.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::guest::Event;
use rayprism_api::{Kind, Meta, ObjectRef, StringMap};
use serde_json::{Value, json};

/// The effects run in order, and stop at the first that fails. The status is written last, and only if the resource
/// has not changed meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision<Status> {
    pub effects: Vec<Effect>,
    /// This is `None` when the status needs no write.
    pub status: Option<Status>,
    /// When to look again even if nothing has changed.
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// A precondition of the effects that follow: the object does not exist. A cache may lag, so the object is read
    /// live, and the reconcile starts over if it is there.
    ConfirmAbsent(ObjectRef),
    /// A precondition of the write that takes `cluster` from its pool: the Secrets and ConfigMaps that its Pods have
    /// read are still at these versions. If they are not, that write counts as failed.
    ConfirmInputs {
        cluster: ObjectRef,
        versions: BTreeMap<ObjectRef, String>,
    },
    Create(Draft),
    /// A server-side apply. The draft holds the UID of the object that it is meant for.
    Apply(Draft),
    /// A JSON merge patch. The draft holds the UID or the resource version that it is meant for.
    Patch(Draft),
    Delete {
        target: ObjectRef,
        uid: String,
        /// Whether the object stays until its Pods are gone.
        foreground: bool,
    },
    /// Deletes the object only if it is still at this version.
    DeleteUnchanged {
        target: ObjectRef,
        uid: String,
        version: String,
    },
    Event(Event),
}

/// An object or a patch, and where it goes.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub target: ObjectRef,
    pub body: Value,
}

impl Draft {
    /// Completes `body` as an object that `owner` controls, in the owner's namespace.
    pub(crate) fn child(kind: &Kind, name: &str, (owner_kind, owner): (&Kind, &Meta), mut body: Value) -> Self {
        body["apiVersion"] = json!(kind.api_version);
        body["kind"] = json!(kind.kind);
        body["metadata"]["name"] = json!(name);
        body["metadata"]["namespace"] = json!(owner.namespace);
        body["metadata"]["ownerReferences"] = json!([owner.as_controller(owner_kind)]);
        Self {
            target: kind.named(&owner.namespace, name),
            body,
        }
    }
}

impl Effect {
    pub(crate) fn delete(kind: &Kind, object: &Meta) -> Self {
        Self::Delete {
            target: kind.named(&object.namespace, &object.name),
            uid: object.uid.clone(),
            foreground: false,
        }
    }

    pub(crate) fn delete_unchanged(kind: &Kind, object: &Meta) -> Self {
        Self::DeleteUnchanged {
            target: kind.named(&object.namespace, &object.name),
            uid: object.uid.clone(),
            version: object.resource_version.clone(),
        }
    }

    /// Returns a merge patch that applies only to this very version of the object.
    pub(crate) fn patch(kind: &Kind, object: &Meta, mut body: Value) -> Self {
        body["metadata"]["resourceVersion"] = json!(object.resource_version);
        Self::Patch(Draft {
            target: kind.named(&object.namespace, &object.name),
            body,
        })
    }

    /// Returns the object that the effect changes, if it changes one.
    pub fn written(&self) -> Option<&ObjectRef> {
        match self {
            Self::Create(draft) | Self::Apply(draft) | Self::Patch(draft) => Some(&draft.target),
            Self::Delete { target, .. } | Self::DeleteUnchanged { target, .. } => Some(target),
            Self::ConfirmAbsent(_) | Self::ConfirmInputs { .. } | Self::Event(_) => None,
        }
    }
}

impl<Status> Decision<Status> {
    pub fn writes_objects(&self) -> bool {
        self.effects.iter().any(|effect| effect.written().is_some())
    }
}

/// Returns a merge patch that gives a map the entries of `new`, and removes the other keys of `old`.
pub(crate) fn replacing<'k>(old: impl IntoIterator<Item = &'k str>, new: &StringMap) -> Value {
    let removed = old.into_iter().map(|key| (key, Value::Null));
    let set = new.iter().map(|(key, value)| (key.as_str(), json!(value)));
    removed.chain(set).collect()
}
