//! What a scenario file says.
//!
//! Users keep these files, so add only optional fields.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use rayprism_api::json::parse_strict;
use rayprism_api::supervision::{Demand, Method, RayResources};
use rayprism_api::{StringMap, Violation};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

const MAX_STEPS: usize = 1000;
const MAX_DAYS: i64 = 30;

pub type Fields = Map<String, Value>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Scenario {
    pub description: String,
    /// The name of the RayPolicy or the mode of the guest under test.
    pub name: Option<String>,
    pub config: Option<Fields>,
    /// More of the spec of that RayPolicy.
    pub policy: Fields,
    #[serde(skip)]
    pub policies: Vec<BuiltinPolicy>,
    pub(super) workload: Fields,
    pub(super) objects: Vec<Fields>,
    #[serde(skip)]
    pub(super) steps: Vec<Step>,
}

/// A policy beside the guest under test.
#[derive(Debug, Deserialize)]
pub struct BuiltinPolicy {
    pub name: String,
    pub builtin: String,
    /// The rest of its RayPolicy's spec.
    #[serde(flatten)]
    pub spec: Fields,
}

#[derive(Debug, Deserialize, strum_macros::Display)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[strum(serialize_all = "camelCase")]
pub(super) enum Step {
    ClusterReady {},
    DriverStarts {},
    DriverSucceeds {},
    DriverFails {
        exit_code: Option<i32>,
        #[serde(default)]
        message: String,
    },
    UserSubmits {
        job_id: Option<String>,
    },
    EvictPod(PodEnd),
    KillPod(PodEnd),
    Wait(#[serde(deserialize_with = "duration")] SignedDuration),
    AnswerCall {
        key: Option<String>,
        status: Option<u16>,
        body: Option<Value>,
    },
    DropCall {
        key: Option<String>,
    },
    Apply(Fields),
    Patch(ObjectPatch),
    Delete(ObjectName),
    ChildSucceeds(ChildEnd),
    ChildFails(ChildEnd),
    Activity(ActivityChange),
    Edit(Fields),
    Suspend {},
    Resume {},
    DeleteWorkload {},
    RestartOperator {},
    Expect(Box<Expectation>),
}

/// Which of the cluster's Pods ends, and how.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodEnd {
    pub role: Option<PodRole>,
    pub group: Option<String>,
    pub index: usize,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum PodRole {
    Head,
    Worker,
}

/// Chooses objects. The name may have `*` in it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ObjectName {
    pub api_version: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ObjectPatch {
    #[serde(flatten)]
    pub object: ObjectName,
    pub merge: Fields,
}

/// Which of the guests' Jobs, Pods and RayJobs ends, and how.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ChildEnd {
    pub kind: Option<String>,
    pub name: Option<String>,
    pub exit_code: Option<i32>,
    pub message: String,
    pub outputs: StringMap,
}

