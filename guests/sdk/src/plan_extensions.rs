//! What a plan can ask for beyond WIT 1.0.0.

use serde::Serialize;
use serde_json::{Value, json};

use crate::call::{Call, CallState};
use crate::document::Document;
use crate::lookup::Lookup;
use crate::mode::Result;
use crate::requests::{Requests, State};
use crate::snapshot::Snapshot;

/// The part of a plan that only newer hosts know. [`Mode::reconcile_extended`](crate::Mode::reconcile_extended) fills
/// it in together with the plan.
///
/// A host refuses a plan that asks for something that it does not know. So name the capability in
/// [`Descriptor::requires`](crate::Descriptor::requires), or ask [`Snapshot::host_has`] first. Each method here but
/// `remember` needs `supervise`.
// Whatever has its default is left out, since every host honours that.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PlanExtensions {
    /// `headRunsOnce`: in the cluster that the plan creates, a head that may have started is not replaced.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub head_runs_once: bool,
    #[serde(flatten)]
    requests: Requests,
    #[serde(skip_serializing_if = "State::is_empty")]
    lasting_state: State,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lasting_objects: Vec<Value>,
    /// These travel in the plan's `state`.
    #[serde(skip)]
    pub(crate) remembered: State,
}

impl PlanExtensions {
    /// Returns the objects that the lookup finds, and has the host watch them. Ask again in each call.
    ///
    /// `None` means that the host has yet to look. It then drops this plan, and calls again at once.
    pub fn look_up<'a>(&mut self, snapshot: &'a Snapshot, lookup: Lookup) -> Option<&'a [Document]> {
        self.requests.look_up(lookup, &snapshot.shown().lookups)
    }

    /// Has the host send a call, unless it has one under that key, and returns what has become of it.
    pub fn call(&mut self, snapshot: &Snapshot, call: Call) -> CallState {
        self.requests.call(call, snapshot.calls())
    }

    /// Keeps a value under `key` for the rest of this attempt. [`Snapshot::remembered`] reads it in later calls.
    ///
    /// Other keys and the plan's own `state` stay as they are, and all together may have 1 KiB. `None` removes the key.
    pub fn remember(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        if key.is_empty() {
            return Err("cannot remember a value under the empty key".into());
        }
        self.remembered.insert(key.to_owned(), serde_json::to_value(value)?);
        Ok(())
    }

    /// Keeps a value under `key` for as long as the job lasts. [`Snapshot::saved`] reads it in later calls.
    ///
    /// Other keys stay as they are, and all together may have 2 KiB.
    pub fn save(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        self.lasting_state.insert(key.to_owned(), serde_json::to_value(value)?);
        Ok(())
    }

    /// Removes what was saved under `key`.
    pub fn forget(&mut self, key: &str) {
        self.lasting_state.insert(key.to_owned(), Value::Null);
    }

    /// Publishes a value in the job's `status.outputs`, where it stays.
    pub fn output(&mut self, key: &str, value: impl ToString) {
        self.requests.outputs.insert(key.to_owned(), Some(value.to_string()));
    }

    /// Removes one of this mode's outputs.
    pub fn remove_output(&mut self, key: &str) {
        self.requests.outputs.insert(key.to_owned(), None);
    }

    /// Lets one of the plan's objects outlive the attempt, and stay until the job is deleted.
    pub fn keep_for_job(&mut self, object: &Value) {
        self.lasting_objects.push(json!({
            "apiVersion": object["apiVersion"],
            "kind": object["kind"],
            "name": object["metadata"]["name"],
        }));
    }
}

#[test]
fn extensions_have_only_the_keys_that_were_set() {
    let mut extensions = PlanExtensions::default();
    assert_eq!(json!(extensions), json!({}));

    extensions.head_runs_once = true;
    extensions.save("run", 7).unwrap();
    extensions.output("failed", 0);
    extensions.remove_output("old");
    extensions.keep_for_job(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}));
    let expected = json!({
        "headRunsOnce": true,
        "lastingState": {"run": 7},
        "outputs": {"failed": "0", "old": null},
        "lastingObjects": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "a"}],
    });
    assert_eq!(json!(extensions), expected);
}
