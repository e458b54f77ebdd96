//! Running a mode's cases and scenarios, and then the conformance rules on the cases' snapshots.

use std::path::Path;

use rayprism_api::SubmissionModeSpec;
use rayprism_api::guest::Snapshot;

use super::case::{Case, Outcome};
use super::conformance;
use super::guest::{ModeUnderTest, permissions_under};
use crate::harness::builtins::Builtins;
use crate::harness::case_file::{self, CaseError};
use crate::harness::report::{OnDifference, Report, TestResult};
use crate::harness::scenario;
use crate::revision::Revision;

/// Runs every `*.yaml` in `folder` and in the folder `scenarios` beside it, and then the conformance rules.
///
/// `under` is the SubmissionMode that the guest was loaded with, if any. With `bless`, a case that differs is rewritten
/// to expect what the guest gave.
pub fn run(
    guest: &Revision,
    under: Option<&SubmissionModeSpec>,
    builtins: &Builtins,
    folder: &Path,
    bless: bool,
) -> Result<Report, CaseError> {
    let guest = guest.with_permissions(permissions_under(under, &guest.module.descriptor));
    let mut suite = Suite::new(&*guest, under, builtins);
    for path in case_file::list_with_scenarios(folder)? {
        suite.run_file(&path, |_| OnDifference::bless_if(bless))?;
    }
    if suite.has_cases {
        suite.run_conformance();
    }
    Ok(suite.report)
}

/// One run of a mode's tests.
pub(crate) struct Suite<'a> {
    guest: &'a dyn ModeUnderTest,
    under: Option<&'a SubmissionModeSpec>,
    builtins: &'a Builtins<'a>,
    pub report: Report,
    has_cases: bool,
    /// The snapshots of the cases that led to a plan.
    snapshots: Vec<Snapshot>,
}

impl<'a> Suite<'a> {
    pub fn new(guest: &'a dyn ModeUnderTest, under: Option<&'a SubmissionModeSpec>, builtins: &'a Builtins) -> Self {
        Self {
            guest,
            under,
            builtins,
            report: Report::default(),
            has_cases: false,
            snapshots: Vec::new(),
        }
    }

    /// Runs one case or scenario, and adds its result to the report.
    ///
    /// `on_difference` is called after the guest has answered a case, and is told whether that was with a fault.
    pub fn run_file(&mut self, path: &Path, on_difference: impl FnOnce(bool) -> OnDifference) -> Result<(), CaseError> {
        let result = match scenario::read(path)? {
            Some(scenario) => super::scenario::run(path, &scenario, self.guest, self.under, self.builtins)
                .map_err(CaseError::at(path))?,
            None => self.run_case(path, on_difference)?,
        };
        self.report.0.push(result);
        Ok(())
    }

    /// If the case leads to a plan, its snapshot is kept for the conformance rules, whether or not it passes.
    fn run_case(
        &mut self,
        path: &Path,
        on_difference: impl FnOnce(bool) -> OnDifference,
    ) -> Result<TestResult, CaseError> {
        let case = Case::read(path)?;
        let (actual, usage) = Outcome::of_mode(self.guest, &case.snapshot);
        self.has_cases = true;
        if matches!(actual, Outcome::Plan(_)) {
            self.snapshots.push(case.snapshot);
        }
        let on_difference = on_difference(matches!(actual, Outcome::Error(_)));
        TestResult::of_case(path, case.expect.as_ref(), &actual, usage, on_difference)
    }

    /// Whether a case has given the conformance rules something to vary.
    pub fn can_run_conformance(&self) -> bool {
        !self.snapshots.is_empty()
    }

    pub fn run_conformance(&mut self) {
        self.report.0.extend(conformance::run(self.guest, &self.snapshots));
    }
}
