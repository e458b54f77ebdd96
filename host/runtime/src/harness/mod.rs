//! Tests a compiled guest: against its case files and its scenarios, and against what every mode or policy must do.
//!
//! It loads, calls and checks through the same code as the operator.

mod builtins;
mod case_file;
mod driven;
mod mode;
mod policy;
mod report;
mod scenario;
mod workspace;

pub use builtins::Builtins;
pub use case_file::{CaseError, diff};
pub use driven::{drive, drive_policy};
pub use mode::{Case, Outcome, run};
pub use policy::run_policy;
pub use report::{Report, Rewrite, TestResult};
pub use workspace::{assert_passes, assert_policy_passes, workspace_component};
