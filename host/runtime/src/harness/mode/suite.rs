//! Running a mode's cases, and then the conformance rules on their snapshots.

use std::path::Path;

use rayprism_api::guest::Snapshot;

use super::case::{Case, Outcome};
use super::conformance;
use super::guest::ModeUnderTest;
use crate::harness::case_file::{self, CaseError};
use crate::harness::report::{OnDifference, Report, TestResult};
use crate::revision::Revision;

/// Runs every `*.yaml` in `folder`, and then the conformance rules.
///
/// With `bless`, a case that differs is rewritten to expect what the guest gave.
pub fn run(guest: &Revision, folder: &Path, bless: bool) -> Result<Report, CaseError> {
    let mut suite = Suite::new(guest);
    for path in case_file::list(folder)? {
        suite.run_case(&path, || OnDifference::bless_if(bless))?;
    }
    suite.run_conformance();
    Ok(suite.report)
}

/// One run of a mode's tests.
pub(crate) struct Suite<'a> {
    guest: &'a dyn ModeUnderTest,
    pub report: Report,
    /// The snapshots of the cases that led to a plan.
    snapshots: Vec<Snapshot>,
}

impl<'a> Suite<'a> {
    pub fn new(guest: &'a dyn ModeUnderTest) -> Self {
        Self {
            guest,
            report: Report::default(),
            snapshots: Vec::new(),
        }
    }

    /// Runs one case, and adds its result to the report. If it leads to a plan, its snapshot is kept for the
    /// conformance rules, whether or not the case passes.
    ///
    /// `on_difference` is called after the guest, so that it can tell whether a guest in another process has gone.
    pub fn run_case(&mut self, path: &Path, on_difference: impl FnOnce() -> OnDifference) -> Result<(), CaseError> {
        let case = Case::read(path)?;
        let (actual, usage) = Outcome::of_mode(self.guest, &case.snapshot);
        let result = TestResult::of_case(path, case.expect.as_ref(), &actual, usage, on_difference())?;
        self.report.0.push(result);
        if matches!(actual, Outcome::Plan(_)) {
            self.snapshots.push(case.snapshot);
        }
        Ok(())
    }

    /// Whether a case has given the conformance rules something to vary.
    pub fn can_run_conformance(&self) -> bool {
        !self.snapshots.is_empty()
    }

    pub fn run_conformance(&mut self) {
        self.report.0.extend(conformance::run(self.guest, &self.snapshots));
    }
}
