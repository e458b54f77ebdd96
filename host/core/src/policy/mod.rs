//! Policies: rules that hold for every workload, whatever its kind or mode.
//!
//! A controller describes what it is about to create as a [`Workload`], and brings that to the gate in `gate.rs`. The
//! gate runs a [`review`] unless it remembers one: every mutation in order, and then every validation. Its answer is
//! to let the work through, or to hold it.

mod admission;
mod answers;
mod edit;
mod failure;
mod gate;
mod hold;
mod looked_up;
mod mutation;
mod pods;
mod review;
mod selection;
mod stage;
#[cfg(test)]
mod tests;
mod workload;

pub use admission::Admission;
pub use edit::changes;
pub use failure::{FailureKind, PolicyFailure};
pub(crate) use gate::{Checked, Gate, LastReview, stored_denial};
pub(crate) use hold::{Hold, REFUSED, UNAVAILABLE};
pub(crate) use pods::templates_in;
pub use review::{Review, review, try_out};
pub use selection::{NoPolicies, Policies, Policy, PolicyState, Selection};
pub(crate) use workload::{Reach, held_by};
pub use workload::{Template, Workload};
