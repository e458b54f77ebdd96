//! Keeping the logs in ConfigMaps from filling etcd, or a namespace's quota.
//!
//! One task on the leader watches the logs' metadata and the quotas, and deletes logs as `choice.rs` says. It saves
//! nothing of its own, so a restart loses nothing, and no job waits for it.

mod choice;
mod enforcement;
mod ledger;

pub(crate) use enforcement::Budget;
