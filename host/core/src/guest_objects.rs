//! Writing the objects that a guest asks for, whether it is a mode or a supervisor.

use rayprism_api::guest::{Identity, ObjectPolicy};
use rayprism_api::planned::PlannedBy;
use rayprism_api::quantity::Resources;
use rayprism_api::{Json, Kind, Meta, Object, ObjectRef, keys};
use serde_json::{Value, json};

use crate::actions::Actions;
use crate::cause::Cause;
use crate::decision::{Draft, Effect};
use crate::names::{content_hash, fingerprint};
use crate::policy::{Review, Template, templates_in};

/// The most objects that one guest may have had. A record names each, and must stay small.
pub(crate) const MAX_OBJECTS: usize = 256;
/// A guest sees the workloads that it creates too, and could otherwise go on creating them for ever.
const MAX_DEPTH: u32 = 3;

/// The workload that a guest's objects belong to.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub kind: &'a Kind,
    pub metadata: &'a Meta,
}

impl Owner<'_> {
    /// Returns where a guest's object goes. One that has passed the guest's checks always has a place.
    pub fn target_of(self, object: &Json) -> Option<ObjectRef> {
        let identity: Identity = object.parse("").ok()?;
        Some(identity.kind().named(&self.metadata.namespace, &identity.metadata.name))
    }

    /// Fails if the object is a workload, and the owner is already as far from a user's workload as one may be.
    pub fn check_depth(self, target: &ObjectRef) -> Result<(), String> {
        if target.kind.is_workload() && PlannedBy::of(self.metadata).depth >= MAX_DEPTH {
            return Err(format!(
                "{target} would be a workload that guests have nested more than {MAX_DEPTH} deep"
            ));
        }
        Ok(())
    }

    /// Completes a guest's object as a child of the owner, with our labels and, for `Apply`, a hash of what was asked
    /// for. A Pod template in `spec.template` gets the labels too.
    pub fn draft(self, target: &ObjectRef, policy: ObjectPolicy, object: &Json, mut planned_by: PlannedBy) -> Draft {
        let mut body = object.value();
        self.add_origin_labels(&mut body);
        if target.kind == Kind::ENDPOINT_SLICE {
            // The operator watches this kind only by that label.
            body["metadata"]["labels"][keys::SERVE] = json!("false");
        }
        if target.kind.is_workload() {
            planned_by.depth = PlannedBy::of(self.metadata).depth.saturating_add(1);
        }
        if planned_by != PlannedBy::default() {
            annotate(&mut body, keys::PLANNED, Json::of(&planned_by).text());
        }
        if policy == ObjectPolicy::Apply {
            let hash = content_hash(&body);
            annotate(&mut body, keys::APPLIED, &hash);
        }
        if let Some(template) = pod_template(&mut body) {
            // The operator's watch of Pods selects by these labels.
            self.add_origin_labels(template);
        }
        Draft::child(&target.kind, &target.name, (self.kind, self.metadata), body)
    }

    fn add_origin_labels(self, object: &mut Value) {
        let labels = object_at(object_at(object, "metadata"), "labels");
        labels[keys::ORIGIN_NAME] = json!(self.metadata.name);
        labels[keys::ORIGIN_KIND] = json!(self.kind.kind);
        labels[keys::CREATED_BY] = json!(keys::CREATED_BY_VALUE);
    }
}

/// Returns the Pod template in `spec.template`, if the object has one there.
pub(crate) fn pod_template(object: &mut Value) -> Option<&mut Value> {
    object
        .pointer_mut("/spec/template")
        .filter(|template| template["spec"].is_object())
}

/// Returns the draft of an object if that needs a write. A `CreateOnce` object does if it has never existed. An `Apply`
/// object does if it is missing, was last written from another draft, or has been edited since.
pub(crate) fn draft_if_due(
    actions: &Actions,
    policy: ObjectPolicy,
    live: Option<&Object>,
    has_existed: bool,
    draft: impl FnOnce() -> Draft,
) -> Option<Draft> {
    match (policy, live) {
        (ObjectPolicy::CreateOnce, None) if !has_existed => Some(draft()),
        (ObjectPolicy::Apply, None) => Some(draft()),
        (ObjectPolicy::Apply, Some(live)) if !live.metadata.is_deleting() => {
            let draft = draft();
            let hash = draft.body["metadata"]["annotations"][keys::APPLIED].as_str();
            let is_replanned = hash != live.metadata.annotation(keys::APPLIED);
            (is_replanned || may_be_edited(actions, &draft, live)).then_some(draft)
        }
        _ => None,
    }
}

