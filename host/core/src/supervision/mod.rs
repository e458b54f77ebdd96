//! Supervision: guests that see a workload as it runs, remember, call out, and choose what follows.
//!
//! A kind's decision opens a [`Supervision`] on the workload's [`Stored`] record, and holds one [`Round`] in which its
//! supervisors are called in order. What they choose goes into the record, which is written before anything that
//! follows from it. The operator sends only the calls of a record that has been stored.

mod calls;
mod entry;
mod memory;
mod objects;
mod pods;
mod round;
mod scene;
mod session;
mod standing;
mod stored;
mod supervisor;
mod tasks;
#[cfg(test)]
mod tests;

pub use memory::Memory;
pub(crate) use round::{Choices, ObjectScope, Round};
pub(crate) use scene::Scene;
pub(crate) use session::Supervision;
pub(crate) use standing::{Standing, act_on};
pub(crate) use stored::Stored;
pub use tasks::{ActivityReport, ActivitySubject, ActivityTask, CallId, CallTask, Tasks};
