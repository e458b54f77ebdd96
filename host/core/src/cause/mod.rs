//! Why a workload waits, or why it has failed.
//!
//! A [`Cause`] has a kind for programs and a message for people. Decisions, metrics and `rayprism explain` read only
//! the kind, so any message can be reworded freely.

mod advice;
mod foreign;
mod kind;
mod status_text;

pub use kind::{Cause, CauseKind};
