//! The results of a guest's tests, and how they are printed.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::case_file::{self, CaseError, diff};
use crate::call::Usage;

const NOT_BLESSED: &str = "The case is not blessed, since the guest has failed. Mend the guest, or if this error is \
                           what the case is about, write it under `expect` yourself.";

/// The results of a guest's cases and scenarios, and then those of the conformance rules.
#[derive(Debug, Default)]
pub struct Report(pub Vec<TestResult>);

/// The result of one case, scenario or conformance rule.
#[derive(Debug)]
pub struct TestResult {
    pub name: String,
    /// The error is a diff, or what else went wrong.
    pub result: Result<(), String>,
    /// The usage of the costliest call.
    pub usage: Usage,
    /// This is set if the test's file has been blessed.
    pub rewritten: Option<Rewrite>,
}

/// How a case file's expectation has changed.
#[derive(Debug)]
pub struct Rewrite {
    pub path: PathBuf,
    pub diff: String,
}

/// What to do with a case whose outcome is not the one that it expects.
#[derive(Clone, Copy)]
pub(super) enum OnDifference {
    Fail,
    Bless,
    /// Fails, and says that blessing was asked for in vain.
    RefuseFault,
}

impl OnDifference {
    pub fn bless_if(bless: bool) -> Self {
        if bless { Self::Bless } else { Self::Fail }
    }
}

/// One try of a conformance rule.
pub(super) struct Trial {
    pub result: Result<(), String>,
    pub usage: Usage,
}

/// Keeps the usage of a call that has failed, or else of the costliest.
pub(super) fn keep_costliest(kept: &mut Usage, latest: &Usage, has_failed: bool) {
    if has_failed || latest.fuel > kept.fuel {
        kept.clone_from(latest);
    }
}

impl Report {
    /// Counts the tests that failed.
    pub fn failures(&self) -> usize {
        self.0.iter().filter(|test| test.result.is_err()).count()
    }
}

impl TestResult {
    /// Compares the outcome of the case at `path` with the one that it expects. If they differ, the case fails with a
    /// diff, or under `OnDifference::Bless` its file is rewritten and it passes.
    pub(super) fn of_case<T: PartialEq + Serialize>(
        path: &Path,
        expected: Option<&T>,
        actual: &T,
        usage: Usage,
        on_difference: OnDifference,
    ) -> Result<Self, CaseError> {
        let mut result = Ok(());
        let mut rewritten = None;
        if let Some(difference) = diff(expected, actual, ["expected", "actual"]) {
            match on_difference {
                OnDifference::Fail => result = Err(difference),
                OnDifference::RefuseFault => result = Err(format!("{difference}{NOT_BLESSED}")),
                OnDifference::Bless => {
                    case_file::bless(path, actual)?;
                    rewritten = Some(Rewrite {
                        path: path.to_owned(),
                        diff: difference,
                    });
                }
            }
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name,
            result,
            usage,
            rewritten,
        })
    }

    /// Judges a conformance rule by its worst trial: one that failed, or else the costliest.
    ///
    /// A rule that could not be tried at all fails with the message `if_untried`.
    pub(super) fn of_rule(rule: &str, trials: impl Iterator<Item = Trial>, if_untried: &str) -> Self {
        let worst = trials.max_by_key(|trial| (trial.result.is_err(), trial.usage.fuel));
        let Trial { result, usage } = worst.unwrap_or_else(|| Trial {
            result: Err(if_untried.to_owned()),
            usage: Usage::default(),
        });
        let name = format!("conformance: {rule}");
        Self {
            name,
            result,
            usage,
            rewritten: None,
        }
    }

    fn print(&self, formatter: &mut fmt::Formatter<'_>, name_width: usize) -> fmt::Result {
        let Self {
            name, result, usage, ..
        } = self;
        let status = if result.is_ok() { "ok" } else { "FAIL" };
        let fuel = usage.fuel;
        let memory = usage.peak_memory_bytes.div_ceil(1024);
        writeln!(
            formatter,
            "{status:4} {name:name_width$}  {fuel:>10} fuel  {memory:>6} KiB"
        )?;

        if let Err(failure) = result {
            for line in failure.lines() {
                writeln!(formatter, "     {line}")?;
            }
            for (level, line) in &usage.log {
                writeln!(formatter, "     guest {level}: {line}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name_width = self.0.iter().map(|test| test.name.len()).max().unwrap_or(0);
        for test in &self.0 {
            test.print(formatter, name_width)?;
        }
        let failed = self.failures();
        let passed = self.0.len() - failed;
        write!(formatter, "{passed} passed, {failed} failed")
    }
}
