"""One mode and one policy, written in each language, against the case files of the ones in Rust."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GUESTS = Path(__file__).parents[1]
RELEASES = GUESTS.parent / "tests/released"
PROBES = Path(__file__).with_name("probes")
RAYPRISM = os.environ.get("RAYPRISM", "rayprism")
SUFFIX = {"python": "py", "typescript": "ts"}
EXAMPLE = {"mode": "staged", "policy": "defaults"}
CASES = {"mode": GUESTS / "examples/staged/cases", "policy": GUESTS / "policies/defaults/cases"}
IN_RUST = {"mode": GUESTS.parent / "target/guests/components/staged-mode.wasm", "policy": "Defaults"}
OWN_TESTS = {"python": [sys.executable, "-m", "pytest", "-v"], "typescript": ["npm", "test"]}
# A misspelt call, which the type checker lets through.
CRASH = {"python": "snapshot.reqest()", "typescript": "(snapshot as any).reqest()"}

# What `mode test` and `policy test` print when a probe misbehaves.
FAULTS = {
    "python": {
        "raise": ["Traceback (most recent call last)", 'File "app.py", line', "ValueError: no cheese"],
        "wrong-type": ["a plan's state must be a str, not 5"],
        "clock": ["a guest has no clock"],
        "file": ["a guest has no files"],
        "import": ["wave is not in the component"],
    },
    "typescript": {
        "raise": ["RangeError: no cheese", "  at "],
        "wrong-type": ["a plan's state must be a string, not 5"],
    },
}

each_role = pytest.mark.parametrize("role", EXAMPLE)
each_language = pytest.mark.parametrize("language", SUFFIX)


def run(folder, *command, status=0, env=None):
    """Runs a command, checks its exit status, and returns all that it printed."""
    done = subprocess.run(command, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == status, done.stdout
    return done.stdout


def scaffold(folder, role, language, *flags):
    """Starts a project with `mode new` or `policy new`, and returns its folder."""
    run(folder, RAYPRISM, role, "new", "Fresh", "--lang", language, *flags)
    if language == "typescript":
        # This stands in for `npm ci`, which `scripts/with node` has run on the same lock file.
        (folder / "Fresh/node_modules").symlink_to(Path(shutil.which("jco")).parents[1])
    return folder / "Fresh"


def ported(folder, role, language):
    """Makes a project with the role's example inside its probe, and with the cases of the same guest in Rust."""
    project = scaffold(folder, role, language)
    suffix = SUFFIX[language]
    shutil.copy(GUESTS / language / f"examples/{EXAMPLE[role]}.{suffix}", project / f"example.{suffix}")
    shutil.copy(PROBES / role / f"app.{suffix}", project)
    shutil.rmtree(project / "cases")
    shutil.copytree(CASES[role], project / "cases")
    shutil.copy(PROBES / role / "every-field.yaml", project / "cases")
    if role == "policy":
        add_supervisor(project, language)
    return project


def add_supervisor(project, language):
    """Adds the part of the policy's probe that supervises, with its case, its scenario and its own test."""
    of_others = {"python": ["*.ts"], "typescript": ["*.py", "*.py.in"]}[language]
    shutil.copytree(PROBES / "supervisor", project, ignore=shutil.ignore_patterns(*of_others), dirs_exist_ok=True)
    # Under its real name, pytest would also run this test where it lies.
    for test in project.glob("test_*.py.in"):
        test.rename(test.with_suffix(""))


def assert_each_case_ran(project, output):
    cases = [*(project / "cases").iterdir(), *project.glob("scenarios/*")]
    assert cases
    assert [case.stem for case in cases if case.stem not in output] == []


