"""What the SDK does for a mode, where no case file reaches."""

import json
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import pytest

from rayprism_sdk import (
    Descriptor,
    Document,
    Kind,
    Mode,
    Object,
    ObjectState,
    Phase,
    Plan,
    Request,
    Status,
    View,
    Violation,
    follow,
    submitter,
    testing,
)
from rayprism_sdk.builtin import http, k8s_job


@pytest.fixture(scope="module")
def snapshot():
    return testing.load_snapshot(Path(__file__).parents[2] / "k8s-job/cases/ready.yaml")


def test_a_pointer_leads_to_a_copy():
    job = Document(spec={"ports": [{"a/b": 0}]})
    assert job.at("/spec/ports/0/a~1b", 80) == 0
    assert job.at("/spec/ports/1/a", "none") == "none"
    job.at("/spec/ports").clear()
    assert job == {"spec": {"ports": [{"a/b": 0}]}}


def test_planning_leaves_the_snapshot_alone(snapshot):
    before = repr(snapshot)
    assert k8s_job.plan(snapshot) == k8s_job.plan(snapshot)
    assert repr(snapshot) == before


def test_a_large_request_is_split_between_characters(snapshot):
    request = Request(entrypoint="echo " + "é€$" * 30_000)
    container = {}
    submitter.configure(container, snapshot, "head:8265", request)
    chunks = [variable["value"] for variable in container["env"] if variable["name"].startswith("RAYPRISM_REQUEST_")]
    assert len(chunks) == 4
    assert all(len(chunk.encode()) <= 100_000 for chunk in chunks)
    assert json.loads("".join(chunks)) == request


@pytest.mark.parametrize("state", ["", "soon", "9" * 30, "253402300799999", "1_0", " 5", "٥"])
def test_a_timer_starts_afresh_from_a_state_that_is_no_time(snapshot, state):
    minute = timedelta(minutes=1)
    assert follow.timer(replace(snapshot, state=state), minute) == ("1767226200000", snapshot.now + minute)


def test_a_final_phase_stays(snapshot):
    ended = replace(snapshot, attempt=replace(snapshot.attempt, phase=Phase.FAILED))
    assert http.mode.reconcile(ended).status.phase == Phase.FAILED


def test_a_wrong_config_is_one_violation():
    @dataclass
    class Config:
        team: str

    def validate(_job, _config):
        raise Violation("config.team", "is required")

    for given in ({}, {"validate": validate}):
        mode = Mode(Descriptor("M", "0"), reconcile=http.plan, config=Config, **given)
        assert mode.validate(Document(), Document(other=1)) == [Violation("config.team", "is required")]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(None, "must return a Plan"), (Status(Phase.RUNNING), "a Plan"), (Plan(Phase.RUNNING), "a Status")],
)
def test_what_is_no_plan_is_named(snapshot, answer, cause):
    with pytest.raises(TypeError, match=cause):
        Mode(Descriptor("M", "0"), reconcile=lambda _: answer).reconcile(snapshot)


def test_a_variable_must_be_text():
    with pytest.raises(TypeError, match="the value of N must be a str, not 1"):
        Request().set_env("N", 1)


def test_a_wrong_config_is_named_though_validate_trips_over_it():
    @dataclass
    class Config:
        team: str

    def validate(job, config):
        return [Violation(config["team"], job["spec"])]

    mode = Mode(Descriptor("M", "0"), reconcile=http.plan, validate=validate, config=Config)
    assert mode.validate(Document(), Document()) == [Violation("config.team", "is required")]
    with pytest.raises(KeyError, match="spec"):
        mode.validate(Document(), Document(team="a"))


def test_a_violation_that_is_returned_counts():
    first = Violation("a", "first")
    second = Violation("b", "second")

    def found(validate):
        return Mode(Descriptor("M", "0"), reconcile=http.plan, validate=validate).validate(Document(), Document())

    def generator(_job, _config):
        yield first
        return second

    assert found(lambda _job, _config: first) == [first]
    assert found(generator) == [first, second]
    with pytest.raises(TypeError, match="not None"):
        found(lambda _job, _config: None)


@pytest.mark.parametrize(
    ("status", "succeeded", "failed"),
    [
        ({}, False, False),
        ({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}, True, False),
        ({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, False, True),
        ({"jobDeploymentStatus": "ValidationFailed"}, False, True),
    ],
)
def test_a_child_job_is_followed_without_conditions(snapshot, status, succeeded, failed):
    child = snapshot.child_job("child", "python eval.py")
    assert child["spec"]["clusterSelector"] == {"ray.io/cluster": snapshot.attempt.cluster_name}
    assert "rayClusterSpec" not in child["spec"]
    live = Document(child, status=status)
    completion = Object(kind=Kind("ray.io/v1", "RayJob"), name="child", state=ObjectState.LIVE, live=live).completion()
    assert (completion.succeeded, completion.failed) == (succeeded, failed)


def test_a_state_that_a_later_host_adds_counts_as_pending():
    unknown = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "state": "migrating"}
    view = View.parse({"now": 0, "resource": {}, "phase": "Running", "objects": [unknown]})
    assert view.objects[0].state == ObjectState.PENDING
