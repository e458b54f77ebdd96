//! What the author of a mode or a policy does, outside this repository.

use std::fs;

use rayprism_api::object::Kind;
use serde_json::json;

use crate::lab::{Lab, assert_contains, stdout};
use crate::manifests::*;
use crate::manual::Page;
use crate::paths::workspace;
use crate::restoration::released;

/// A compiler would starve other tests' Ray Pods until those time out.
fn compiling_lab(name: &str) -> Lab {
    let mut lab = Lab::alone(name);
    lab.start_operator(&[]);
    lab
}

/// Runs shell text in the test's folder. Its `install` concerns only the test's own namespace and operator.
fn run(lab: &Lab, script: &str) -> String {
    let confined = r#"rayprism() {
      if [[ $1 =~ mode|policy && $2 == install ]]; then set -- "$@" --only-namespace "$NS"; fi
      if [[ $1 =~ mode|policy && $2 =~ install|capture|diff ]]; then set -- "$@" --operator-namespace "$NS"; fi
      command rayprism "$@"
    }"#;
    let mut bash = lab.command("bash");
    bash.args(["-euo", "pipefail", "-c", &format!("{confined}\n{script}")])
        .env("NS", &lab.namespace);
    // The scaffolds share their dependencies' builds.
    stdout(
        bash.env("CARGO_TARGET_DIR", workspace().join("target/scaffolds"))
            .output()
            .unwrap(),
    )
}

fn follow_tutorial(lab: &Lab, page: &str) -> String {
    run(lab, &Page::named(page).script())
}

#[test]
fn the_policy_tutorial_works_as_written() {
    let lab = compiling_lab("policy-tutorial");
    let output = follow_tutorial(&lab, "writing-a-policy.md");
    for part in [
        "/etc is not allowed",
        "\nrefused\n",
        "0 violation(s)",
        "runs NoHostPaths 0.1.0",
    ] {
        assert_contains(&output, part);
    }
    assert_contains(
        &lab.job_in("snoop", "ValidationFailed")["status"]["message"],
        "volumes[0].hostPath.path: /etc is not allowed",
    );
}

#[test]
#[ignore = "long: make test-long runs it"]
fn fresh_policies_pass_their_cases() {
    let lab = compiling_lab("fresh-policies");
    run(
        &lab,
        "rayprism policy new Plain; cd Plain; cargo test; rayprism render job.yaml --policy policy.yaml",
    );
    run(
        &lab,
        "rayprism policy new Fork --from Defaults
         cd Fork
         rayprism policy test
         rayprism policy inspect dist/policy.wasm | grep Fork",
    );
    run(
        &lab,
        "rayprism policy new Python --lang python; cd Python; rayprism policy test",
    );
}

