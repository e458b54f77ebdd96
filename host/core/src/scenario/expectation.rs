//! Checking an `expect` step.

use std::collections::BTreeSet;

use rayprism_api::guest::Event;
use rayprism_api::json::to_value;
use rayprism_api::supervision::Call;
use serde::Serialize;
use serde_json::{Value, json};

use super::format::{Expectation, ExpectedCall, ExpectedCluster, ExpectedEvent, ExpectedObject};
use super::matching::{differences, fits, shown};
use super::player::Player;
use super::workload::Workload;

/// How many of the calls or the events that there were a failure lists.
const MAX_LISTED: usize = 8;

impl Player<'_> {
    /// The error has a line for each difference. It may be empty if there is an unexpected fault, which the failure
    /// shows in any case.
    pub fn check(&mut self, expected: &Expectation) -> Result<(), String> {
        let mut problems = Vec::from_iter(expected.fault.as_ref().and_then(|text| self.expect_fault(text)));
        let workload = self.find_workload();
        if let Some(gone) = expected.gone {
            problems.extend(differences("gone", &json!(gone), &json!(workload.is_none())));
        }
        problems.extend(self.check_workload(expected, workload.as_ref()));
        if let Some(cluster) = &expected.cluster {
            problems.extend(self.check_cluster(cluster, workload.as_ref()));
        }
        problems.extend(expected.objects.iter().flat_map(|object| self.check_object(object)));
        if let Some(calls) = &expected.calls {
            problems.extend(self.check_calls(calls));
        }
        problems.extend(expected.events.iter().filter_map(|event| self.check_event(event)));

        if problems.is_empty() && self.history.unexpected_faults.is_empty() {
            return Ok(());
        }
        Err(problems.join("\n"))
    }

    /// Takes the faults that contain the text for expected. Returns a problem if there is none.
    fn expect_fault(&mut self, text: &str) -> Option<String> {
        let history = &mut self.history;
        let faults = std::mem::take(&mut history.unexpected_faults).into_iter();
        let (expected, others): (BTreeSet<_>, _) = faults.partition(|fault| fault.contains(text));
        history.unexpected_faults = others;
        history.expected_faults.extend(expected);
        let is_met = history.expected_faults.iter().any(|fault| fault.contains(text));
        (!is_met).then(|| format!("fault: expected one that contains {text:?}, got none"))
    }

    fn check_workload(&self, expected: &Expectation, workload: Option<&Workload>) -> Vec<String> {
        let guest = self.guests.under_test.record_key();
        let state = |workload: &Workload| json!(workload.record().guests.get(&guest).map(|entry| &entry.state));
        let status = |workload: &Workload, field| workload.0.manifest["status"][field].clone();
        let parts: [(&str, Value, &Reader); 8] = [
            ("phase", json!(expected.phase), &|it| json!(it.phase())),
            ("attempt", json!(expected.attempt), &|it| json!(it.attempt())),
            ("failed", json!(expected.failed), &|it| {
                json!(status(it, "failed").as_i64().unwrap_or(0))
            }),
            ("reason", json!(expected.reason), &|it| json!(it.status_text("reason"))),
            ("cause", json!(expected.cause), &|it| json!(it.cause())),
            ("outputs", json!(expected.outputs), &|it| status(it, "outputs")),
            ("state", json!(expected.state), &state),
            ("workload", json!(expected.workload), &|it| it.0.manifest.clone()),
        ];

        let mut problems = Vec::new();
        for (key, part, read) in parts.iter().filter(|(_, part, _)| !part.is_null()) {
            match workload {
                Some(workload) => problems.extend(differences(key, part, &read(workload))),
                None => problems.push(format!("{key}: expected {}, but the workload is gone", shown(part))),
            }
        }
        if let Some(text) = &expected.message {
            let message = workload.map(Workload::message);
            if !message.as_ref().is_some_and(|message| message.contains(text)) {
                let actual = shown(&json!(message));
                problems.push(format!("message: expected it to contain {text:?}, got {actual}"));
            }
        }
        problems
    }

    fn check_cluster(&self, expected: &ExpectedCluster, workload: Option<&Workload>) -> Vec<String> {
        let cluster = workload.and_then(|workload| workload.clusters(&self.server).into_iter().next());
        match (expected, cluster) {
            (ExpectedCluster::Absent, None) => Vec::new(),
            (ExpectedCluster::Absent, Some(cluster)) => vec![format!("cluster: expected none, got {}", cluster.target)],
            (ExpectedCluster::Has(_), None) => vec!["cluster: expected one, got none".to_owned()],
            (ExpectedCluster::Has(part), Some(cluster)) => differences("cluster", &json!(part), &cluster.manifest),
        }
    }

    /// Of the objects that fit the name, one must have the expected part.
    fn check_object(&self, expected: &ExpectedObject) -> Vec<String> {
        let found = self.find_objects(&expected.object);
        if expected.absent {
            let problems = found
                .iter()
                .map(|it| format!("objects: expected {} to be absent", it.target));
            return problems.collect();
        }
        let part = json!(expected.has);
        let compared = found
            .iter()
            .map(|it| differences(&format!("objects: {}", it.target), &part, &it.manifest));
        let closest = compared.min_by_key(Vec::len);
        closest.unwrap_or_else(|| vec![format!("objects: {}", self.no_such_object(&expected.object))])
    }

    fn check_calls(&self, expected: &[ExpectedCall]) -> Vec<String> {
        let sent = &self.history.calls;
        let never = ExpectedCall {
            times: Some(0),
            ..ExpectedCall::default()
        };
        let expected = if expected.is_empty() { &[never] } else { expected };
        let check = |expected: &ExpectedCall| {
            let count = sent.iter().filter(|call| expected.fits(call)).count();
            let latest = sent.iter().rev().map(|call| shown(&to_value(call)));
            miscount("calls", expected, expected.times, count, latest)
        };
        expected.iter().filter_map(check).collect()
    }

    fn check_event(&self, expected: &ExpectedEvent) -> Option<String> {
        let events = &self.history.events;
        let fitting = events.iter().filter(|(event, _)| expected.fits(event));
        let count = fitting.map(|(_, times)| times).sum();
        // The events that have the reason come first, and then the warnings.
        let mut listed: Vec<_> = events.keys().collect();
        listed.sort_by_key(|event| (expected.reason.as_ref() != Some(&event.reason), !event.warning));
        let listed = listed.into_iter().map(|event| shown(&to_value(event)));
        miscount("events", expected, expected.times, count, listed)
    }
}

