//! The flags and the steps that the `test` and `drive` commands have in both roles.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rayprism_runtime::Role;
use rayprism_runtime::harness::{Builtins, Report};

use super::build::build;
use crate::local::Host;
use crate::output::print;

/// The cases that `test` runs.
#[derive(clap::Args)]
pub struct CaseFolder {
    /// The folder of case files, each of which has an input and the expected answer. The scenarios in the folder
    /// `scenarios` beside it are played too
    #[arg(long, value_name = "FOLDER", default_value = "cases")]
    pub cases: PathBuf,
    /// Accept the actual answers: rewrite each case file to expect them
    #[arg(long)]
    pub bless: bool,
}

/// The case or the scenario that `drive` runs.
#[derive(clap::Args)]
pub struct CaseFile {
    /// The case file, or the scenario
    pub case: PathBuf,
    /// Accept the actual answer: rewrite the case file to expect it
    #[arg(long)]
    pub bless: bool,
}

/// Returns the path that the user gave, or else builds the guest in the current folder.
pub fn component_to_test(host: &Host, role: Role, given: Option<PathBuf>) -> Result<PathBuf> {
    match given {
        Some(path) => Ok(path),
        None => build(host, role),
    }
}

/// Returns the built-in guests for scenarios, which come through the host's cache of compiled code.
pub fn builtins(host: &Host) -> Builtins<'_> {
    Builtins::new(&host.runtime, &host.compiler)
}

/// Prints the results of a test run, and returns the command's exit code.
pub fn print_report(report: &Report) -> Result<ExitCode> {
    print(report)?;
    if report.failures() > 0 {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
