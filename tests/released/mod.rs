//! Reads the fixtures, for the test programs that include this file.
//!
//! The formulas are copies on purpose: stored data depends on them, so they must not follow a change in the host.
#![allow(dead_code, reason = "each test program uses a part")]

use std::fs;
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use rayprism_runtime::Digest;
use serde_json::{Value, json};
use sha2::Sha256;

pub const ATTEMPT: &str = "rayprism.dev/attempt";

pub struct Release(pub PathBuf);

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released")
}

pub fn all() -> Vec<Release> {
    folders_in(&root())
        .into_iter()
        .filter(|folder| !folder.ends_with("capture"))
        .map(Release)
        .collect()
}

pub fn named(commit: &str) -> Release {
    Release(root().join(commit))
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

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] })
        .collect()
}

impl Release {
    pub fn read(&self, path: &str) -> String {
        let text = fs::read_to_string(self.0.join(path)).unwrap();
        assert!(!text.trim().is_empty(), "{path} is empty");
        text
    }

    /// Returns the jobs in each phase, with their children.
    pub fn jobs(&self) -> Scene {
        Scene(self.0.join("cluster"))
    }

    /// Returns the policy, the pool, the service, the cron job and the saved logs, if the release had such things.
    pub fn workloads(&self) -> Option<Scene> {
        let folder = self.0.join("workloads");
        folder.exists().then_some(Scene(folder))
    }

    pub fn scenes(&self) -> Vec<Scene> {
        [Some(self.jobs()), self.workloads()].into_iter().flatten().collect()
    }
}

/// The objects of one namespace, in a list for each kind.
pub struct Scene(PathBuf);

impl Scene {
    pub fn objects(&self, plural: &str) -> Vec<Value> {
        serde_json::from_str(&fs::read_to_string(self.0.join(format!("{plural}.json"))).unwrap()).unwrap()
    }

    pub fn saved_revisions(&self) -> Vec<Value> {
        self.objects("configmaps")
            .iter()
            .filter_map(|map| embedded(&map["data"]["revision.json"]))
            .collect()
    }

    pub fn saved_revision(&self, name: &Value) -> Value {
        self.saved_revisions()
            .into_iter()
            .find(|saved| saved["revision"] == *name)
            .unwrap()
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

/// The seal that this record should have, under the SubmissionMode and in the format of its present seal.
pub fn seal(record: &Value, saved: &Value) -> String {
    let (owner, present) = text(&record["seal"]).split_once(':').unwrap();
    let key = text(&saved["key"]);
    let signed = [
        owner,
        text(&record["uid"]),
        text(&record["mode"]),
        text(&saved["revision"]),
    ];
    let is_version_1 = present.len() == 24;
    if is_version_1 {
        return format!("{owner}:{}", hash(&format!("{key}\n{}", signed.join("\n")), 24));
    }
    let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap();
    mac.update(signed.join("\n").as_bytes());
    format!("{owner}:{}", HEXLOWER.encode(&mac.finalize().into_bytes()[..16]))
}

pub fn revision_name(saved: &Value) -> String {
    let named = match saved.get("policy") {
        Some(policy) => json!([policy, saved["config"]]),
        None => saved["config"].clone(),
    };
    hash(&format!("{}\n{named}", text(&saved["digest"])), 16)
}

/// What marks the saved revisions of an operator that watches one namespace.
pub fn keeper(namespace: &str) -> String {
    hash(&json!([namespace]).to_string(), 8)
}
