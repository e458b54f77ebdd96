"""Each example that is a folder passes its scenarios."""

import runpy
from pathlib import Path

import pytest

from rayprism_sdk import View, testing

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = [file for app in sorted(EXAMPLES.glob("*/app.py")) for file in testing.cases_and_scenarios(app.parent)]


def policy_of(example):
    return runpy.run_path(str(EXAMPLES / example / "app.py"))["policy"]


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parents[1].name}/{file.stem}")
def test_an_example_passes_its_scenario(file):
    testing.assert_passes(policy_of(file.parents[1].name), file)


def test_a_simple_supervisor_is_short():
    assert len((EXAMPLES / "notify/app.py").read_text().splitlines()) < 30


@pytest.mark.parametrize(
    ("phase", "job_status", "key", "status"),
    [("Complete", "STOPPED", "end", "KILLED"), ("ValidationFailed", None, "invalid", "FAILED")],
)
def test_mlflow_ends_the_run_of_a_stopped_or_invalid_job(phase, job_status, key, status):
    created = {"state": "answered", "status": 200, "body": '{"run": {"info": {"run_uuid": "a1", "ex', "truncated": True}
    view = {
        "now": 5,
        "resource": {"metadata": {"creationTimestamp": "2030-01-01T00:00:00Z"}},
        "phase": phase,
        "result": {"jobStatus": job_status},
        "calls": {"create": created},
    }
    update = policy_of("mlflow").supervise(View.parse(view), {}).answer["calls"][1]
    assert (update["key"], update["body"]) == (key, {"run_id": "a1", "status": status, "end_time": 5})
