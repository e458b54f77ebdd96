//! Reads the files that a user names on the command line.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rayprism_api::manifest::{self, Manifest};
use rayprism_api::{Object, yaml};
use rayprism_runtime::Role;
use serde_json::Value;

/// Without a cluster to ask, any other kind is taken to have namespaces.
const CLUSTER_SCOPED_KINDS: [&str; 8] = [
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "RayPolicy",
    "SubmissionMode",
];

pub fn read_component(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads the component in a file. If there is no such file, `path` may be the name of a built-in guest.
pub fn read_component_or_builtin(role: Role, path: &Path) -> Result<Vec<u8>> {
    let builtin = path.to_str().and_then(|name| role.builtin(name));
    match builtin {
        Some(component) if !path.is_file() => Ok(component.to_vec()),
        _ => read_component(path),
    }
}

/// What a file holds.
pub struct Documents {
    pub manifests: Vec<Manifest>,
    /// The documents of every kind, for guests to look up.
    pub objects: Vec<Arc<Object>>,
}

/// Reads the documents in a file, or in the standard input if `path` is `-`.
pub fn read_documents(path: &Path) -> Result<Documents> {
    let read = || -> Result<Documents> {
        let text = decode(read_file_or_stdin(path)?)?;
        let manifests = manifest::read(&text)?;
        let mut objects = Vec::new();
        for document in yaml::documents(&text)? {
            collect_objects(&document, &mut objects);
        }
        Ok(Documents { manifests, objects })
    };
    read().with_context(|| path.display().to_string())
}

/// Adds a document to `objects`, or each of its items if it is a list. One that the API server would not take for its
/// metadata is left out, since no lookup could find it in a cluster either.
fn collect_objects(document: &Value, objects: &mut Vec<Arc<Object>>) {
    let kind = document["kind"].as_str().unwrap_or_default();
    if kind.ends_with("List")
        && let Some(items) = document["items"].as_array()
    {
        for item in items {
            collect_objects(item, objects);
        }
        return;
    }
    // As a merge patch the document loses its nulls, which the API server drops too.
    let mut stored = Value::Null;
    json_patch::merge(&mut stored, document);
    let Ok(mut object) = serde_json::from_str::<Object>(&stored.to_string()) else {
        return;
    };
    if object.metadata.namespace.is_empty() && !CLUSTER_SCOPED_KINDS.contains(&kind) {
        object.metadata.namespace = "default".to_owned();
    }
    objects.push(Arc::new(object));
}

fn read_file_or_stdin(path: &Path) -> std::io::Result<Vec<u8>> {
    if path != "-" {
        return std::fs::read(path);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Decodes UTF-8, or the UTF-16 with a byte order mark that PowerShell's `>` writes. kubectl reads both.
fn decode(bytes: Vec<u8>) -> Result<String> {
    let to_code_unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).context("it is not UTF-8 text"),
    };
    let (pairs, _odd_byte) = bytes.as_chunks();
    let code_units: Vec<u16> = pairs.iter().copied().map(to_code_unit).collect();
    String::from_utf16(&code_units).context("it is not UTF-16 text")
}
