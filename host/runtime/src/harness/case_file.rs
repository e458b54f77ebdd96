//! Finding, reading and rewriting case files, of modes and of policies alike.
//!
//! To *bless* a case is to rewrite it so that it expects what the guest gave.

use std::fs;
use std::path::{Path, PathBuf};

use rayprism_api::json::{parse_strict, to_value};
use rayprism_api::yaml;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use similar::TextDiff;

use super::scenario;

/// A case could not be run at all. A case that runs and fails is in the [`Report`](super::Report) instead.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct CaseError {
    path: PathBuf,
    cause: String,
}

impl CaseError {
    pub(super) fn new(path: &Path, cause: impl ToString) -> Self {
        Self {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }

    /// Returns a function for `map_err`, which says that an error concerns `path`.
    pub(super) fn at<E: ToString>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::new(path, cause)
    }
}

/// Lists the case files in a folder, and then the scenarios in the folder beside it. With no scenario, a folder of
/// cases that is missing or empty is an error.
pub(super) fn list_with_scenarios(cases: &Path) -> Result<Vec<PathBuf>, CaseError> {
    let beside = cases.with_file_name(scenario::FOLDER);
    let has_folder_beside = beside.is_dir() && beside != cases;
    let scenarios = if has_folder_beside { list(&beside)? } else { Vec::new() };
    // A folder of another name was asked for, and may be misspelled.
    if !scenarios.is_empty() && !cases.exists() && cases.ends_with("cases") {
        return Ok(scenarios);
    }
    let paths = [list(cases)?, scenarios].concat();
    if paths.is_empty() {
        return Err(CaseError::new(cases, "holds no case files (*.yaml)"));
    }
    Ok(paths)
}

/// Lists the YAML files in a folder, by name.
fn list(folder: &Path) -> Result<Vec<PathBuf>, CaseError> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(CaseError::at(folder))? {
        let path = entry.map_err(CaseError::at(folder))?.path();
        let extension = path.extension().unwrap_or_default();
        if extension == "yaml" || extension == "yml" {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// Reads a case, and allows no field that `T` lacks.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<T, CaseError> {
    let text = fs::read_to_string(path).map_err(CaseError::at(path))?;
    let documents = yaml::documents(&text).map_err(CaseError::at(path))?;
    let Ok([document]) = <[Value; 1]>::try_from(documents) else {
        return Err(CaseError::new(path, "must hold one YAML document"));
    };
    parse_strict(document, "").map_err(CaseError::at(path))
}

/// Rewrites a case to expect `outcome`.
///
/// The text of `expect` is removed, and the new one goes at the end, so that the author's other comments and layout
/// survive. If the file is laid out so that this would change its meaning, it is written anew, without comments.
pub(super) fn bless(path: &Path, outcome: &impl Serialize) -> Result<(), CaseError> {
    let text = fs::read_to_string(path).map_err(CaseError::at(path))?;
    let expectation = yaml::to_string(&json!({"expect": outcome})).map_err(CaseError::at(path))?;
    let edited = without_expectation(&text) + &expectation;

    let mut wanted: Value = read(path)?;
    wanted["expect"] = to_value(outcome);
    let edit_is_right = yaml::documents(&edited).is_ok_and(|documents| documents == [wanted.clone()]);
    let blessed = if edit_is_right {
        edited
    } else {
        yaml::to_string(&wanted).map_err(CaseError::at(path))?
    };
    fs::write(path, blessed).map_err(CaseError::at(path))
}

/// Drops the line `expect:` and the indented lines below it.
fn without_expectation(text: &str) -> String {
    let mut kept = String::new();
    let mut is_in_expectation = false;
    for line in text.lines() {
        let starts_section = line.starts_with(|first: char| !first.is_whitespace());
        if starts_section {
            is_in_expectation = line.starts_with("expect:");
        }
        if !is_in_expectation {
            kept.push_str(line);
            kept.push('\n');
        }
    }
    kept
}

/// Returns a unified diff of `expected` and `actual` as YAML, or `None` if they are equal. With nothing expected, all
/// of `actual` shows as added. `names` are the two sides' names in the header.
pub fn diff<T: PartialEq + Serialize>(expected: Option<&T>, actual: &T, names: [&str; 2]) -> Option<String> {
    if expected == Some(actual) {
        return None;
    }
    let to_yaml = |outcome: &T| yaml::to_string(outcome).unwrap_or_else(|error| error.to_string());
    let expected = expected.map(to_yaml).unwrap_or_default();
    let actual = to_yaml(actual);
    let diff = TextDiff::from_lines(&expected, &actual);
    Some(diff.unified_diff().header(names[0], names[1]).to_string())
}
