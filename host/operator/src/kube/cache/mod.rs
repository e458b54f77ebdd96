//! What the operator knows of Kubernetes: its watches, plus the answers to its own writes.
//!
//! Because the cache takes in those answers, a reconcile never repeats what the one before it did, however far a watch
//! lags.

mod access;
mod change;
mod client;
mod departed;
mod item;
mod store;
mod table;
mod watches;

pub use change::Change;
pub use client::CachedClient;
pub use item::Item;
pub use store::Cache;
