//! The RayCronJob controller: [`observe`], and then [`decide`].
//!
//! A tick's job is created, and then the tick is saved in the status. The job does not start until then, so one that is
//! deleted in between has not run, and may be created again.

mod check;
mod decide;
mod job;
mod observe;
mod progress;
mod queries;
#[cfg(test)]
mod tests;

pub(crate) use check::in_template;
pub use decide::decide;
pub(crate) use job::draft;
pub use observe::{Observed, Sources, observe};
pub(crate) use queries::is_tick_unsaved;
pub use queries::{awaited_job, last_tick, next_job};
