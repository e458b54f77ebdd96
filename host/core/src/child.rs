//! Keeping a Service, an Ingress, a Gateway or a route in step with the resource that it was made for.
//!
//! A child's *form* is the part of it that follows its owner's spec. Each child carries a stamp of the form in which it
//! was last written, and is written again when that form changes. So what people, load balancers and the API server
//! add to it in between stays.

use rayprism_api::{Kind, Object, keys};
use serde_json::{Value, json};

use crate::actions::Actions;
use crate::cause::Cause;
use crate::decision::{Draft, Effect};
use crate::names::content_hash;

/// The fields of a spec that say where requests go.
const ROUTING: [&str; 4] = ["selector", "rules", "tls", "ingressClassName"];

/// An object as it should be.
pub(crate) struct Child {
    pub draft: Draft,
    pub form: Value,
    stamp: Stamp,
    /// Whether an object that has no stamp, such as one that KubeRay made, needs nothing but a stamp. Its routing must
    /// be right in any case. Taking an object over is no edit, and must not open a port to the outside.
    pub adopts_as_is: bool,
}

/// What a child carries in an annotation. Both kinds are stored data.
enum Stamp {
    /// The form itself, as with `kubectl apply`. A field that the spec drops is removed, and routing that someone has
    /// edited is put back.
    Form(String),
    /// A hash of the form. Every job has Services, and this keeps them small.
    Hash(String),
}

