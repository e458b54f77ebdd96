//! What a supervisor answers.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::{Call, CallState};
use crate::document::Document;
use crate::lookup::Lookup;
use crate::object::{Lasts, ObjectState};
use crate::policy::Result;
use crate::requests::{Requests, State};
use crate::retry::Retry;
use crate::view::View;

/// What should become of the workload in a [`View`].
///
/// It is desired state: the same actions again do nothing more, and one that does not fit the moment does nothing.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Actions<'view> {
    #[serde(skip)]
    view: &'view View,
    #[serde(flatten)]
    chosen: Chosen,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Chosen {
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<End>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<Retry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<ClusterAction>,
    #[serde(flatten)]
    requests: Requests,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    objects: Vec<Value>,
    #[serde(skip_serializing_if = "State::is_empty")]
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    events: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wake_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    activity_seconds: Option<u32>,
}

/// Why a supervisor ends an attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct End {
    /// One word in UpperCamelCase.
    pub cause: String,
    /// What has happened.
    pub message: String,
}

/// What a supervisor does to a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ClusterAction {
    /// It suspends the cluster.
    Suspend,
    /// It deletes the cluster.
    Delete,
    /// It does something that this SDK does not know.
    #[serde(other)]
    Unknown,
}

impl<'view> Actions<'view> {
    pub(crate) fn new(view: &'view View) -> Self {
        Self {
            view,
            chosen: Chosen::default(),
        }
    }

    /// Keeps the job's next attempt from starting, for as long as each answer says so. Several messages are joined.
    pub fn hold(&mut self, message: impl Into<String>) {
        add_sentence(&mut self.chosen.hold, message.into());
    }

    /// Fails the attempt that is under way, which may then be retried. In the phase `Pending` it fails the job.
    ///
    /// `cause` is one word in UpperCamelCase. The first end counts.
    pub fn end(&mut self, cause: &str, message: impl Into<String>) {
        self.chosen.end.get_or_insert_with(|| End {
            cause: cause.to_owned(),
            message: message.into(),
        });
    }

    /// Answers the view's `failure`.
    pub fn retry(&mut self, retry: Retry) {
        self.chosen.retry = Some(retry);
    }

    /// Suspends a RayCluster, a RayService, or a finished job's own cluster, unless that is to be deleted.
    pub fn suspend_cluster(&mut self) {
        self.chosen.cluster.get_or_insert(ClusterAction::Suspend);
    }

    /// Deletes a RayCluster, or a finished job's own cluster.
    pub fn delete_cluster(&mut self) {
        self.chosen.cluster = Some(ClusterAction::Delete);
    }