def faulty_case(role, probe):
    """Makes a case that has the probe misbehave in that way."""
    if role == "mode":
        return {"snapshot": {"job": {"metadata": {"annotations": {"staged.example/command": "true", "probe": probe}}}}}
    metadata = {"name": "a", "labels": {"probe": probe}}
    spec = {"clusterSelector": {"ray.io/cluster": "a"}}
    return {"resource": {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": spec}}


@each_role
@each_language
def test_the_component_passes_the_cases_and_says_what_goes_wrong(tmp_path, role, language):
    project = ported(tmp_path, role, language)
    assert_each_case_ran(project, run(project, RAYPRISM, role, "test"))

    faults = FAULTS[language] if role == "mode" else {"raise": FAULTS[language]["raise"]}
    (project / "faults").mkdir()
    for probe in faults:
        (project / f"faults/{probe}.yaml").write_text(json.dumps(faulty_case(role, probe)))
    report = run(project, RAYPRISM, role, "test", f"dist/{role}.wasm", "--cases", "faults", status=1)
    expected = [part for parts in faults.values() for part in parts] + ["guest INFO: about to fail"]
    assert [part for part in expected if part not in report] == [], report


@each_role
def test_the_component_in_rust_passes_the_cases(role):
    assert " 0 failed" in run(GUESTS, RAYPRISM, role, "test", IN_RUST[role], "--cases", CASES[role])


@each_role
@each_language
def test_the_cases_pass_with_no_build(tmp_path, role, language):
    project = ported(tmp_path, role, language)
    output = run(project, *OWN_TESTS[language])
    assert_each_case_ran(project, output)
    if role == "policy":
        assert "every_field_of_a_view_and_of_the_actions" in output


@each_language
def test_blessing_shows_what_it_rewrites_and_saves_no_fault(tmp_path, language):
    project = scaffold(tmp_path, "mode", language)
    app = project / f"app.{SUFFIX[language]}"
    case = project / "cases/ready.yaml"
    blessing = {**os.environ, "RAYPRISM_BLESS": "1"}
    source = app.read_text()
    expectation = case.read_text()

    app.write_text(source.replace("snapshot.request()", CRASH[language]))
    assert "reqest" in run(project, *OWN_TESTS[language], env=blessing, status=1)
    assert case.read_text() == expectation

    app.write_text(source)
    case.write_text(expectation.replace("phase: Running", "phase: Waiting"))
    output = run(project, *OWN_TESTS[language], env=blessing)
    assert "rewrote" in output and "ready.yaml" in output and "phase: Waiting" in output
    assert "phase: Waiting" not in case.read_text()


@each_language
def test_a_project_with_only_a_scenario_runs_it(tmp_path, language):
    project = scaffold(tmp_path, "mode", language)
    shutil.rmtree(project / "cases")
    (project / "scenarios").mkdir()
    scenario = project / "scenarios/story.yaml"
    scenario.write_text("steps: [clusterReady, driverSucceeds, {expect: {phase: Complete}}]")
    assert "story" in run(project, *OWN_TESTS[language])
    scenario.write_text("steps: [clusterReady, driverFails, {expect: {phase: Complete}}]")
    assert "Failed" in run(project, *OWN_TESTS[language], status=1)


@each_role
@each_language
def test_a_fresh_project_is_short_and_passes_its_own_tests(tmp_path, role, language):
    project = scaffold(tmp_path, role, language)
    assert len((project / f"app.{SUFFIX[language]}").read_text().splitlines()) < 30
    assert_each_case_ran(project, run(project, *OWN_TESTS[language]))


@pytest.mark.long
@each_role
@each_language
def test_a_fresh_project_builds_and_passes_its_cases(tmp_path, role, language):
    project = scaffold(tmp_path, role, language)
    assert_each_case_ran(project, run(project, RAYPRISM, role, "test"))


def released(pattern):
    """Runs a test once for each released file that matches, as its argument `path`."""
    paths = sorted(RELEASES.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(RELEASES)))


def role_of(name):
    return "policy" if name.endswith("Policy") else "mode"


@released("*/interpreted/*.wasm.gz")
def test_a_released_component_passes_its_released_cases(tmp_path, path):
    name = path.name.removesuffix(".wasm.gz")
    project = path.parents[1] / "scaffolds" / name
    (tmp_path / "guest.wasm").write_bytes(gzip.decompress(path.read_bytes()))
    report = run(tmp_path, RAYPRISM, role_of(name), "test", "guest.wasm", "--cases", project / "cases")
    assert_each_case_ran(project, report)


def language_of(path):
    return "python" if path.suffix == ".py" else "typescript"


def with_todays_sdk(folder, path):
    """Copies the released project that has this file, and gives it the SDK of a new one."""
    language = language_of(path)
    today = scaffold(folder, role_of(path.parent.name), language)
    project = shutil.copytree(path.parent, folder / "Released")
    for name in ["rayprism_sdk"] if language == "python" else ["sdk", "node_modules"]:
        (today / name).rename(project / name)
    return project


@released("*/scaffolds/*/*cases*.*")
def test_a_released_scaffold_passes_its_own_tests_with_todays_sdk(tmp_path, path):
    project = with_todays_sdk(tmp_path, path)
    assert_each_case_ran(project, run(project, *OWN_TESTS[language_of(path)]))


@pytest.mark.long
@released("*/scaffolds/*Policy/*cases*.*")
def test_a_released_policy_builds_on_its_own_wit_with_todays_sdk(tmp_path, path):
    project = with_todays_sdk(tmp_path, path)
    assert_each_case_ran(project, run(project, RAYPRISM, "policy", "test"))


@pytest.mark.parametrize("mode", ["HTTPMode", "InteractiveMode", "K8sJobMode", "SidecarMode"])
def test_a_python_project_starts_from_a_built_in_mode(tmp_path, mode):
    project = scaffold(tmp_path, "mode", "python", "--from", mode)
    assert 'describe("Fresh"' in (project / "app.py").read_text()
    assert_each_case_ran(project, run(project, *OWN_TESTS["python"]))


@pytest.mark.long
def test_a_python_policy_on_the_bindings_alone_still_builds(tmp_path):
    project = scaffold(tmp_path, "policy", "python")
    shutil.rmtree(project / "rayprism_sdk")
    shutil.copy(PROBES / "policy/on_bindings.py", project / "app.py")
    assert_each_case_ran(project, run(project, RAYPRISM, "policy", "test"))


def test_the_typescript_sdk_passes_its_own_tests(tmp_path):
    project = scaffold(tmp_path, "policy", "typescript")
    shutil.copy(GUESTS / "typescript/tests/sdk.test.ts", project)
    assert "each change sees those before it" in run(project, "npm", "test")


def test_a_case_that_differs_fails_under_node(tmp_path):
    project = scaffold(tmp_path, "policy", "typescript")
    (project / "app.ts").write_text((project / "app.ts").read_text().replace("Rename it", "Change it"))
    assert "+  message: has a forbidden name. Change it" in run(project, "npm", "test", status=1)


def test_a_type_error_stops_a_typescript_build(tmp_path):
    project = scaffold(tmp_path, "mode", "typescript")
    (project / "app.ts").write_text((project / "app.ts").read_text().replace("setEnv(name, value)", "setEnv(name, 1)"))
    output = run(project, RAYPRISM, "mode", "build", status=1)
    assert "app.ts" in output and "error TS2345" in output
    assert not (project / "dist/mode.wasm").exists()


@pytest.mark.parametrize(("language", "remedy"), [("python", "pip install componentize-py"), ("typescript", "npm ci")])
def test_a_missing_tool_is_named_with_how_to_get_it(tmp_path, language, remedy):
    run(tmp_path, RAYPRISM, "mode", "new", "Bare", "--lang", language)
    output = run(tmp_path / "Bare", shutil.which(RAYPRISM), "mode", "build", status=1, env={"PATH": str(tmp_path)})
    assert "is not installed" in output and remedy in output


def test_the_lock_file_names_no_registry():
    packages = json.loads((GUESTS / "typescript/package-lock.json").read_text())["packages"]
    assert len(packages) > 1
    assert [name for name, package in packages.items() if "resolved" in package] == []
