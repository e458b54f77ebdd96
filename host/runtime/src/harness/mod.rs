//! Tests a compiled guest: against its case files, and against what every mode or policy must do.
//!
//! It loads, calls and checks through the same code as the operator.

mod case_file;
mod driven;
mod mode;
mod policy;
mod report;
mod workspace;

pub use case_file::{CaseError, diff};
pub use driven::{drive, drive_policy};
pub use mode::{Case, Outcome, run};
pub use policy::run_policy;
pub use report::{Report, TestResult};
pub use workspace::{assert_passes, assert_policy_passes, workspace_component};