    /// Returns the objects that the lookup finds, and has the host watch them. Ask again in each call.
    ///
    /// `None` means that the host has yet to look. It then drops the rest of this answer, and calls again at once.
    pub fn look_up(&mut self, lookup: Lookup) -> Option<&'view [Document]> {
        self.chosen.requests.look_up(lookup, &self.view.lookups)
    }

    /// Creates an object at most once, and returns what has become of it. The host sets its namespace and its owner.
    pub fn create_once(&mut self, object: Value, lasts: Lasts) -> &'view ObjectState {
        self.want("createOnce", object, lasts)
    }

    /// Keeps an object in this form, and returns what has become of it.
    pub fn apply(&mut self, object: Value, lasts: Lasts) -> &'view ObjectState {
        self.want("apply", object, lasts)
    }

    /// Removes one of this supervisor's objects.
    pub fn delete(&mut self, api_version: &str, kind: &str, name: &str) {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        self.chosen.objects.push(json!({"policy": "delete", "object": object}));
    }

    fn want(&mut self, policy: &str, object: Value, lasts: Lasts) -> &'view ObjectState {
        let shown = self.view.objects.iter().find(|shown| {
            object["apiVersion"] == shown.api_version
                && object["kind"] == shown.kind
                && object["metadata"]["name"] == shown.name
        });
        let wanted = json!({"policy": policy, "object": object, "lasts": lasts});
        self.chosen.objects.push(wanted);
        shown.map_or(&ObjectState::Pending, |shown| &shown.state)
    }

    /// Has the host send a call, unless it has one under that key, and returns what has become of it.
    pub fn call(&mut self, call: Call) -> CallState {
        self.chosen.requests.call(call, &self.view.calls)
    }

    /// Keeps a value under `key` for as long as the workload lasts. [`View::saved`] reads it in later calls.
    ///
    /// Other keys stay as they are, and all together may have 2 KiB.
    pub fn save(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        self.chosen.state.insert(key.to_owned(), serde_json::to_value(value)?);
        Ok(())
    }

    /// Removes what was saved under `key`.
    pub fn forget(&mut self, key: &str) {
        self.chosen.state.insert(key.to_owned(), Value::Null);
    }

    /// Publishes a value in the workload's `status.outputs`, where it stays.
    pub fn output(&mut self, key: &str, value: impl ToString) {
        let outputs = &mut self.chosen.requests.outputs;
        outputs.insert(key.to_owned(), Some(value.to_string()));
    }

    /// Removes one of this supervisor's outputs.
    pub fn remove_output(&mut self, key: &str) {
        self.chosen.requests.outputs.insert(key.to_owned(), None);
    }

    /// Puts a sentence before the workload's message, for as long as each answer has it. Several are joined.
    pub fn message(&mut self, message: impl Into<String>) {
        add_sentence(&mut self.chosen.message, message.into());
    }

    /// Records an event on the workload, when an answer first has it. `reason` is one word in UpperCamelCase.
    pub fn event(&mut self, reason: &str, message: impl Into<String>) {
        self.record(reason, message.into(), false);
    }

    /// Records a warning, as [`event`](Self::event) does.
    pub fn warn(&mut self, reason: &str, message: impl Into<String>) {
        self.record(reason, message.into(), true);
    }

    fn record(&mut self, reason: &str, message: String, is_warning: bool) {
        let event = json!({"reason": reason, "message": message, "warning": is_warning});
        self.chosen.events.push(event);
    }

    /// Asks to be called at this time even if nothing changes. Of several times, the earliest counts.
    pub fn wake_at(&mut self, time: i64) {
        self.chosen.wake_at = Some(self.chosen.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Sets how often Ray is asked for its activity, from 5 to 3,600 seconds. With 0, none is needed for now.
    ///
    /// Of several intervals, the shortest that is not 0 counts.
    pub fn activity_every(&mut self, seconds: u32) {
        let asked = [self.chosen.activity_seconds.unwrap_or(0), seconds];
        let shortest = asked.into_iter().filter(|seconds| *seconds > 0).min();
        self.chosen.activity_seconds = Some(shortest.unwrap_or(0));
    }
}

fn add_sentence(text: &mut Option<String>, sentence: String) {
    *text = Some(match text.take() {
        Some(earlier) => format!("{earlier} {sentence}"),
        None => sentence,
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Phase, RetryKind};

    fn view(mut fields: Value) -> View {
        fields["now"] = json!(1000);
        fields["resource"] = json!({"metadata": {"name": "train"}});
        serde_json::from_str(&fields.to_string()).unwrap()
    }

    #[test]
    fn a_supervisor_that_does_nothing_answers_with_no_key() {
        assert_eq!(json!(Actions::new(&view(json!({})))), json!({}));
    }

    #[test]
    fn a_view_may_have_keys_and_words_of_a_later_host() {
        let view = view(json!({
            "later": 1,
            "phase": "Later",
            "attempts": [{"number": 1, "retry": "free", "later": 1}],
            "calls": {"a": {"state": "later"}},
            "earlier": [{"policy": "p", "cluster": "later"}],
        }));
        assert_eq!(view.phase, Phase::Unknown);
        assert_eq!(view.attempts[0].retry, RetryKind::Free);
        assert_eq!(view.calls["a"], CallState::Pending);
        assert_eq!(view.resource.name(), "train");
    }

    #[test]
    fn a_request_returns_what_the_view_has_and_is_made_again() {
        let lookup = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a"});
        let view = view(json!({
            "lookups": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "objects": [{"data": {"k": "v"}}]}],
            "calls": {"done": {"state": "answered", "status": 200, "body": "{\"id\": 7}"}},
            "objects": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "b", "state": "live", "object": {"x": 1}}],
        }));
        let mut actions = Actions::new(&view);
        for _ in 0..2 {
            let found = actions.look_up(Lookup::named("v1", "ConfigMap", "a")).unwrap();
            assert_eq!(found[0].at("/data/k"), "v");
            let state = actions.call(Call::new("done", "hook"));
            assert_eq!(state.answer().unwrap().json().at("/id"), 7);
        }
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}});
        let state = actions.create_once(object.clone(), Lasts::Job);
        assert!(matches!(state, ObjectState::Live(live) if live.at("/x") == 1));
        assert_eq!(
            json!(actions),
            json!({
                "lookups": [lookup],
                "calls": [{"key": "done", "endpoint": "hook", "method": "POST"}],
                "objects": [{"policy": "createOnce", "object": object, "lasts": "job"}],
            })
        );
    }

    #[test]
    fn two_helpers_keep_their_own_state_and_the_sooner_wake_up() {
        let view = view(json!({"state": {"count": 2}}));
        assert_eq!(view.saved::<u32>("count").unwrap(), Some(2));
        assert_eq!(view.saved::<u32>("absent").unwrap(), None);
        assert!(view.saved::<String>("count").is_err());

        let mut actions = Actions::new(&view);
        actions.save("count", 3).unwrap();
        actions.forget("other");
        for time in [5000, 3000, 4000] {
            actions.wake_at(time);
        }
        for seconds in [0, 30, 60, 0] {
            actions.activity_every(seconds);
        }
        let expected = json!({"state": {"count": 3, "other": null}, "wakeAt": 3000, "activitySeconds": 30});
        assert_eq!(json!(actions), expected);
    }

    #[test]
    fn a_retrys_patch_builds_on_that_of_the_answer_so_far() {
        let earlier = json!({"op": "add", "path": "/spec/volumes", "value": ["a"]});
        let view = view(json!({"cluster": {"spec": {}}, "failure": {"retry": {"kind": "free", "patch": [earlier]}}}));
        let mut patch = view.cluster_patch().unwrap();
        patch.push("/spec/volumes", "b");
        let own = json!({"op": "add", "path": "/spec/volumes/-", "value": "b"});
        assert_eq!(Retry::counted().with_patch(patch).patch, [earlier, own]);
    }
}
