//! Running controllers: one task for each resource, woken by the changes that concern it.

mod apply;
mod controller;
mod pruned;
mod queue;
mod registry;
mod wakeups;

pub(crate) use apply::{Applier, Writer, Writes};
pub(crate) use controller::{Controller, Next};
pub(crate) use queue::{Limit, Position};
pub(crate) use registry::Engine;
pub(crate) use wakeups::Wakeups;
