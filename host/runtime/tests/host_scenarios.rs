//! Scenarios with the built-in guests, and how the harness finds and reports them.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rayprism_runtime::harness::{self, Builtins, CaseError, Report};
use rayprism_runtime::{Compiler, Limits, Role, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the runtime starts"));

/// Runs the tests in a guest's folder on the built-in policy `Defaults`, which changes nothing without a config.
fn test_defaults(folder: &Path) -> Result<Report, CaseError> {
    let compiler = Compiler::InProcess;
    let limits = Limits::default();
    let component = Role::Policy.builtin("Defaults").expect("Defaults is built in");
    let module = RUNTIME
        .load_policy(component, &limits, &compiler)
        .expect("Defaults loads");
    let builtins = Builtins::new(&RUNTIME, &compiler);
    harness::run_policy(&Arc::new(module), limits, &builtins, &folder.join("cases"), true)
}

/// Tests `Defaults` on one scenario and no cases, with blessing asked for, and checks that the file stays as it is.
fn play(text: &str) -> Result<Report, CaseError> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let path = folder.path().join("scenarios/life.yaml");
    fs::create_dir(folder.path().join("scenarios")).expect("the folder is made");
    fs::write(&path, text).expect("the scenario is written");
    let report = test_defaults(folder.path());
    assert_eq!(fs::read_to_string(&path).expect("the scenario is read"), text);
    report
}

#[test]
fn each_built_in_mode_lives_as_on_a_cluster() {
    let report = test_defaults(Path::new("tests")).unwrap();
    assert!(report.failures() == 0 && report.0.len() >= 4, "\n{report}");
}

#[test]
fn a_failure_names_the_file_and_the_step_and_is_never_blessed() {
    let report = play("\u{feff}steps:\r\n- clusterReady\r\n- expect: {phase: Complete}\r\n").unwrap();
    let printed = report.to_string();
    assert_eq!((report.0.len(), report.failures()), (1, 1), "{printed}");
    for part in ["life.yaml, step 2 (expect)", r#"expected "Complete", got "Running""#] {
        assert!(printed.contains(part), "{printed}");
    }
}

#[test]
fn a_built_in_policy_stands_beside_the_guest() {
    let text = "
policies: [{name: registry, builtin: Images, config: {allowedPrefixes: [example.com/]}}]
steps: [expect: {phase: ValidationFailed, message: RayPolicy registry, cluster: absent}]";
    let report = play(text).unwrap();
    assert!(report.failures() == 0, "\n{report}");
}

#[test]
fn a_file_that_cannot_be_played_is_an_error() {
    for (text, cause) in [
        ("", "must hold one YAML document"),
        ("config: {}", "steps: must be a list"),
        (
            "{policies: [{name: a, builtin: None}], steps: [expect: {gone: false}]}",
            "no built-in policy None",
        ),
        (
            "{policy: {ordre: 1}, steps: [expect: {gone: false}]}",
            "ordre: unknown field",
        ),
    ] {
        let error = play(text).unwrap_err().to_string();
        assert!(error.contains("life.yaml") && error.contains(cause), "{error}");
    }
}
