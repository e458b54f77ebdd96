//! Running a policy's cases, and then the conformance rules on their workloads.

use std::path::Path;
use std::sync::Arc;

use rayprism_api::Json;

use super::case::Case;
use super::conformance::{self, ReviewedCase};
use super::tester::{Configured, Tester};
use crate::harness::case_file::{self, CaseError};
use crate::harness::report::{OnDifference, Report, TestResult};
use crate::limits::Limits;
use crate::policy::{PolicyModule, PolicyRevision};

/// Runs every `*.yaml` in `folder`, and then the conformance rules.
///
/// With `bless`, a case that differs is rewritten to expect what the guest gave.
pub fn run_policy(module: &Arc<PolicyModule>, limits: Limits, folder: &Path, bless: bool) -> Result<Report, CaseError> {
    let configure = |config: &Json| Configured::of(PolicyRevision::new("test", module.clone(), config, limits));
    let mut suite = Suite::new(&configure);
    for path in case_file::list(folder)? {
        suite.run_case(&path, || OnDifference::bless_if(bless))?;
    }
    suite.run_conformance();
    Ok(suite.report)
}

/// One run of a policy's tests.
pub(crate) struct Suite<'a> {
    /// Gives the guest a case's config.
    configure: &'a dyn Fn(&Json) -> Configured,
    pub report: Report,
    reviewed: Vec<ReviewedCase>,
}

impl<'a> Suite<'a> {
    pub fn new(configure: &'a dyn Fn(&Json) -> Configured) -> Self {
        Self {
            configure,
            report: Report::default(),
            reviewed: Vec::new(),
        }
    }

    /// Runs one case, and adds its result to the report. If it comes to a review, its mutated workload is kept for the
    /// conformance rules, whether or not the case passes.
    ///
    /// `on_difference` is called after the guest, so that it can tell whether a guest in another process has gone.
    pub fn run_case(&mut self, path: &Path, on_difference: impl FnOnce() -> OnDifference) -> Result<(), CaseError> {
        let case: Case = case_file::read(path)?;
        let tester = Tester {
            configured: (self.configure)(&case.config),
            namespace: case.namespace.clone(),
        };
        let workload = case.workload().map_err(CaseError::at(path))?;
        let (actual, mutated) = tester.outcome(&workload);
        let usage = tester.take_usage();
        let result = TestResult::of_case(path, case.expect.as_ref(), &actual, usage, on_difference())?;
        self.report.0.push(result);
        if let Some(mutated) = mutated {
            self.reviewed.push(ReviewedCase { tester, mutated });
        }
        Ok(())
    }

    /// Whether a case has given the conformance rules something to vary.
    pub fn can_run_conformance(&self) -> bool {
        !self.reviewed.is_empty()
    }

    pub fn run_conformance(&mut self) {
        self.report.0.extend(conformance::run(&self.reviewed));
    }
}
