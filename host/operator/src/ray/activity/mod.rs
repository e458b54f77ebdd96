//! Asking Ray what goes on in a cluster, for the supervisors that read that.
//!
//! Once it is known where to ask, each part costs one request in a round.

mod cpu;
mod demands;
mod history;
mod log;
mod survey;
mod tasks;
mod watcher;
mod work;

pub(crate) use watcher::ActivityWatcher;
