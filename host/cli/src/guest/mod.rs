//! What the commands under `rayprism mode` and `rayprism policy` share.

pub mod build;
pub mod cases;
pub mod config;
pub mod grants;
pub mod inspect;
mod location;
pub mod login;
pub mod project;
pub mod push;
pub mod resource;
pub mod rollout;
pub mod sources;

pub use location::OperatorLocation;