#[test]
fn the_tutorial_works_as_written() {
    let lab = compiling_lab("tutorial");
    assert_contains(follow_tutorial(&lab, "writing-a-mode.md"), "serves GreetingMode 0.1.0");
    assert_contains(lab.ray_log(&lab.job_succeeds("greeted")), "Hello, world");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_fresh_python_mode_runs_a_job() {
    let lab = compiling_lab("python");
    run(
        &lab,
        "rayprism mode new PyMode --lang python
         cd PyMode
         rayprism mode test
         rayprism mode install dist/mode.wasm
         kubectl apply -f job.yaml",
    );
    lab.job_succeeds("hello");
}

#[test]
fn the_python_tutorial_works_as_written() {
    let lab = compiling_lab("python-tutorial");
    let output = follow_tutorial(&lab, "python.md");
    for part in ["2 failed", "serves GreetingMode 0.1.0", "\nHello, world\n"] {
        assert_contains(&output, part);
    }
}

#[test]
fn a_released_python_scaffold_builds_and_passes_its_cases() {
    let lab = Lab::alone("old-python");
    // This one is written on the bindings alone. `guests/tests` has those that use the SDK.
    let scaffold = released::named("ddb3db2").0.join("scaffolds/PythonMode");
    stdout(lab.command("cp").arg("-R").arg(scaffold).arg(".").output().unwrap());
    run(&lab, "cd PythonMode; rayprism mode test");
}

#[test]
fn a_mode_whose_state_never_settles_fails_conformance() {
    let lab = Lab::alone("restless");
    lab.rayprism(&["mode", "new", "Restless"]);
    let source = lab.folder.path().join("Restless/src/lib.rs");
    let saves_the_time = "Ok(Plan { state: snapshot.now.to_string(), ..http::plan(snapshot, request)? })";
    fs::write(
        &source,
        fs::read_to_string(&source)
            .unwrap()
            .replace("http::plan(snapshot, request)", saves_the_time),
    )
    .unwrap();
    let report = run(&lab, "cd Restless; ! rayprism mode test --bless");
    assert_contains(&report, "FAIL conformance: settles on a state");
    assert_contains(&report, " 1 failed");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn fresh_rust_modes_pass_their_cases_and_run_a_job() {
    let lab = compiling_lab("rust");
    run(
        &lab,
        "rayprism mode new Fork --from K8sJobMode; cd Fork; rayprism mode test",
    );
    run(
        &lab,
        "rayprism mode new Plain
         cd Plain
         cargo test
         rayprism mode install dist/mode.wasm
         kubectl apply -f job.yaml",
    );
    lab.job_succeeds("hello");
}

pub fn a_released_guest_replaces_k8s_job_mode_in_one_namespace(lab: &Lab) {
    let mut neighbour = lab.neighbour("neighbour");
    neighbour.start_operator(&[]);
    lab.apply(&job_on_shared(
        "before",
        "K8sJobMode",
        &format!("{UNTIL_RELEASED}; echo team=$TEAM."),
    ));
    lab.job_running("before");
    let config = json!({"team": "vision", "maxGpus": 1});
    let guest = released::named("ddb3db2").0.join("guests/team-policy/mode.wasm");
    let status = lab.apply_mode("K8sJobMode", json!({"source": {"file": guest}, "config": config}));

    let mut greedy = unschedulable(with_workers(2));
    greedy["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] =
        json!(1);
    let greedy = job("greedy", "K8sJobMode", "true", greedy);
    lab.apply(&list([
        job_on_shared("after", "K8sJobMode", "echo team=$TEAM."),
        greedy.clone(),
    ]));
    neighbour.apply(&greedy);
    assert_contains(
        &lab.job_in("greedy", "ValidationFailed")["status"]["message"],
        "may grow to 2 GPUs; the cap is 1",
    );
    assert_ne!(
        crate::lab::record(&neighbour.job_in("greedy", "Initializing"))["revision"],
        status["revision"]
    );

    lab.release();
    assert_contains(lab.ray_log(&lab.job_succeeds("after")), "team=vision.");
    assert_contains(lab.ray_log(&lab.job_succeeds("before")), "team=.");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_archive_example_saves_the_log_however_the_attempt_ends() {
    let lab = Lab::new("archive");
    let archive = tempfile::tempdir().unwrap();
    fs::set_permissions(&archive, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let config = json!({"volume": {"hostPath": {"path": archive.path()}}});
    lab.apply_mode(
        "ArchiveMode",
        json!({"source": {"file": component("archive")}, "config": config, "gracePeriodSeconds": 120}),
    );

    for (name, ending, phase) in [
        ("finished", None, "Complete"),
        ("deadline", Some(json!({"activeDeadlineSeconds": 1})), "Failed"),
        ("suspended", Some(json!({"suspend": true})), "Suspended"),
    ] {
        lab.apply(
            &job(name, "ArchiveMode", UNTIL_RELEASED, head_only())
                .with(json!({"jobId": name, "shutdownAfterJobFinishes": true})),
        );
        lab.job_running(name);
        match ending {
            Some(change) => lab.patch("rayjob", name, json!({"spec": change})),
            None => lab.release(),
        }
        lab.job_in(name, phase);
        lab.until_true("the cluster to go", || {
            lab.list(&Kind::RAY_CLUSTER).is_empty() && lab.pods("head").is_empty()
        });
        assert_contains(
            fs::read_to_string(archive.path().join(format!("{name}.log"))).unwrap(),
            "started\n",
        );
    }
}
