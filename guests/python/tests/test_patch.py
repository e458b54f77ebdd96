"""How a policy's changes become a JSON Patch."""

from dataclasses import replace
from pathlib import Path

import pytest

from rayprism_sdk import Document, NoConfig, Patch, Policy, Quantity, testing
from rayprism_sdk._document import to_json


@pytest.fixture(scope="module")
def subject():
    loaded = testing.load_subject(Path(__file__).parents[2] / "policies/defaults/cases/all-unset.yaml")
    return replace(loaded, cluster=Document(spec={"list": [1, 2], "old": False}))


def test_each_change_sees_those_before_it_and_leaves_the_subject_alone(subject):
    patch = Patch(subject)
    patch.set_default("/cluster/metadata/labels/a~1b", "first")
    patch.set_default("/cluster/metadata/labels/a~1b", "second")
    patch.set_default("/cluster/spec/old", True)
    patch.set("/cluster/spec/list/1", 3)
    patch.remove("/cluster/spec/list/0")
    patch.remove("/cluster/spec/absent")
    for name in "xyx":
        patch.push_default("/cluster/spec/named", {"name": name})
    assert patch.get("/cluster/spec") == {"list": [3], "old": False, "named": [{"name": "x"}, {"name": "y"}]}
    assert patch.operations == [
        {"op": "add", "path": "/cluster/metadata", "value": {"labels": {"a/b": "first"}}},
        {"op": "replace", "path": "/cluster/spec/list/1", "value": 3},
        {"op": "remove", "path": "/cluster/spec/list/0"},
        {"op": "add", "path": "/cluster/spec/named", "value": [{"name": "x"}]},
        {"op": "add", "path": "/cluster/spec/named/-", "value": {"name": "y"}},
    ]
    assert subject.cluster == {"spec": {"list": [1, 2], "old": False}}


@pytest.mark.parametrize(
    ("pointer", "cause"),
    [
        ("cluster.spec.old", "begin with a slash"),
        ("/cluster/spec/list/5", "no such"),
        ("/cluster/spec/old/a", "no such"),
    ],
)
def test_a_pointer_that_leads_nowhere_is_refused(subject, pointer, cause):
    with pytest.raises(ValueError, match=cause):
        Patch(subject).set(pointer, 1)


@pytest.mark.parametrize(("value", "expected"), [(None, {}), (1, {}), ("$(B)", {"A": "$(B)"})])
def test_only_text_reaches_the_driver_on_a_selected_cluster(subject, value, expected):
    patch = Patch(replace(subject, cluster=None, pods=[], request=Document()))
    patch.default_env({"name": "A", "value": value})
    assert patch.get("/request/runtime_env/env_vars", {}) == expected


def test_a_quantity_is_written_as_its_text(subject):
    patch = Patch(subject)
    patch.set("/cluster/spec/limits", {"memory": Quantity("4Gi")})
    assert to_json(patch.operations[0]["value"]) == '{"memory":"4Gi"}'


def test_a_tuple_is_a_list(subject):
    patch = Patch(subject)
    patch.set("/cluster/spec/args", ("a",))
    patch.set("/cluster/spec/args/-", "b")
    assert patch.get("/cluster/spec/args") == ["a", "b"]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_mutate_that_would_change_nothing_is_a_fault(subject):
    def yields(_subject, _config, patch):
        yield patch.set("/cluster/spec/old", True)

    async def is_async(_subject, _config, patch):
        patch.set("/cluster/spec/old", True)

    for mutate in (yields, is_async, lambda *_: [{"op": "remove", "path": "/cluster/spec/old"}]):
        with pytest.raises(TypeError, match="must make its changes through `patch`"):
            Policy("P", "0", config=NoConfig, mutate=mutate).mutate(subject, {})
