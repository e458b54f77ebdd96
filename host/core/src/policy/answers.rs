//! Reusing a guest's answers, for guests that call `reads.declare`.
//!
//! Such a guest gives the same answer whenever what it reads is the same. Most read neither a job's name nor its
//! entrypoint, so the jobs of one pipeline need few calls, and so does a job's second review.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;

use json_patch::jsonptr::Pointer;
use parking_lot::Mutex;
use rayprism_api::guest::Fault;
use rayprism_api::policy::{Answer, PolicyGuest};
use rayprism_api::{Json, Violation};
use serde_json::Value;

use super::stage::{PATCHED_PARTS, Stage};
use crate::names::fingerprinter;

// Together these two hold each cache to 1 MiB.
const MAX_ANSWERS: usize = 128;
const MAX_ANSWER_BYTES: usize = 8 << 10;
/// With more pointers than this, looking an answer up costs about as much as a call.
const MAX_READS: usize = 64;

/// The answers of one policy's guest.
#[derive(Default)]
pub(super) struct Answers {
    patches: Cache<Json>,
    /// Once a job's cluster exists, a guest reads much less to make its patch, so these are kept apart.
    later_patches: Cache<Json>,
    violations: Cache<Vec<Violation>>,
}

/// The answers of one function of a guest.
#[derive(Default)]
struct Cache<T> {
    /// The JSON Pointers that any call has read.
    reads: Mutex<Arc<BTreeSet<String>>>,
    /// The answers, by [`key`].
    answers: Mutex<BTreeMap<u64, T>>,
}

impl Answers {
    /// Returns the guest's patch for the workload at this stage of its review. A known answer is reused.
    pub fn mutate(&self, guest: &dyn PolicyGuest, stage: &Stage) -> Result<Json, Fault> {
        let cache = if stage.workload.is_cluster_fixed() {
            &self.later_patches
        } else {
            &self.patches
        };
        if let Some(known) = cache.get(guest, stage) {
            return Ok(known);
        }
        let answer = guest.mutate(stage.subject())?;
        cache.keep_if_reusable(guest, stage, &answer, answer.value.text().len());
        Ok(answer.value)
    }

    /// Returns the guest's violations for the workload at this stage of its review. A known answer is reused.
    pub fn validate(&self, guest: &dyn PolicyGuest, stage: &Stage) -> Result<Vec<Violation>, Fault> {
        if let Some(known) = self.violations.get(guest, stage) {
            return Ok(known);
        }
        let answer = guest.validate(stage.subject())?;
        let bytes = answer
            .value
            .iter()
            .map(|violation| violation.field.len() + violation.message.len())
            .sum();
        self.violations.keep_if_reusable(guest, stage, &answer, bytes);
        Ok(answer.value)
    }
}

impl<T: Clone> Cache<T> {
    fn get(&self, guest: &dyn PolicyGuest, stage: &Stage) -> Option<T> {
        let reads = self.reads.lock().clone();
        let key = key(guest, stage, &reads);
        self.answers.lock().get(&key).cloned()
    }

    /// Keeps the answer, if the guest has declared what it read and the answer is within the bounds. `bytes` is the
    /// answer's size. A full cache is emptied first.
    fn keep_if_reusable(&self, guest: &dyn PolicyGuest, stage: &Stage, answer: &Answer<T>, bytes: usize) {
        let Some(read_now) = &answer.reads else { return };
        if bytes > MAX_ANSWER_BYTES {
            return;
        }
        let mut reads = self.reads.lock().clone();
        if !read_now.is_subset(&reads) {
            reads = Arc::new(reads.union(read_now).cloned().collect());
            if reads.len() > MAX_READS {
                return;
            }
            // The pointers are part of each key, so the answers that were kept so far are no longer found.
            *self.reads.lock() = reads.clone();
        }
        let key = key(guest, stage, &reads);
        let mut answers = self.answers.lock();
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(key, answer.value.clone());
    }
}

/// Hashes the revision, which parts the subject has, the pointers, and the value at each pointer.
fn key(guest: &dyn PolicyGuest, stage: &Stage, reads: &BTreeSet<String>) -> u64 {
    let mut hasher = fingerprinter();
    guest.revision().hash(&mut hasher);
    stage.workload.cluster.is_some().hash(&mut hasher);
    stage.workload.request.is_some().hash(&mut hasher);
    reads.hash(&mut hasher);
    for pointer in reads {
        hash_at(stage, pointer, &mut hasher);
    }
    hasher.finish()
}

/// Hashes what a guest would read at `pointer`. A pointer that is empty or invalid stands for the whole subject, and
/// one into a part that no patch applies to for all of that part.
fn hash_at(stage: &Stage, pointer: &str, hasher: &mut impl Hasher) {
    let Some((part, below)) = Pointer::parse(pointer).ok().and_then(Pointer::split_front) else {
        stage.subject().hash(hasher);
        return;
    };
    let part = part.encoded();
    if !PATCHED_PARTS.contains(&part) {
        stage.description(part).hash(hasher);
        return;
    }
    match stage.tree(part) {
        // A guest can still read some of a part that nests too deeply for us to parse.
        Some(Value::Null) => stage.subject().part(part).hash(hasher),
        Some(tree) => hash_below(tree, below, hasher),
        None => {}
    }
}

/// Hashes the value at `pointer`, and also how far the pointer leads, since a patch must add all that is missing.
fn hash_below(value: &Value, pointer: &Pointer, hasher: &mut impl Hasher) {
    discriminant(value).hash(hasher);
    match (value, pointer.split_front()) {
        // A step into an array stands for each of its items.
        (Value::Array(items), Some((_, below))) => {
            items.len().hash(hasher);
            for item in items {
                hash_below(item, below, hasher);
            }
        }
        (Value::Object(fields), Some((step, below))) if step.encoded() != "*" => {
            hash_below(fields.get(&*step.decoded()).unwrap_or(&Value::Null), below, hasher);
        }
        (Value::Null | Value::Bool(_) | Value::String(_), _) => value.hash(hasher),
        // A `Value`'s own hash takes a float for the integer that has the same bits.
        _ => value.to_string().hash(hasher),
    }
}
