"""What the SDK does for a supervisor, and for a mode that uses the same abilities, where no probe reaches."""

from dataclasses import replace
from pathlib import Path

import pytest

from rayprism_sdk import (
    Actions,
    Descriptor,
    Document,
    JsonPatch,
    Lookup,
    Mode,
    NoConfig,
    Phase,
    Plan,
    Policy,
    Status,
    View,
    testing,
)
from rayprism_sdk._state import join_state, split_state
from rayprism_sdk.builtin import http, interactive, k8s_job, sidecar

GUESTS = Path(__file__).parents[2]
HEAD = "/spec/headGroupSpec/template/spec"
SETTINGS = Lookup("v1", "ConfigMap", "settings")


@pytest.fixture(scope="module")
def snapshot():
    return testing.load_snapshot(GUESTS / "sidecar/cases/no-cluster-yet.yaml")


def policy_of(**arguments):
    return Policy("P", "0", config=NoConfig, **arguments)


def test_a_policy_requires_what_an_older_host_would_never_call():
    assert policy_of(validate=lambda *_: [])._extensions() == {}
    assert policy_of(supervise=lambda *_: None)._extensions() == {"supervises": ["RayJob"], "requires": ["supervise"]}
    looking = policy_of(validate=lambda *_: [], validation_lookups=lambda *_: [])
    assert looking._extensions() == {"validatesWithLookups": True, "requires": ["validationLookups"]}


def test_a_mode_requires_what_an_older_host_would_ignore():
    plain = Descriptor("M", "0")
    newer = [
        plain.looks_up("v1", "ConfigMap").calls("hook"),
        plain.reads_pods(),
        plain.grace_period_seconds(0),
        plain.owns_result(),
        plain.min_ttl_seconds(1),
    ]
    assert [descriptor._extensions()["requires"] for descriptor in newer] == [["supervise"]] * len(newer)


@pytest.mark.parametrize(
    ("builtin", "sidecars", "seconds"),
    [(http, [], 0), (interactive, [], 10), (k8s_job, [], 0), (sidecar, ["ray-job-submitter"], 0)],
)
def test_a_built_in_mode_declares_what_the_host_would_guess(builtin, sidecars, seconds):
    declared = builtin.mode.descriptor._extensions()
    del declared["submitters"]
    assert declared == {"sidecars": sidecars, "hostSettings": ["failFastSeconds"], "minTtlSeconds": seconds}


def test_mistakes_that_would_go_unnoticed_are_named(snapshot):
    def generator(_view, _config, actions):
        yield actions.hold("never runs")

    view = View.parse({"now": 0})
    with pytest.raises(TypeError, match="not return a generator"):
        policy_of(supervise=generator).supervise(view, {})
    with pytest.raises(TypeError, match=r"calls must be a list, such as \['hook'\]"):
        policy_of(calls="hook")
    with pytest.raises(TypeError, match="looks_up must be a list of pairs"):
        policy_of(looks_up=["v1", "ConfigMap"])
    with pytest.raises(TypeError, match="the output n must be a str, not 1"):
        Actions(view).output("n", 1)
    with pytest.raises(ValueError, match="does not read `cluster`"):
        Actions(view).retry("free").set("/spec/rayVersion", "2")
    with pytest.raises(LookupError, match="was not made"):
        testing.load_subject(GUESTS / "tests/probes/policy/every-field.yaml").found(SETTINGS)


def test_a_retry_without_changes_has_no_patch():
    actions = Actions(View.parse({"now": 0}))
    actions.retry("none")
    assert actions.answer == {"retry": {"kind": "none", "message": "", "delaySeconds": 0}}


def test_two_helpers_each_add_a_volume(snapshot):
    plan = Plan(Status(Phase.INITIALIZING))
    early = plan.edit_cluster(snapshot)
    assert early.get(f"{HEAD}/volumes") is None
    plan.edit_cluster(snapshot).push_default(f"{HEAD}/volumes", {"name": "a"})
    early.push_default(f"{HEAD}/volumes", {"name": "b"})
    plan.patch_cluster(f"{HEAD}/nodeSelector", {"x": "1"})
    early.set(f"{HEAD}/nodeSelector/y", "2")
    assert [(operation["path"].removeprefix(HEAD), operation["value"]) for operation in plan.cluster_patch] == [
        ("/volumes", [{"name": "a"}]),
        ("/volumes/-", {"name": "b"}),
        ("/nodeSelector", {"x": "1"}),
        ("/nodeSelector/y", "2"),
    ]
    assert "volumes" not in snapshot.cluster.head_spec()


def test_an_editor_sees_each_kind_of_operation():
    operations = [
        {"op": "add", "path": "/a/0", "value": 0},
        {"op": "replace", "path": "/a/1", "value": 5},
        {"op": "copy", "from": "/a", "path": "/b"},
        {"op": "move", "from": "/a/0", "path": "/a/-"},
        {"op": "remove", "path": "/c"},
        {"op": "test", "path": "/d", "value": 1},
    ]
    editor = JsonPatch({"a": [1, 2], "c": 1}, operations)
    assert [editor.get(f"/{key}") for key in "abcd"] == [[5, 2, 0], [0, 5, 2], None, None]


def test_a_wrapper_remembers_beside_the_timer_of_a_built_in_mode():
    begins = testing.load_snapshot(GUESTS / "interactive/cases/wait-begins.yaml")
    first = interactive.plan(begins).remember("step", 1)
    state, remembered = split_state(join_state(first.state, first.remembered))

    later = interactive.mode.reconcile(replace(begins, state=state, remembered=remembered, now=first.wake_at))
    assert (later.status.phase, later.remembered) == (Phase.FAILED, {"step": 1})


@pytest.mark.parametrize("state", ["", "text", "17", '{"own": 1}', '{"": "own"}'])
def test_a_state_without_keys_is_saved_and_read_as_it_is(state):
    assert join_state(state, {"removed": None}) == state
    assert split_state(state) == (state, {})


@pytest.mark.parametrize("rest", ["", "[]", '{"": 5}', "[" * 5000], ids=["empty", "list", "number", "deep"])
def test_a_state_that_only_begins_like_keys_is_plain(rest):
    state = f"rayprism-keys:{rest}"
    assert split_state(state) == (state, {})
    assert split_state(join_state(state, {})) == (state, {})


def test_a_modes_requests_reach_whichever_plan_it_returns(snapshot):
    def inner(snapshot):
        snapshot.call("started", "hook")
        return http.plan(snapshot)

    def outer(snapshot):
        if snapshot.look_up(SETTINGS) is None:
            return Plan.hold(Status(Phase.INITIALIZING))
        return Mode(Descriptor("Inner", "0"), reconcile=inner).reconcile(snapshot)

    mode = Mode(Descriptor("Outer", "0"), reconcile=outer)
    lookups = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]
    shown = replace(snapshot, extensions=Document(lookups=[{**lookups[0], "objects": []}]))
    assert mode.reconcile(shown).extensions == {"lookups": lookups, "calls": [{"key": "started", "endpoint": "hook"}]}
    assert mode.reconcile(snapshot).extensions == {"lookups": lookups}
