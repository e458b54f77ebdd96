//! Tests a compiled guest: against its case files, and against what every mode or policy must do.
//!
//! It loads, calls and checks through the same code as the operator.

mod case;
mod conformance;
mod driven;
mod policy;

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use case::{Case, CaseError, Outcome, diff};
pub use driven::{drive, drive_policy};
pub use policy::run_policy;
use rayprism_api::guest::{Plan, Snapshot};
use rayprism_api::{Json, Violation};

use crate::{Call, Compiler, Limits, Permissions, Revision, Runtime, Usage};

/// A mode under test. Its plans have passed the plan check.
trait Callee {
    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>>;
    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan>;
}

impl Callee for Revision {
    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        Revision::call_validate(self, job, config)
    }

    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        Revision::call_reconcile(self, snapshot)
    }
}

/// One case, or one conformance rule.
#[derive(Debug)]
pub struct Finding {
    pub name: String,
    /// A diff, or what else went wrong.
    pub failure: Option<String>,
    /// Of the costliest call.
    pub usage: Usage,
}

#[derive(Debug, Default)]
pub struct Report(pub Vec<Finding>);

impl Report {
    pub fn failures(&self) -> usize {
        self.0.iter().filter(|finding| finding.failure.is_some()).count()
    }

    fn add_case<T>(
        &mut self,
        path: &Path,
        (expected, actual): (Option<&T>, &T),
        usage: Usage,
        bless: bool,
    ) -> Result<(), CaseError>
    where
        T: PartialEq + serde::Serialize,
    {
        let mut failure = diff(expected, actual);
        if bless && failure.take().is_some() {
            case::bless(path, actual)?;
        }
        self.0.push(Finding {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            failure,
            usage,
        });
        Ok(())
    }
}

/// Runs every `*.yaml` in `folder`, then the conformance suite. With `bless`, a case that differs is rewritten to
/// expect what the guest gave.
pub fn run(guest: &Revision, folder: &Path, bless: bool) -> Result<Report, CaseError> {
    let (mut report, snapshots) = run_cases(guest, &case::files(folder)?, &|| bless)?;
    report.0.extend(conformance::run(guest, &snapshots));
    Ok(report)
}

/// With the snapshots that lead to a plan. `bless` is asked once the guest has answered.
fn run_cases(
    guest: &dyn Callee,
    paths: &[PathBuf],
    bless: &dyn Fn() -> bool,
) -> Result<(Report, Vec<Snapshot>), CaseError> {
    let (mut report, mut snapshots) = (Report::default(), Vec::new());
    for path in paths {
        let case = Case::read(path)?;
        let (actual, usage) = Outcome::of_callee(guest, &case.snapshot);
        report.add_case(path, (case.expect.as_ref(), &actual), usage, bless())?;
        snapshots.extend(matches!(actual, Outcome::Plan(_)).then_some(case.snapshot));
    }
    Ok((report, snapshots))
}

/// Where the build left the component of one of this workspace's guest packages.
pub fn workspace_component(package: &str) -> PathBuf {
    Path::new(env!("RAYPRISM_COMPONENTS")).join(format!("{package}.wasm"))
}

/// For a `#[test]`: panics with the report unless the mode passes. `RAYPRISM_BLESS=1` blesses.
pub fn assert_passes(component: &Path, cases: &Path) {
    assert_report(component, |runtime, bytes, bless| {
        let module = runtime.load(bytes, &Limits::default(), &Compiler::InProcess)?;
        Ok(run(
            &Revision::new(Arc::new(module), &Json::default(), Permissions::default()),
            cases,
            bless,
        )?)
    });
}

/// The same for a policy.
pub fn assert_policy_passes(component: &Path, cases: &Path) {
    assert_report(component, |runtime, bytes, bless| {
        let module = runtime.load_policy(bytes, &Limits::default(), &Compiler::InProcess)?;
        Ok(run_policy(&Arc::new(module), Limits::default(), cases, bless)?)
    });
}

fn assert_report(component: &Path, test: impl FnOnce(Runtime, &[u8], bool) -> Result<Report, Box<dyn Error>>) {
    let bless = std::env::var_os("RAYPRISM_BLESS").is_some_and(|value| value != "0");
    match (|| test(Runtime::new()?, &std::fs::read(component)?, bless))() {
        Ok(report) => assert!(report.failures() == 0, "\n{report}"),
        Err(error) => panic!("cannot test {}: {error}", component.display()),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|finding| finding.name.len()).max().unwrap_or(0);
        for Finding { name, failure, usage } in &self.0 {
            let verdict = if failure.is_some() { "FAIL" } else { "ok" };
            let memory = usage.peak_memory_bytes.div_ceil(1024);
            writeln!(f, "{verdict:4} {name:width$}  {:>10} fuel  {memory:>6} KiB", usage.fuel)?;
            if let Some(failure) = failure {
                failure.lines().try_for_each(|line| writeln!(f, "     {line}"))?;
                usage
                    .log
                    .iter()
                    .try_for_each(|(level, line)| writeln!(f, "     guest {level}: {line}"))?;
            }
        }
        write!(
            f,
            "{} passed, {} failed",
            self.0.len() - self.failures(),
            self.failures()
        )
    }
}
