//! Testing a policy.

mod case;
mod conformance;
mod suite;
mod tester;

pub(super) use suite::Suite;
pub use suite::run_policy;
pub(super) use tester::Configured;
