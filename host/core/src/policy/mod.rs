//! Policies: rules that hold for every workload, whatever its kind or mode.
//!
//! A controller describes what it is about to create as a [`Workload`], and [`review`] runs the selected policies on
//! it: every mutation in order, and then every validation. [`Review::ruling`] says whether it may go ahead.

mod admission;
mod memo;
mod mutation;
mod pods;
mod review;
mod ruling;
mod selection;
mod workload;

pub use admission::Admission;
pub(crate) use memo::Memo;
pub use mutation::changes;
pub(crate) use pods::templates_in;
pub use review::{Finding, Problem, Review, review, try_out};
pub(crate) use ruling::{REFUSED, Ruling, UNAVAILABLE, deleted_refusers, save_refusal, stored_refusal};
pub use selection::{NoPolicies, Policies, Policy, PolicyState, Selection, namespace_document};
pub(crate) use workload::{Reach, held_by};
pub use workload::{Template, Workload};
