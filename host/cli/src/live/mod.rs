//! Reads a live cluster from the command line, and predicts what the controllers would do there.

mod connection;
mod lookups;
mod predict;
mod ray_view;
mod read;
mod state;

pub use connection::{Connection, NamespaceFlag};
pub use predict::{dry_run, predict_cluster, predict_cron_job, predict_job, predict_service};
pub use ray_view::{has_submitter, ray_view_from_status};
pub use read::{as_new, find_saved, job_spec, list, list_if_defined, saved_component};
pub use state::Live;