/// Reads one part of a workload.
type Reader<'a> = dyn Fn(&Workload) -> Value + 'a;

/// Returns a problem that lists what there `was`, unless `count` is as expected. With no `times`, any but 0 is.
fn miscount(
    key: &str,
    expected: &impl Serialize,
    times: Option<usize>,
    count: usize,
    was: impl Iterator<Item = String>,
) -> Option<String> {
    let wanted = match times {
        Some(times) if times != count => times.to_string(),
        None if count == 0 => "at least 1".to_owned(),
        _ => return None,
    };
    // A merge drops the keys that the expectation leaves out.
    let mut named = json!({});
    json_patch::merge(&mut named, &to_value(expected));
    let mut problem = format!("{key}: expected {wanted} like {}, got {count}", shown(&named));
    for line in was.take(MAX_LISTED) {
        problem += &format!("\n  there was {line}");
    }
    Some(problem)
}

impl ExpectedCall {
    fn fits(&self, call: &Call) -> bool {
        let has_part = |part: Value, actual: Value| part.is_null() || differences("", &part, &actual).is_empty();
        self.key.as_ref().is_none_or(|key| fits(key, &call.key))
            && self.endpoint.as_ref().is_none_or(|endpoint| *endpoint == call.endpoint)
            && self.method.is_none_or(|method| method == call.method)
            && self.path.as_ref().is_none_or(|path| *path == call.path)
            && has_part(json!(self.query), json!(call.query))
            && has_part(json!(self.body), to_value(&call.body))
    }
}

impl ExpectedEvent {
    fn fits(&self, event: &Event) -> bool {
        self.reason.as_ref().is_none_or(|reason| *reason == event.reason)
            && self.message.as_ref().is_none_or(|text| event.message.contains(text))
            && self.warning.is_none_or(|warning| warning == event.warning)
    }
}
