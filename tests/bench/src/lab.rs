//! The local cluster, from outside and from within.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Its standard output. What it says of errors is shown only if it fails.
pub fn run(program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = Command::new(&program).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", program.as_ref().display()))?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

pub fn command(arguments: &[&str]) -> Result<Vec<u8>> {
    run(workspace().join("tests/lab/lab"), arguments)
}

pub fn command_for(ray_version: &str, arguments: &[&str]) -> Result<Vec<u8>> {
    let (setting, lab) = (
        format!("RAYPRISM_LAB_RAY={ray_version}"),
        workspace().join("tests/lab/lab"),
    );
    run("env", &[&[&setting, &*lab.to_string_lossy()], arguments].concat())
}

/// One of the running lab's files.
pub fn file(name: &str) -> Result<PathBuf> {
    Ok(Path::new(&std::env::var("RAYPRISM_LAB").context("a trial runs only inside the local cluster")?).join(name))
}