impl Child {
    /// Returns a child whose labels, annotations and whole spec follow its owner.
    pub fn new(draft: Draft) -> Self {
        let mut form = json!({"metadata": labels_and_annotations(&draft), "spec": draft.body["spec"]});
        // This removes the addresses from the form, since they cannot change once they have been given.
        json_patch::merge(&mut form, &json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
        let stamp = Stamp::Form(form.to_string());
        Self {
            draft,
            form,
            stamp,
            adopts_as_is: true,
        }
    }

    /// Returns a Service of a cluster. Of its spec, only the selector, the ports and the type follow the cluster.
    pub fn cluster_service(draft: Draft) -> Self {
        let spec = &draft.body["spec"];
        let service_type = spec["type"].as_str().unwrap_or("ClusterIP");
        let form = json!({
            "metadata": labels_and_annotations(&draft),
            "spec": {"selector": spec["selector"], "ports": spec["ports"], "type": service_type},
        });
        let stamp = Stamp::Hash(content_hash(&form));
        Self {
            draft,
            form,
            stamp,
            adopts_as_is: true,
        }
    }

    /// Creates the child, or updates `live` if that is out of date.
    pub fn keep_current(self, live: Option<&Object>, actions: &mut Actions) -> Result<(), Cause> {
        let noun = self.draft.target.kind.kind.clone();
        let Some(live) = live else {
            return actions.create(self.into_stamped_draft(), &noun);
        };
        match self.update(live) {
            Some(update) => actions.update(update, &noun),
            None => Ok(()),
        }
    }

    /// Makes `live` send its requests where this child would, unless it is being deleted, and changes nothing else.
    pub fn keep_routing_current(&self, live: &Object, actions: &mut Actions) -> Result<(), Cause> {
        if live.metadata.is_deleting() || self.routes_like(live) {
            return Ok(());
        }
        let mut patch = json!({});
        self.add_routing(&mut patch, live);
        actions.update(Effect::patch(&live.kind, &live.metadata, patch), &live.kind.kind)
    }

    pub fn into_stamped_draft(mut self) -> Draft {
        self.stamp.add_to(&mut self.draft.body);
        self.draft
    }

    /// Returns whether `live` sends its requests where this child would.
    pub fn routes_like(&self, live: &Object) -> bool {
        let spec: Value = live.field("spec");
        self.routing().all(|(field, wanted)| has_all(&spec[field], wanted))
    }

    /// Returns whether `live` has this child's stamp, and so needs no write. Under a `Stamp::Form` its routing must be
    /// right too. No other edit to `live` is noticed.
    pub fn is_current(&self, live: &Object) -> bool {
        match &self.stamp {
            Stamp::Hash(hash) => live.metadata.annotation(keys::APPLIED) == Some(hash),
            Stamp::Form(_) => last_form(live).as_ref() == Some(&self.form) && self.routes_like(live),
        }
    }

    /// Returns the write that brings `live` up to date, or `None` if it is current or is being deleted.
    ///
    /// An object without a stamp is only adopted, if it may be. A headless Service that must change its type is
    /// deleted. Any other object is patched to the form.
    fn update(&self, live: &Object) -> Option<Effect> {
        if live.metadata.is_deleting() || self.is_current(live) {
            return None;
        }
        let is_stamped = live.metadata.annotation(self.stamp.key()).is_some();
        let mut patch = if !is_stamped && self.adopts_as_is && self.routes_like(live) {
            self.adoption()
        } else if self.changes_type_of_headless(live) {
            // The next reconcile creates it again.
            return Some(Effect::delete(&Kind::SERVICE, &live.metadata));
        } else {
            let mut patch = merge_patch(&last_form(live).unwrap_or_default(), &self.form);
            // A hash does not say which keys of the selector were ours, so all others go.
            if matches!(self.stamp, Stamp::Hash(_)) || !self.routes_like(live) {
                self.add_routing(&mut patch, live);
            }
            patch
        };
        self.stamp.add_to(&mut patch);
        Some(Effect::patch(&live.kind, &live.metadata, patch))
    }

    /// Returns what an object gets, besides its stamp, as it is taken over.
    fn adoption(&self) -> Value {
        match self.stamp {
            Stamp::Form(_) => json!({"metadata": self.form["metadata"]}),
            Stamp::Hash(_) => json!({}),
        }
    }

    /// Returns whether `live` is a headless Service and the form has another type, which the API server does not allow.
    fn changes_type_of_headless(&self, live: &Object) -> bool {
        let is_headless = live.field::<Value>("spec")["clusterIP"] == "None";
        is_headless
            && self.form["spec"]["type"]
                .as_str()
                .is_some_and(|wanted| wanted != "ClusterIP")
    }

    /// Returns the routing fields that the form has, each with its value.
    fn routing(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        ROUTING
            .into_iter()
            .filter_map(|field| Some((field, self.form["spec"].get(field)?)))
    }

    /// Adds to `patch` what makes each routing field of `live` exactly that of the form, with any other keys removed.
    fn add_routing(&self, patch: &mut Value, live: &Object) {
        let spec: Value = live.field("spec");
        for (field, wanted) in self.routing() {
            patch["spec"][field] = merge_patch(&spec[field], wanted);
        }
    }
}

impl Stamp {
    fn key(&self) -> &'static str {
        match self {
            Self::Form(_) => keys::APPLIED_FORM,
            Self::Hash(_) => keys::APPLIED,
        }
    }

    fn add_to(&self, object: &mut Value) {
        let (Self::Form(text) | Self::Hash(text)) = self;
        object["metadata"]["annotations"][self.key()] = json!(text);
    }
}

fn labels_and_annotations(draft: &Draft) -> Value {
    let map = |field: &str| draft.body["metadata"][field].as_object().cloned().unwrap_or_default();
    json!({"labels": map("labels"), "annotations": map("annotations")})
}

fn last_form(live: &Object) -> Option<Value> {
    serde_json::from_str(live.metadata.annotation(keys::APPLIED_FORM)?).ok()
}

/// Returns whether `live` has everything in `wanted`. An object may have further fields, such as the defaults that the
/// API server adds, but a list must have the same length and order.
fn has_all(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| has_all(&live[name], field)),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| has_all(item, wanted))
        }
        _ => live == wanted,
    }
}

/// Returns a merge patch that sets all of `new`, and removes what only `old` has.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else {
        return new.clone();
    };
    let removed = old_fields.keys().map(|name| (name, Value::Null));
    let set = new_fields
        .iter()
        .map(|(name, field)| (name, merge_patch(&old[name], field)));
    removed.chain(set).collect()
}
