//! Case files: a snapshot, and what a guest should make of it.

use std::fs;
use std::path::{Path, PathBuf};

use rayprism_api::guest::Snapshot;
use rayprism_api::json::{parse_strict, to_value};
use rayprism_api::{Violation, yaml};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Callee;
use crate::{Digest, Revision, Usage};

/// Longer strings in a plan, such as a program's source, are expected by their digest.
const LONGEST_SPELLED_OUT: usize = 2000;
const EXPECT_KEY: &str = "expect:";

#[derive(Debug, Deserialize)]
pub struct Case {
    pub snapshot: Snapshot,
    /// Absent until the case is first blessed.
    #[serde(default)]
    pub expect: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// `validate` refuses the job, so `reconcile` is not called.
    Violations(Vec<Violation>),
    Plan(Value),
    Error(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct CaseError {
    path: PathBuf,
    cause: String,
}

pub(super) fn at<E: ToString>(path: &Path) -> impl Fn(E) -> CaseError {
    move |cause| CaseError {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

pub(super) fn files(folder: &Path) -> Result<Vec<PathBuf>, CaseError> {
    let entries = fs::read_dir(folder).map_err(at(folder))?;
    let mut paths = entries
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()
        .map_err(at(folder))?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml")
    });
    paths.sort();
    if paths.is_empty() {
        Err(at(folder)("holds no case files (*.yaml)"))
    } else {
        Ok(paths)
    }
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, CaseError> {
    let documents = yaml::documents(&fs::read_to_string(path).map_err(at(path))?).map_err(at(path))?;
    let [document] = <[Value; 1]>::try_from(documents).map_err(|_| at(path)("must hold one YAML document"))?;
    parse_strict(document, "").map_err(at(path))
}

/// Replaces only the file's `expect`, so the author's comments and layout survive.
pub(super) fn bless(path: &Path, outcome: &impl Serialize) -> Result<(), CaseError> {
    let (text, mut in_expect) = (fs::read_to_string(path).map_err(at(path))?, false);
    let kept = text.lines().filter(|line| {
        let starts_section = line.starts_with(|c: char| !c.is_whitespace());
        in_expect = if starts_section {
            line.starts_with(EXPECT_KEY)
        } else {
            in_expect
        };
        !in_expect
    });
    let expectation = yaml::to_string(&json!({"expect": outcome})).map_err(at(path))?;
    let edited = kept.map(|line| format!("{line}\n")).collect::<String>() + &expectation;
    let mut whole: Value = read(path)?;
    whole["expect"] = to_value(outcome);
    let reads_back = yaml::documents(&edited).is_ok_and(|read| read == [whole.clone()]);
    fs::write(
        path,
        if reads_back {
            edited
        } else {
            yaml::to_string(&whole).map_err(at(path))?
        },
    )
    .map_err(at(path))
}

impl Case {
    pub fn read(path: &Path) -> Result<Self, CaseError> {
        read(path)
    }

    pub fn to_yaml(&self) -> Result<String, yaml::YamlError> {
        let expectation = self
            .expect
            .as_ref()
            .map(|expect| yaml::to_string(&json!({"expect": expect})))
            .transpose()?;
        Ok(yaml::to_string(&json!({"snapshot": self.snapshot}))? + &expectation.unwrap_or_default())
    }
}

impl Outcome {
    /// What the host would get from `guest`.
    pub fn of(guest: &Revision, snapshot: &Snapshot) -> (Self, Usage) {
        Self::of_callee(guest, snapshot)
    }

    pub(super) fn of_callee(guest: &dyn Callee, snapshot: &Snapshot) -> (Self, Usage) {
        let validation = guest.call_validate(&snapshot.job, &snapshot.config);
        match validation.result {
            Err(fault) => (Self::Error(fault.to_string()), validation.usage),
            Ok(violations) if !violations.is_empty() => (Self::Violations(violations), validation.usage),
            Ok(_) => {
                let call = guest.call_reconcile(snapshot);
                let plan = call.result.map(|plan| Self::Plan(abridge(to_value(&plan))));
                (plan.unwrap_or_else(|fault| Self::Error(fault.to_string())), call.usage)
            }
        }
    }
}

fn abridge(value: Value) -> Value {
    match value {
        Value::String(text) if text.len() > LONGEST_SPELLED_OUT => format!(
            "<{} bytes, sha256:{}>",
            text.len(),
            &Digest::of(text.as_bytes()).hex()[..16]
        )
        .into(),
        Value::Array(items) => items.into_iter().map(abridge).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, abridge(field))).collect(),
        other => other,
    }
}

/// A unified diff of the two as YAML, or `None` if they are the same.
pub fn diff<T: PartialEq + Serialize>(expected: Option<&T>, actual: &T) -> Option<String> {
    if expected == Some(actual) {
        return None;
    }
    let show = |outcome: &T| yaml::to_string(outcome).unwrap_or_else(|error| error.to_string());
    let (expected, actual) = (expected.map(show).unwrap_or_default(), show(actual));
    Some(
        similar::TextDiff::from_lines(&expected, &actual)
            .unified_diff()
            .header("expected", "actual")
            .to_string(),
    )
}
