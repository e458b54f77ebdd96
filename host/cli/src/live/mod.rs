//! Reads a live cluster from the command line, and predicts what the controllers would do there.

mod connection;
mod predict;
mod read;
mod state;

pub use connection::{Connection, NamespaceFlag};
pub use predict::{predict_cluster, predict_cron_job, predict_job, predict_service};
pub use read::{find_saved, job_spec, list, list_if_defined, saved_component};
pub use state::Live;
