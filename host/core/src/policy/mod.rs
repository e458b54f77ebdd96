//! Policies: rules that hold for every workload, whatever its kind or mode.
//!
//! A controller describes what it is about to create as a [`Workload`], and [`review`] runs the selected policies on
//! it: every mutation in order, and then every validation. [`Review::ruling`] says whether it may go ahead.

mod admission;
mod answers;
mod edit;
mod memo;
mod mutation;
mod pods;
mod review;
mod ruling;
mod selection;
mod stage;
mod workload;

pub use admission::Admission;
pub use edit::changes;
pub(crate) use memo::Memo;
pub(crate) use pods::templates_in;
pub use review::{Finding, Problem, Review, review, try_out};
pub(crate) use ruling::{REFUSED, Ruling, UNAVAILABLE, deleted_refusers, save_refusal, stored_refusal};
pub(crate) use selection::spec_fingerprint;
pub use selection::{NoPolicies, Policies, Policy, PolicyState, Selection};
pub(crate) use workload::{Reach, held_by};
pub use workload::{Template, Workload};