/// Returns whether the object lacks something of its draft, and has changed since the draft was last applied to it.
///
/// The server and policies respell and change what they are given, so a difference alone proves nothing. Applying the
/// draft then changes nothing either, and is not repeated until the object does change.
fn may_be_edited(actions: &Actions, draft: &Draft, live: &Object) -> bool {
    if actions.has_applied(&draft.target, edition(live)) {
        return false;
    }
    let mut wanted = draft.body.clone();
    // The cache does not keep a batch Job's template, which cannot be edited anyway.
    if live.kind == Kind::JOB
        && let Some(spec) = wanted["spec"].as_object_mut()
    {
        spec.remove("template");
    }
    !is_part_of(&wanted, &Json::of(live).value())
}

/// Hashes what changes with each edit of an object, and as little else as its kind allows.
fn edition(object: &Object) -> u64 {
    let metadata = &object.metadata;
    if metadata.generation == 0 {
        return fingerprint(&metadata.resource_version);
    }
    fingerprint(&(
        &metadata.uid,
        metadata.generation,
        &metadata.labels,
        &metadata.annotations,
    ))
}

/// Returns whether `whole` has every value of `part`, in the same place.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), _) => fields.iter().all(|(name, value)| is_part_of(value, &whole[name])),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(item, other)| is_part_of(item, other))
        }
        _ => part == whole,
    }
}

/// Creates the object, or else applies the draft to the `live` one, on condition of its UID. `noun` completes the
/// event's reason.
pub(crate) fn write(actions: &mut Actions, mut draft: Draft, live: Option<&Object>, noun: &str) -> Result<(), Cause> {
    let Some(live) = live else {
        return actions.create(draft, noun);
    };
    draft.body["metadata"]["uid"] = json!(live.metadata.uid);
    actions.update(Effect::Apply(draft), noun)?;
    actions.note_applied(live.reference(), edition(live));
    Ok(())
}

/// Deletes the object, unless it is already going. A failure gets a warning, and is not returned.
pub(crate) fn delete(actions: &mut Actions, object: &Object, noun: &str) {
    if object.metadata.is_deleting() {
        return;
    }
    let delete = Effect::Delete {
        target: object.reference(),
        uid: object.metadata.uid.clone(),
        // A batch Job must be seen for as long as one of its Pods could submit.
        foreground: object.kind == Kind::JOB,
    };
    _ = actions.delete(delete, noun);
}

/// Returns the Pod templates in these objects, in their order, as policies are shown them.
pub(crate) fn templates(objects: &[Draft]) -> Vec<Template> {
    let mut templates = Vec::new();
    for Draft { target, body } in objects {
        for (pointer, count) in templates_in(body) {
            templates.push(Template {
                name: format!("{}/{}{}", target.kind.kind, target.name, pointer.replace('/', ".")),
                template: body.pointer(&pointer).cloned().unwrap_or_default().into(),
                count,
            });
        }
    }
    templates
}

/// Puts the reviewed templates into the objects that they came from, and notes on each object what its Pods can hold.
pub(crate) fn put_back_templates(review: &Review, objects: &mut [Draft]) {
    let mut reviewed = review.workload.templates.iter().zip(&review.template_resources);
    for Draft { body, .. } in objects {
        let places = templates_in(body);
        if places.is_empty() {
            continue;
        }
        let mut held = Resources::default();
        for ((pointer, _), (template, resources)) in places.iter().zip(&mut reviewed) {
            if let Some(place) = body.pointer_mut(pointer) {
                *place = Value::clone(&template.template);
            }
            held.add(resources, 1);
        }
        annotate(body, keys::RESOURCES, Json::of(&held.quantities()).text());
    }
}

fn annotate(object: &mut Value, key: &str, value: &str) {
    object_at(object_at(object, "metadata"), "annotations")[key] = json!(value);
}

/// Returns `parent[field]`, and first makes it an object if the guest has put anything else there.
pub(crate) fn object_at<'v>(parent: &'v mut Value, field: &str) -> &'v mut Value {
    if !parent[field].is_object() {
        parent[field] = json!({});
    }
    &mut parent[field]
}
