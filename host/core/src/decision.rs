//! What a reconcile asks to have done.

use jiff::Timestamp;
use rayprism_api::guest::Event;
use rayprism_api::{Kind, Meta, ObjectRef, StringMap};
use serde_json::{Value, json};

/// The effects run in order, and stop at the first that fails. The status is written last, and only if the resource
/// has not changed meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision<Status> {
    pub effects: Vec<Effect>,
    /// `None` when it needs no write.
    pub status: Option<Status>,
    /// When to look again even if nothing has changed.
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// What follows rests on this object's absence, and a cache may lag: read it live, and start over if it is there.
    ConfirmAbsent(ObjectRef),
    /// What follows rests on the Secrets and ConfigMaps that a pool's cluster has read: read their versions live. Any
    /// other version counts as a refusal to write that cluster.
    ConfirmInputs {
        cluster: ObjectRef,
        versions: std::collections::BTreeMap<ObjectRef, String>,
    },
    /// A Job's controller has failed to create its Pod. Read why from the Job's events, as a refusal of that Pod.
    ReadPodRefusal {
        job: ObjectRef,
        uid: String,
    },
    /// A Pod waits for its volumes. Read why from its events, as a refusal that is `Invalid` if a volume's source is missing.
    ReadMountFailure {
        pod: ObjectRef,
        uid: String,
    },
    Create(Draft),
    /// Server-side apply. The draft holds the UID of the object that it is meant for.
    Apply(Draft),
    /// A JSON merge patch, which holds the UID or the resource version that it is meant for.
    Patch(Draft),
    Delete {
        target: ObjectRef,
        uid: String,
        /// Keep the object until its Pods are gone.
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

/// An object, or a patch, and where it goes.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub target: ObjectRef,
    pub body: Value,
}

impl Draft {
    /// Completes `body` as an object that `owner` controls, in its namespace.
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

    pub(crate) fn delete_unchanged(
        kind: &Kind,
        Meta {
            namespace,
            name,
            uid,
            resource_version,
            ..
        }: &Meta,
    ) -> Self {
        Self::DeleteUnchanged {
            target: kind.named(namespace, name),
            uid: uid.clone(),
            version: resource_version.clone(),
        }
    }

    /// A merge patch that applies only to this very version of the object.
    pub(crate) fn patch(kind: &Kind, object: &Meta, mut body: Value) -> Self {
        body["metadata"]["resourceVersion"] = json!(object.resource_version);
        Self::Patch(Draft {
            target: kind.named(&object.namespace, &object.name),
            body,
        })
    }

    /// The object that this changes, if it changes one.
    pub fn written(&self) -> Option<&ObjectRef> {
        match self {
            Self::Create(draft) | Self::Apply(draft) | Self::Patch(draft) => Some(&draft.target),
            Self::Delete { target, .. } | Self::DeleteUnchanged { target, .. } => Some(target),
            Self::ConfirmInputs { .. } => None,
            Self::ConfirmAbsent(_) | Self::ReadPodRefusal { .. } | Self::ReadMountFailure { .. } | Self::Event(_) => {
                None
            }
        }
    }
}

impl<Status> Decision<Status> {
    pub fn writes_objects(&self) -> bool {
        self.effects.iter().any(|effect| effect.written().is_some())
    }
}

/// A merge patch that gives a map the entries of `new`, and takes from it the other keys of `old`.
pub(crate) fn replacing<'k>(old: impl IntoIterator<Item = &'k str>, new: &StringMap) -> Value {
    let removed = old.into_iter().map(|key| (key, Value::Null));
    removed
        .chain(new.iter().map(|(key, value)| (key.as_str(), json!(value))))
        .collect()
}

/// Times come from outside, so the sum saturates.
pub(crate) fn after(time: Timestamp, delay: jiff::SignedDuration) -> Timestamp {
    time.saturating_add(delay).unwrap_or(time)
}

pub(crate) fn seconds_after(time: Timestamp, seconds: impl Into<i64>) -> Timestamp {
    after(time, jiff::SignedDuration::from_secs(seconds.into()))
}
