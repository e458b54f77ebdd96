"""Cases fail under pytest when they should."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rayprism_sdk import Mode, Phase, Plan, Status, testing
from rayprism_sdk.builtin import http

READY = Path(__file__).parents[2] / "http/cases/ready.yaml"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}}


def mode_of(reconcile):
    return Mode(http.describe("Tested", "0").creates("v1", "Secret"), reconcile=reconcile)


@pytest.fixture
def case(tmp_path):
    return Path(shutil.copy(READY, tmp_path))


def test_another_plan_fails_with_a_diff_until_it_is_blessed(case, monkeypatch):
    mode = mode_of(lambda _: Plan.hold(Status(Phase.INITIALIZING)))
    with pytest.raises(AssertionError, match=r"\+  cluster: hold"):
        testing.assert_passes(mode, case)
    with monkeypatch.context() as patched:
        patched.setenv("RAYPRISM_BLESS", "1")
        with pytest.warns(testing.CaseRewritten, match=r"(?s)ready.yaml.*\+ +cluster: hold"):
            testing.assert_passes(mode, case)
    testing.assert_passes(mode, case)
    assert case.read_text().startswith("# The host is asked to submit.")


def test_an_exception_is_an_error_with_its_traceback_and_its_cause():
    def reconcile(snapshot):
        try:
            return snapshot.job["nothing"]
        except KeyError as error:
            raise ValueError("no cheese") from error

    with pytest.raises(AssertionError) as raised:
        testing.assert_passes(mode_of(reconcile), READY)
    for part in ['File "test_testing.py", line', "in reconcile", "KeyError: 'nothing'", "ValueError: no cheese"]:
        assert part in str(raised.value)
    assert isinstance(raised.value.__cause__, ValueError)


def test_the_plan_check_applies_as_the_submission_mode_allows(case, tmp_path):
    mode = mode_of(lambda snapshot: http.plan(snapshot).apply(SECRET))
    under = tmp_path / "mode.yaml"
    under.write_text("kind: SubmissionMode\nspec: {mode: Tested}")
    with pytest.raises(AssertionError, match="not among the mode's allowedKinds"):
        testing.assert_passes(mode, case, under=under)
    under.write_text("kind: SubmissionMode\nspec: {mode: Tested, allowedKinds: [{apiVersion: v1, kind: Secret}]}")
    with pytest.raises(AssertionError, match=r"\+ +kind: Secret"):
        testing.assert_passes(mode, case, under=under)
    # With no SubmissionMode, a guest may create what it declares.
    with pytest.raises(AssertionError, match=r"\+ +kind: Secret"):
        testing.assert_passes(mode, case)


def test_the_conformance_suite_applies():
    def reconcile(snapshot):
        assert snapshot.ray.rejection is None
        return http.plan(snapshot)

    with pytest.raises(AssertionError, match="^conformance: copes with each Ray view"):
        testing.assert_passes(mode_of(reconcile), READY)


def test_a_guest_that_goes_away_is_not_blessed(case):
    command = [os.environ.get("RAYPRISM", "rayprism"), "mode", "drive", "--bless", case]
    done = subprocess.run(command, input='{"ok": {"name": "Gone", "jobId": "host"}}\n', text=True, capture_output=True)
    assert "did not answer" in done.stdout
    assert case.read_text() == READY.read_text()


def test_a_wrong_case_an_empty_folder_and_a_missing_program_are_named(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="holds no case files"):
        testing.cases(tmp_path)
    with pytest.raises(FileNotFoundError, match="and no scenarios"):
        testing.cases_and_scenarios(tmp_path)
    (tmp_path / "typo.yaml").write_text("snapshot: {atempt: {}}")
    with pytest.raises(testing.HostError, match="typo.yaml: snapshot.atempt: unknown field"):
        testing.assert_passes(http.mode, tmp_path / "typo.yaml")
    monkeypatch.setenv("RAYPRISM", str(tmp_path / "absent"))
    with pytest.raises(testing.HostError, match="put it on PATH"):
        testing.assert_passes(http.mode, READY)
