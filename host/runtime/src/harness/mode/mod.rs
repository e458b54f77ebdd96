//! Testing a submission mode.

mod case;
mod conformance;
mod guest;
mod scenario;
mod suite;

pub use case::{Case, Outcome};
pub(super) use guest::{ModeUnderTest, permissions_under};
pub(super) use suite::Suite;
pub use suite::run;
