//! The object store for whole logs, and the credentials for it that `object_store` cannot find by itself.

mod aws;
mod aws_profile;
mod environment;
mod google;
mod log_store;
mod renewal;

pub(super) use log_store::Extent;
pub use log_store::{LogStore, StoredLog};
