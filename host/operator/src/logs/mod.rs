//! Logs that outlast their cluster: the end of each in a ConfigMap, and all of it in an object store.
//!
//! Each job has a `Saver`. While an attempt runs, its `keeper` reads the log's end now and then. Once the attempt
//! has ended, `saving` reads the log from Ray, or else from a `copy`, and writes a [`Tail`] and the [`LogStore`]'s
//! object. The `Budget` deletes old ConfigMaps.

mod budget;
mod copy;
mod destinations;
mod end;
mod error;
mod id;
mod keeper;
mod last_read;
mod packing;
mod saver;
mod saving;
mod slots;
mod store;
mod tail;

pub(crate) use budget::Budget;
pub use copy::without_submitter_lines;
pub(crate) use destinations::Destinations;
pub use id::LogId;
pub(crate) use saver::Saver;
pub use store::{LogStore, StoredLog};
pub use tail::Tail;
