//! Reads the fixtures, for the test programs that include this file.
//!
//! The formulas are copies on purpose: stored data depends on them, so they must not follow a change in the host.
#![allow(dead_code, reason = "each test program uses a part")]

use std::fs;
use std::path::{Path, PathBuf};

use rayprism_runtime::Digest;
use serde_json::{Value, json};

pub const ATTEMPT: &str = "rayprism.dev/attempt";

pub struct Release(pub PathBuf);

pub fn all() -> Vec<Release> {
    folders_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released")).into_iter().map(Release).collect()
}

/// At least one, so that a loop over them tests something.
pub fn folders_in(parent: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().path());
    let is_cache = |path: &Path| path.file_name().unwrap().to_string_lossy().starts_with(['.', '_']);
    let mut folders: Vec<_> = paths.filter(|path| path.is_dir() && !is_cache(path)).collect();
    assert!(!folders.is_empty(), "{} has no folders", parent.display());
    folders.sort();
    folders
}

impl Release {
    pub fn read(&self, path: &str) -> String {
        let text = fs::read_to_string(self.0.join(path)).unwrap();
        assert!(!text.trim().is_empty(), "{path} is empty");
        text
    }

    /// One of the lists in `cluster/`.
    pub fn objects(&self, plural: &str) -> Vec<Value> {
        serde_json::from_str(&self.read(&format!("cluster/{plural}.json"))).unwrap()
    }

    pub fn saved_revisions(&self) -> Vec<Value> {
        self.objects("configmaps").iter().filter_map(|map| embedded(&map["data"]["revision.json"])).collect()
    }

    pub fn saved_revision(&self, name: &Value) -> Value {
        self.saved_revisions().into_iter().find(|saved| saved["revision"] == *name).unwrap()
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn embedded(json: &Value) -> Option<Value> {
    Some(serde_json::from_str(json.as_str()?).unwrap())
}

pub fn attempt_record(job: &Value) -> Option<Value> {
    embedded(&job["metadata"]["annotations"][ATTEMPT])
}

fn hash(text: &str, digits: usize) -> String {
    Digest::of(text.as_bytes()).hex()[..digits].to_owned()
}

/// The seal that this record should have, under the SubmissionMode that its present seal names.
pub fn seal(record: &Value, saved: &Value) -> String {
    let (owner, _) = text(&record["seal"]).split_once(':').unwrap();
    let signed = [text(&saved["key"]), owner, text(&record["uid"]), text(&record["mode"]), text(&saved["revision"])];
    format!("{owner}:{}", hash(&signed.join("\n"), 24))
}

pub fn revision_name(saved: &Value) -> String {
    hash(&format!("{}\n{}", text(&saved["digest"]), saved["config"]), 16)
}

/// What marks the saved revisions of an operator that watches one namespace.
pub fn keeper(namespace: &str) -> String {
    hash(&json!([namespace]).to_string(), 8)
}
