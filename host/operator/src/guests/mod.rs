//! From SubmissionModes and RayPolicies to loaded guests.
//!
//! A revision is saved in the operator's namespace before it is put to use, and stays until nothing needs it. So a pin,
//! and the last good revision, survive a restart, an upgrade, and their source being overwritten or out of reach.

pub mod blob;
mod canary;
mod catalog;
mod collector;
mod inheritance;
mod loader;
mod mirror;
mod namespaces;
pub mod oci;
mod policies;
mod reload;
pub mod saved;
pub mod signature;
mod source;
mod store;

pub use catalog::serving_mode;
pub(crate) use catalog::{Catalog, Serving};
pub(crate) use collector::collect_unused;
pub use loader::{Compiling, Loader};
pub(crate) use mirror::mirror;
pub(crate) use namespaces::Namespaces;
pub(crate) use policies::{LoadedPolicy, PolicyCatalog, Tally};
pub(crate) use reload::Reload;
pub(crate) use saved::random_key;
pub use source::Component;
pub(crate) use source::Sources;
pub use store::DefaultMode;
pub(crate) use store::Store;
