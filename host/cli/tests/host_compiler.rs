//! Tests the compilation of guests in a child process, which is this binary.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rayprism_runtime::{Compiler, Limits, LoadError, Module, Runtime, builtin};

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
    std::fs::set_permissions(&cache, PermissionsExt::from_mode(0o777)).unwrap();
    assert!(matches!(
        load("/no/compiler", Some(cache.path()), AMPLE),
        Err(LoadError::Internal(_))
    ));
}
