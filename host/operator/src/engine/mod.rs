//! Runs the controllers: one task for each resource, woken by the changes that concern it.

mod applier;
mod controller;
mod effects;
mod field_owners;
mod latch;
mod lookups;
mod next;
mod pruned;
mod queue;
mod registry;
mod seal_key;
mod task;
mod wakeups;
mod writer;
mod writes;

pub(crate) use applier::Applier;
pub(crate) use controller::Controller;
pub(crate) use latch::Latch;
pub(crate) use lookups::{Lookups, Reader};
pub(crate) use next::Next;
pub(crate) use queue::Limit;
pub(crate) use registry::Engine;
pub(crate) use seal_key::SealKey;
pub(crate) use wakeups::Wakeups;
pub(crate) use writer::Writer;
