//! Tests a compiled guest: against its case files, and against what every mode must do.
//!
//! It loads, calls and checks through the same code as the operator.

mod case;
mod conformance;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use case::{Case, CaseError, Outcome, diff};
use rayprism_api::json::Json;

use crate::{Compiler, Policy, Revision, Runtime, Usage};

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
}

/// Runs every `*.yaml` in `folder`, then the conformance suite. With `bless`, a case that differs is rewritten to
/// expect what the guest gave.
pub fn run(guest: &Revision, folder: &Path, bless: bool) -> Result<Report, CaseError> {
    let mut report = Report::default();
    let mut snapshots = Vec::new();
    for path in case::files(folder)? {
        let mut case = Case::read(&path)?;
        let (actual, usage) = Outcome::of(guest, &case.snapshot);
        let mut failure = diff(case.expect.as_ref(), &actual);
        if matches!(actual, Outcome::Plan(_)) {
            snapshots.push(case.snapshot.clone());
        }
        if bless && failure.take().is_some() {
            case.expect = Some(actual);
            case.write(&path)?;
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        report.0.push(Finding { name, failure, usage });
    }
    report.0.extend(conformance::run(guest, &snapshots));
    Ok(report)
}

/// Where the build left the component of one of this workspace's guest packages.
pub fn workspace_component(package: &str) -> PathBuf {
    Path::new(env!("RAYPRISM_COMPONENTS")).join(format!("{package}.wasm"))
}

/// For a `#[test]`: panics with the report unless the component passes. `RAYPRISM_BLESS=1` blesses.
pub fn assert_passes(component: &Path, cases: &Path) {
    let test = || -> Result<Report, Box<dyn std::error::Error>> {
        let policy = Policy::default();
        let module = Runtime::new()?.load(&std::fs::read(component)?, &policy.limits, &Compiler::InProcess)?;
        let guest = Revision::new(Arc::new(module), &Json::default(), policy);
        Ok(run(&guest, cases, std::env::var_os("RAYPRISM_BLESS").is_some())?)
    };
    match test() {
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
                usage.log.iter().try_for_each(|(level, line)| writeln!(f, "     guest {level}: {line}"))?;
            }
        }
        write!(f, "{} passed, {} failed", self.0.len() - self.failures(), self.failures())
    }
}
