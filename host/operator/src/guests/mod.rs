//! From SubmissionModes and RayPolicies to loaded guests.
//!
//! ```text
//! source (blob, oci, signature) ─► store (loader, saved) ─► catalog ─► modes     which guest a job gets
//!                                                                   └► policies  which policies cover a workload
//! ```
//!
//! A revision is saved in the operator's namespace before it is put to use, and stays until nothing needs it. So a pin,
//! and the last good revision, survive a restart, an upgrade, and their source being overwritten or out of reach.

pub mod blob;
mod catalog;
mod collector;
mod error;
mod inheritance;
mod loadable;
mod loader;
mod mirror;
mod modes;
mod namespaces;
pub mod oci;
mod pinned;
mod policies;
pub mod saved;
mod saved_index;
pub mod signature;
mod source;
mod source_watches;
mod store;

pub(crate) use collector::collect_unused;
pub use error::FetchError;
pub(crate) use loadable::Loadable;
pub use loader::{Compiling, Loader};
pub(crate) use mirror::mirror;
pub(crate) use modes::ModeCatalog;
pub use modes::serving_mode;
pub(crate) use namespaces::Namespaces;
pub(crate) use pinned::load_pinned;
pub(crate) use policies::{PoliciesInForce, PolicyCatalog};
pub(crate) use saved::random_key;
pub(crate) use saved_index::SavedIndex;
pub use source::Component;
pub(crate) use source::Sources;
pub(crate) use source_watches::SourceWatches;
pub use store::DefaultMode;
pub(crate) use store::Store;