/// What Ray says from now on. A part that is left out stays as it was.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ActivityChange {
    pub log_bytes: Option<u64>,
    pub tasks: Option<BTreeMap<String, u64>>,
    pub used_cores: Option<f64>,
    pub unmet: Option<Vec<Demand>>,
    pub nodes: Option<Vec<RayResources>>,
    pub drivers: Option<u32>,
    pub applications: Option<Vec<String>>,
    pub error: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Expectation {
    pub phase: Option<String>,
    pub attempt: Option<u32>,
    pub failed: Option<i32>,
    pub reason: Option<String>,
    pub cause: Option<String>,
    pub message: Option<String>,
    pub outputs: Option<Fields>,
    pub state: Option<Fields>,
    pub workload: Option<Fields>,
    pub cluster: Option<ExpectedCluster>,
    pub objects: Vec<ExpectedObject>,
    pub calls: Option<Vec<ExpectedCall>>,
    pub events: Vec<ExpectedEvent>,
    pub gone: Option<bool>,
    pub fault: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) enum ExpectedCluster {
    Absent,
    Has(Fields),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedObject {
    #[serde(flatten)]
    pub object: ObjectName,
    #[serde(default)]
    pub absent: bool,
    #[serde(default)]
    pub has: Fields,
}

#[derive(Debug, Default, Deserialize, serde::Serialize)]
#[serde(default)]
pub(super) struct ExpectedCall {
    pub key: Option<String>,
    pub endpoint: Option<String>,
    pub method: Option<Method>,
    pub path: Option<String>,
    pub query: Option<Fields>,
    pub body: Option<Value>,
    #[serde(skip_serializing)]
    pub times: Option<usize>,
}

#[derive(Debug, Default, Deserialize, serde::Serialize)]
#[serde(default)]
pub(super) struct ExpectedEvent {
    pub reason: Option<String>,
    pub message: Option<String>,
    pub warning: Option<bool>,
    #[serde(skip_serializing)]
    pub times: Option<usize>,
}

impl Scenario {
    /// Returns whether a document is meant as a scenario, and not as a case.
    pub fn is_meant_by(document: &Value) -> bool {
        document.get("steps").is_some()
    }

    /// Reads a scenario, and allows no key that the format lacks.
    pub fn parse(document: Value) -> Result<Self, Violation> {
        let Value::Object(mut fields) = document else {
            return Err(Violation::new("", "a scenario must be a map with the key steps"));
        };
        let Some(Value::Array(steps)) = fields.remove("steps") else {
            return Err(Violation::new("steps", "must be a list of steps"));
        };
        if steps.len() > MAX_STEPS {
            return Err(Violation::new("steps", format!("there may be {MAX_STEPS} at most")));
        }
        let policies = fields.remove("policies").unwrap_or_else(|| json!([]));
        let mut scenario: Self = parse_strict(fields.into(), "")?;
        scenario.policies = parse_strict(policies, "policies")?;
        for (index, step) in steps.into_iter().enumerate() {
            scenario.steps.push(Step::parse(step, index + 1)?);
        }
        scenario.check_steps()?;
        Ok(scenario)
    }

    fn check_steps(&self) -> Result<(), Violation> {
        if !self.steps.iter().any(|step| matches!(step, Step::Expect(_))) {
            return Err(Violation::new("steps", "there is no expect step, so nothing is tested"));
        }
        let mut total = SignedDuration::ZERO;
        for step in &self.steps {
            if let Step::Wait(duration) = step {
                total = total.saturating_add(*duration);
            }
        }
        if total > SignedDuration::from_hours(24 * MAX_DAYS) {
            return Err(Violation::new("steps", format!("they may wait {MAX_DAYS} days in all")));
        }
        Ok(())
    }
}

impl Step {
    /// Reads the step of that number. One without arguments may be a bare word.
    fn parse(written: Value, number: usize) -> Result<Self, Violation> {
        let place = format!("step {number}");
        let entries = match written {
            Value::String(word) => vec![(word, Value::Null)],
            Value::Object(fields) => fields.into_iter().collect(),
            _ => Vec::new(),
        };
        let Ok([(name, arguments)]) = <[_; 1]>::try_from(entries) else {
            return Err(Violation::new(place, "must be one word, or a map with one key"));
        };
        let arguments = if arguments.is_null() { json!({}) } else { arguments };
        if name == "expect" {
            check_compares(&arguments).map_err(|message| Violation::new(&place, message))?;
        }
        parse_strict(json!({name: arguments}), "").map_err(|violation| Violation::new(place, violation))
    }
}

/// Fails if an expectation, or one of its keys, could never fail.
fn check_compares(expectation: &Value) -> Result<(), String> {
    if *expectation == json!({}) {
        return Err("expect names nothing to compare".to_owned());
    }
    for (key, value) in expectation.as_object().into_iter().flatten() {
        // An empty list of calls says that there was none.
        let is_empty = *value == json!({}) || (*value == json!([]) && key != "calls");
        if value.is_null() || is_empty {
            return Err(format!("expect.{key} names nothing to compare"));
        }
    }
    Ok(())
}

impl TryFrom<Value> for ExpectedCluster {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        match written {
            Value::Object(part) => Ok(Self::Has(part)),
            word if word == "absent" => Ok(Self::Absent),
            word if word == "present" => Ok(Self::Has(Fields::new())),
            _ => Err("must be absent, present, or part of a RayCluster"),
        }
    }
}

/// Reads a number of seconds, or a text such as `1h30m`.
fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SignedDuration, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        seconds => format!("{seconds}s"),
    };
    let duration = text
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    match duration {
        Ok(duration) if !duration.is_negative() => Ok(duration),
        _ => Err(serde::de::Error::custom(
            "must be a duration, such as 90s, 10m or 1h30m",
        )),
    }
}
