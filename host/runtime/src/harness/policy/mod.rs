//! Testing a policy.

mod case;
mod conformance;
mod scenario;
mod suite;
mod supervisor_conformance;
mod tester;

pub(super) use suite::Suite;
pub use suite::run_policy;
pub(super) use tester::Configured;
