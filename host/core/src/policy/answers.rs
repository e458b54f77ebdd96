//! A guest gives the same answer whenever what it reads is the same. Most read neither a job's name nor its
//! entrypoint, so the jobs of one pipeline need few calls, and so does a job's second review.

use std::collections::BTreeSet;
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
use crate::recent::Recent;

// Together they hold each list of answers to 1 MiB.
const MAX_ANSWERS: usize = 128;
const MAX_ANSWER_BYTES: usize = 8 << 10;
/// Past this, to look an answer up costs about as much as a call.
const MAX_READS: usize = 64;

/// One policy's.
#[derive(Default)]
pub(super) struct Answers {
    patches: Known<Json>,
    /// Once a job's cluster exists, a guest reads much less to make its patch.
    later_patches: Known<Json>,
    violations: Known<Vec<Violation>>,
}

#[derive(Default)]
struct Known<T> {
    /// All that any call has read.
    reads: Mutex<Arc<BTreeSet<String>>>,
    /// By a fingerprint of the revision, of those pointers, and of what stood at each.
    answers: Recent<T, MAX_ANSWERS>,
}

impl Answers {
    pub fn mutate(&self, guest: &dyn PolicyGuest, stage: &Stage) -> Result<Json, Fault> {
        let bytes = |patch: &Json| patch.text().len();
        let known = if stage.workload.is_cluster_fixed() {
            &self.later_patches
        } else {
            &self.patches
        };
        recall_or_ask(known, guest, stage, || guest.mutate(stage.subject()), bytes)
    }

    pub fn validate(&self, guest: &dyn PolicyGuest, stage: &Stage) -> Result<Vec<Violation>, Fault> {
        let bytes = |all: &Vec<Violation>| all.iter().map(|it| it.field.len() + it.message.len()).sum();
        recall_or_ask(
            &self.violations,
            guest,
            stage,
            || guest.validate(stage.subject()),
            bytes,
        )
    }
}

fn recall_or_ask<T: Clone>(
    known: &Known<T>,
    guest: &dyn PolicyGuest,
    stage: &Stage,
    ask: impl FnOnce() -> Result<Answer<T>, Fault>,
    bytes: impl FnOnce(&T) -> usize,
) -> Result<T, Fault> {
    let key_by = |reads: &BTreeSet<String>| {
        let mut hasher = fingerprinter();
        (
            guest.revision(),
            stage.workload.cluster.is_some(),
            stage.workload.request.is_some(),
            reads,
        )
            .hash(&mut hasher);
        reads.iter().for_each(|pointer| hash_at(stage, pointer, &mut hasher));
        hasher.finish()
    };
    let reads = known.reads.lock().clone();
    let mut key = key_by(&reads);
    if let Some(answer) = known.answers.get(key) {
        return Ok(answer);
    }
    let Answer { value, reads: read_now } = ask()?;
    let Some(read_now) = read_now.filter(|_| bytes(&value) <= MAX_ANSWER_BYTES) else {
        return Ok(value);
    };
    if !read_now.is_subset(&reads) {
        let all = &*reads | &read_now;
        if all.len() > MAX_READS {
            return Ok(value);
        }
        key = key_by(&all);
        *known.reads.lock() = all.into();
    }
    known.answers.insert(key, value.clone());
    Ok(value)
}

fn hash_at(stage: &Stage, pointer: &str, hasher: &mut impl Hasher) {
    let Some((part, below)) = Pointer::parse(pointer).ok().and_then(Pointer::split_front) else {
        return stage.subject().hash(hasher);
    };
    let part = part.encoded();
    if !PATCHED_PARTS.contains(&part) {
        stage.description(part).hash(hasher);
    } else if let Some(tree) = stage.tree(part).filter(|tree| !tree.is_null()) {
        hash_below(&tree, below, hasher);
    } else if stage.tree(part).is_some() {
        // A guest can still read some of a part that we cannot parse.
        stage.subject().part(part).hash(hasher);
    }
}

/// Also of how far the pointer leads, since a patch must add all that is missing.
fn hash_below(value: &Value, pointer: &Pointer, hasher: &mut impl Hasher) {
    discriminant(value).hash(hasher);
    match (value, pointer.split_front()) {
        (Value::Array(items), Some((_, below))) => {
            items.len().hash(hasher);
            items.iter().for_each(|item| hash_below(item, below, hasher));
        }
        (Value::Object(fields), Some((step, below))) if step.encoded() != "*" => {
            hash_below(fields.get(&*step.decoded()).unwrap_or(&Value::Null), below, hasher);
        }
        (Value::Null | Value::Bool(_) | Value::String(_), _) => value.hash(hasher),
        // A tree's own hash takes a float for the integer that has the same bits.
        _ => value.to_string().hash(hasher),
    }
}
