//! The RayCronJob resource.

mod field;
mod schedule;
mod settings;
mod spec;

pub use schedule::{Schedule, time_zone};
pub use settings::{ConcurrencyPolicy, DELETABLE, SETTINGS, Settings};
pub use spec::{RayCronJob, RayCronJobSpec, RayCronJobStatus, tick_of};
