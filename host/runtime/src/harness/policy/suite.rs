//! Running a policy's cases and scenarios, and then the conformance rules on their workloads and views.

use std::path::Path;
use std::sync::Arc;

use rayprism_api::Json;

use super::case::Case;
use super::conformance::{self, ReviewedCase};
use super::supervisor_conformance::{self, ShownViews};
use super::tester::{Configured, Tester};
use crate::harness::builtins::Builtins;
use crate::harness::case_file::{self, CaseError};
use crate::harness::report::{OnDifference, Report, TestResult};
use crate::harness::scenario;
use crate::limits::Limits;
use crate::policy::{PolicyModule, PolicyRevision};

/// Runs every `*.yaml` in `folder` and in the folder `scenarios` beside it, and then the conformance rules.
///
/// With `bless`, a case that differs is rewritten to expect what the guest gave.
pub fn run_policy(
    module: &Arc<PolicyModule>,
    limits: Limits,
    builtins: &Builtins,
    folder: &Path,
    bless: bool,
) -> Result<Report, CaseError> {
    let configure = |config: &Json| Configured::of(PolicyRevision::new("test", module.clone(), config, limits));
    let mut suite = Suite::new(&configure, builtins);
    for path in case_file::list_with_scenarios(folder)? {
        suite.run_file(&path, |_| OnDifference::bless_if(bless))?;
    }
    if suite.has_cases {
        suite.run_conformance();
    }
    suite.run_supervisor_conformance();
    Ok(suite.report)
}

/// One run of a policy's tests.
pub(crate) struct Suite<'a> {
    /// Gives the guest a case's or a scenario's config.
    configure: &'a dyn Fn(&Json) -> Configured,
    builtins: &'a Builtins<'a>,
    pub report: Report,
    has_cases: bool,
    reviewed: Vec<ReviewedCase>,
    shown: Vec<ShownViews>,
}

impl<'a> Suite<'a> {
    pub fn new(configure: &'a dyn Fn(&Json) -> Configured, builtins: &'a Builtins) -> Self {
        Self {
            configure,
            builtins,
            report: Report::default(),
            has_cases: false,
            reviewed: Vec::new(),
            shown: Vec::new(),
        }
    }

    /// Runs one case or scenario, and adds its result to the report. What the guest was shown is kept for the
    /// conformance rules, whether or not the test passes.
    ///
    /// `on_difference` is called after the guest has answered a case, and is told whether that was with a fault.
    pub fn run_file(&mut self, path: &Path, on_difference: impl FnOnce(bool) -> OnDifference) -> Result<(), CaseError> {
        let Some(scenario) = scenario::read(path)? else {
            return self.run_case(path, on_difference);
        };
        let played = super::scenario::run(path, &scenario, self.configure, self.builtins);
        let (result, shown) = played.map_err(CaseError::at(path))?;
        self.report.0.push(result);
        self.shown.push(shown);
        Ok(())
    }

    fn run_case(&mut self, path: &Path, on_difference: impl FnOnce(bool) -> OnDifference) -> Result<(), CaseError> {
        let case: Case = case_file::read(path)?;
        let workload = case.workload().map_err(CaseError::at(path))?;
        let tester = Tester {
            configured: (self.configure)(&case.config),
            namespace: case.namespace.clone(),
            objects: case.objects(&workload).map_err(CaseError::at(path))?,
        };
        let (actual, mutated) = tester.outcome(&workload);
        let usage = tester.configured.take_usage();
        let on_difference = on_difference(actual.error.is_some());
        let result = TestResult::of_case(path, case.expect.as_ref(), &actual, usage, on_difference)?;
        self.report.0.push(result);
        self.has_cases = true;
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

    /// Runs the rules for supervisors, if a scenario has shown the guest a view.
    pub fn run_supervisor_conformance(&mut self) {
        if self.shown.iter().any(|shown| !shown.views.is_empty()) {
            self.report.0.extend(supervisor_conformance::run(&self.shown));
        }
    }
}
