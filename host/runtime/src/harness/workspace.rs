//! For the `#[test]`s of this workspace's own guests.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use rayprism_api::Json;

use super::builtins::Builtins;
use super::report::Report;
use super::{mode, policy};
use crate::compile::Compiler;
use crate::engine::Runtime;
use crate::limits::Limits;
use crate::permissions::Permissions;
use crate::revision::Revision;

/// Returns where the build left the component of one of this workspace's guest packages.
pub fn workspace_component(package: &str) -> PathBuf {
    Path::new(env!("RAYPRISM_COMPONENTS")).join(format!("{package}.wasm"))
}

/// Panics with the report unless the mode passes its cases, and the scenarios beside them. `RAYPRISM_BLESS=1` blesses
/// the cases.
pub fn assert_passes(component: &Path, cases: &Path) {
    assert_no_failures(component, test_mode(component, cases));
}

/// Panics with the report unless the policy passes its cases, and the scenarios beside them. `RAYPRISM_BLESS=1` blesses
/// the cases.
pub fn assert_policy_passes(component: &Path, cases: &Path) {
    assert_no_failures(component, test_policy(component, cases));
}

fn test_mode(component: &Path, cases: &Path) -> Result<Report, Box<dyn Error>> {
    let bytes = fs::read(component)?;
    let runtime = Runtime::new()?;
    let compiler = Compiler::InProcess;
    let module = runtime.load(&bytes, &Limits::default(), &compiler)?;
    let revision = Revision::new(Arc::new(module), &Json::default(), Permissions::default());
    let builtins = Builtins::new(&runtime, &compiler);
    Ok(mode::run(&revision, None, &builtins, cases, is_blessing())?)
}

fn test_policy(component: &Path, cases: &Path) -> Result<Report, Box<dyn Error>> {
    let bytes = fs::read(component)?;
    let limits = Limits::default();
    let runtime = Runtime::new()?;
    let compiler = Compiler::InProcess;
    let module = runtime.load_policy(&bytes, &limits, &compiler)?;
    let builtins = Builtins::new(&runtime, &compiler);
    Ok(policy::run_policy(
        &Arc::new(module),
        limits,
        &builtins,
        cases,
        is_blessing(),
    )?)
}

fn is_blessing() -> bool {
    env::var_os("RAYPRISM_BLESS").is_some_and(|value| value != "0")
}

fn assert_no_failures(component: &Path, report: Result<Report, Box<dyn Error>>) {
    match report {
        Ok(report) => assert!(report.failures() == 0, "\n{report}"),
        Err(error) => panic!("cannot test {}: {error}", component.display()),
    }
}
