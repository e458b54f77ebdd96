//! Loads, limits and calls submission-mode guests, and checks their plans.
//!
//! A guest is untrusted. Its bytes become a [`Module`] through [`Runtime::load`]; a module with its config and
//! [`Policy`] is a [`Revision`], which is what an attempt is pinned to. This is the only crate that knows wasmtime.

pub mod builtin;
mod check;
pub mod compile;
mod digest;
mod engine;
pub mod harness;
mod module;
mod policy;
mod revision;
mod sandbox;
mod wit_1_0;

pub use compile::Compiler;
pub use digest::Digest;
pub use engine::Runtime;
pub use module::{LoadError, Module, componentize};
pub use policy::{Limits, Policy};
pub use revision::Revision;
pub use sandbox::{Call, Usage};
