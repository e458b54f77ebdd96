//! Reading a workload's supervision record, which its author can edit, and sealing the next one.

use std::sync::Arc;

use rayprism_api::supervision::{SealedRecord, SupervisionRecord};
use rayprism_api::{Json, Meta, keys};

use super::memory::Memory;
use crate::names::fingerprint;
use crate::world::World;

/// The record that a decision starts from.
#[derive(Clone)]
pub(crate) struct Stored {
    pub record: Arc<SupervisionRecord>,
    pub(super) condition: Condition,
}

#[derive(Clone, PartialEq)]
pub(super) enum Condition {
    /// The workload has no record, and has had none.
    Absent,
    /// The annotation with this fingerprint holds the record.
    Intact(u64),
    /// The annotation has been edited, removed or put back to an earlier form. The record is the last one that this
    /// process has trusted, or else an empty one.
    Edited,
    /// The annotation came with a copy of another workload's manifest.
    Copied,
    /// The seal cannot be checked, for this reason. The record is empty.
    Unverifiable(String),
}

impl Stored {
    pub fn read(workload: &Meta, memory: &Memory, world: &dyn World) -> Self {
        let last_trusted = memory.trusted.latest();
        let fall_back = |condition| Self {
            record: last_trusted.cloned().unwrap_or_default(),
            condition,
        };
        let Some(annotation) = workload.annotation(keys::SUPERVISION) else {
            return match last_trusted {
                Some(_) => fall_back(Condition::Edited),
                None => fall_back(Condition::Absent),
            };
        };
        let annotation_hash = fingerprint(&annotation);
        if memory.trusted.get(annotation_hash).is_some() {
            return fall_back(Condition::Intact(annotation_hash));
        }

        let Some(sealed) = SealedRecord::of(workload) else {
            return fall_back(Condition::Edited);
        };
        let Some(record) = sealed.open(workload) else {
            return fall_back(Condition::Copied);
        };
        let is_older = last_trusted.is_some_and(|trusted| record.serial < trusted.serial);
        match world.seal(sealed.record.text()) {
            Err(cause) => Self {
                record: Arc::default(),
                condition: Condition::Unverifiable(cause),
            },
            Ok(Some(seal)) if seal != sealed.seal => fall_back(Condition::Edited),
            Ok(_) if is_older => fall_back(Condition::Edited),
            Ok(_) => Self {
                record: Arc::new(record),
                condition: Condition::Intact(annotation_hash),
            },
        }
    }
}

/// Returns the annotation that holds the record under its seal.
pub(super) fn sealed(record: &SupervisionRecord, world: &dyn World) -> Result<String, String> {
    let record = Json::of(record);
    let seal = world.seal(record.text())?.unwrap_or_default();
    Ok(Json::of(&SealedRecord { record, seal }).text().to_owned())
}
