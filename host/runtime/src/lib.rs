//! Loads, limits and calls guests, and checks their plans.
//!
//! A guest is untrusted. Its bytes become a [`Module`] through [`Runtime::load`]; a module with its config and
//! [`Permissions`] is a [`Revision`], which is what an attempt is pinned to. A policy has a [`PolicyModule`] and a
//! [`PolicyRevision`]. This is the only crate that knows wasmtime.

pub mod builtin;
mod check;
pub mod compile;
mod descriptor;
mod digest;
mod engine;
mod error;
pub mod harness;
mod module;
mod permissions;
mod policy;
mod policy_wit_1_0;
pub mod reproducible;
mod revision;
mod sandbox;
mod wit_1_0;

pub use builtin::Role;
pub use compile::Compiler;
pub use digest::Digest;
pub use engine::Runtime;
pub use error::LoadError;
pub use module::{Module, componentize};
pub use permissions::{Limits, Permissions};
pub use policy::{PolicyModule, PolicyRevision};
pub use revision::Revision;
pub use sandbox::{Call, Usage};
