//! The RayCronJob controller: [`observe`], and then [`decide`].
//!
//! A tick's job is created, and then the tick is saved in status. The job does not start until then, so one that is
//! deleted in between has not run, and may be created again.

mod decide;
mod job;
mod observe;
mod progress;
#[cfg(test)]
mod tests;

pub use decide::decide;
pub(crate) use job::draft;
pub use observe::{Observed, Sources, awaited_job, last_tick, next_job, observe};
pub(crate) use observe::{in_template, is_tick_unsaved};
