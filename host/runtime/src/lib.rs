//! Loads, limits and calls guests, and checks their plans.
//!
//! A guest is untrusted, and this is the only crate that knows wasmtime.
//!
//! - [`Runtime::load`] compiles a mode's bytes to a [`Module`]. A module with its config and [`Permissions`] is a
//!   [`Revision`], which is what an attempt is pinned to.
//! - [`Runtime::load_policy`], [`PolicyModule`] and [`PolicyRevision`] are the same for a policy.
//! - Each call runs in a fresh instance, under [`Limits`].
//! - [`harness`] tests a guest against its case files.

pub mod builtin;
mod call;
mod check;
pub mod compile;
mod component;
mod descriptor;
mod digest;
mod engine;
mod error;
pub mod harness;
mod limits;
mod module;
mod permissions;
mod policy;
mod policy_wit_1_0;
pub mod reproducible;
mod revision;
mod role;
mod sandbox;
mod wit_1_0;

pub use call::{Call, Usage};
pub use compile::Compiler;
pub use component::componentize;
pub use digest::Digest;
pub use engine::Runtime;
pub use error::LoadError;
pub use limits::Limits;
pub use module::Module;
pub use permissions::Permissions;
pub use policy::{PolicyModule, PolicyRevision};
pub use revision::Revision;
pub use role::Role;
