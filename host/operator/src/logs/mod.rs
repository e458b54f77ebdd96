//! Logs that outlast their cluster: the end of each in a ConfigMap, and all of it in an object store.

mod budget;
mod copy;
mod end;
mod keeper;
mod packing;
mod places;
mod saver;
mod saving;
mod store;
mod tail;

pub(crate) use budget::Budget;
pub use copy::without_own_lines;
use rayprism_api::Meta;
pub(crate) use saver::Saver;
pub(crate) use saving::Destinations;
pub use store::{LogStore, StoredLog};
pub use tail::Tail;

/// One attempt of one RayJob.
#[derive(Clone, Debug, PartialEq)]
pub struct LogId {
    pub namespace: String,
    pub job: String,
    pub uid: String,
    pub attempt: u32,
}

impl LogId {
    pub fn new(
        Meta {
            namespace, name, uid, ..
        }: &Meta,
        attempt: u32,
    ) -> Self {
        Self {
            namespace: namespace.clone(),
            job: name.clone(),
            uid: uid.clone(),
            attempt,
        }
    }
}
