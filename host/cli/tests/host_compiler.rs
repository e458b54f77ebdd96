//! Tests the compilation of guests in a child process, which is this binary.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use rayprism_api::Json;
use rayprism_runtime::{Compiler, Limits, LoadError, Module, Permissions, Revision, Runtime, builtin};

const PROGRAM: &str = env!("CARGO_BIN_EXE_rayprism");
const AMPLE: Duration = Duration::from_secs(120);

/// Loads the first built-in mode, with `program` as its compiler.
fn load(program: &str, cache: Option<&Path>, compile_timeout: Duration) -> Result<Module, LoadError> {
    let compiler = Compiler::Child {
        program: program.into(),
        cache: cache.map(Path::to_owned),
    };
    let limits = Limits {
        compile_timeout,
        ..Limits::default()
    };
    let (_name, component) = builtin::MODES[0];
    Runtime::new().unwrap().load(component, &limits, &compiler)
}

#[test]
fn a_compiler_that_takes_too_long_is_ended() {
    assert!(matches!(
        load(PROGRAM, None, Duration::from_millis(1)),
        Err(LoadError::TooSlow(_))
    ));
    assert_eq!(load(PROGRAM, None, AMPLE).unwrap().descriptor.name, builtin::MODES[0].0);
}

#[test]
fn compiled_code_is_reused_only_from_a_folder_that_nobody_else_can_write() {
    let cache = tempfile::tempdir().unwrap();
    load(PROGRAM, Some(cache.path()), AMPLE).unwrap();
    assert!(load("/no/compiler", Some(cache.path()), AMPLE).is_ok());
    fs::set_permissions(&cache, PermissionsExt::from_mode(0o777)).unwrap();
    assert!(matches!(
        load("/no/compiler", Some(cache.path()), AMPLE),
        Err(LoadError::Internal(_))
    ));
}

#[test]
fn a_cached_file_that_others_can_write_is_not_used() {
    let cache = tempfile::tempdir().unwrap();
    load(PROGRAM, Some(cache.path()), AMPLE).unwrap();
    fs::set_permissions(only_file_in(cache.path()), PermissionsExt::from_mode(0o666)).unwrap();
    assert!(matches!(
        load("/no/compiler", Some(cache.path()), AMPLE),
        Err(LoadError::Internal(_))
    ));
}

#[test]
#[cfg(target_os = "linux")]
fn compiled_code_is_mapped_from_a_file_that_has_no_name() {
    let cache = tempfile::tempdir().unwrap();
    let module = load(PROGRAM, Some(cache.path()), AMPLE).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let folder = cache.path().canonicalize().unwrap();
    let ours: Vec<_> = maps
        .lines()
        .filter(|line| line.contains(folder.to_str().unwrap()))
        .collect();
    assert!(ours.iter().any(|line| line.contains(" r-xp ")), "{maps}");
    assert!(ours.iter().all(|line| line.ends_with("(deleted)")), "{maps}");

    // If the cached file itself were mapped, this would end the process at the next call.
    fs::write(only_file_in(cache.path()), "").unwrap();
    let revision = Revision::new(module.into(), &Json::default(), Permissions::default());
    assert_eq!(revision.config_violations(builtin::MODES[0].0), []);
}

/// Runs `policy build` with an empty cache, and with a componentize-py that only copies `component`.
fn build_policy(project: &Path, component: &[u8], flags: &[&str]) -> Output {
    fs::write(project.join("app.py"), "").unwrap();
    fs::write(project.join("made.wasm"), component).unwrap();
    let tool = project.join("componentize-py");
    fs::write(&tool, "#!/bin/sh\nfor last; do :; done\ncp made.wasm \"$last\"\n").unwrap();
    fs::set_permissions(tool, PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new(PROGRAM);
    command.args(["policy", "build"]).args(flags).current_dir(project);
    command.env("PATH", format!("{}:/usr/bin:/bin", project.display()));
    command.env("RAYPRISM_CACHE", project.join("cache")).output().unwrap()
}

#[test]
fn a_build_that_compiles_too_slowly_is_kept_and_a_broken_one_is_not() {
    let project = tempfile::tempdir().unwrap();
    let built = project.path().join("dist/policy.wasm");
    // Compiling this many functions takes far longer than a second.
    let function = "(func (param i32) (result i32) local.get 0 i32.load i32.load i32.load)";
    let slow = wat::parse_str(format!(
        "(component (core module (memory 1) {}))",
        function.repeat(100_000)
    ))
    .unwrap();

    let output = build_policy(project.path(), &slow, &["--compile-seconds", "1"]);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(
        said.contains("kept for `rayprism policy test dist/policy.wasm`"),
        "{said}"
    );
    assert!(said.contains("than 1 s; allow more with --compile-seconds"), "{said}");
    assert!(fs::read(&built).unwrap() == slow);

    assert!(!build_policy(project.path(), b"not a component", &[]).status.success());
    assert!(fs::read(&built).unwrap() == slow);
}

fn only_file_in(folder: &Path) -> PathBuf {
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    let [file] = files.try_into().unwrap();
    file
}
