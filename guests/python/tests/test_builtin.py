"""The built-in modes in Python, against those in Rust."""

import json
import os
import random
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from rayprism_sdk import testing
from rayprism_sdk.builtin import http, interactive, k8s_job, sidecar
from rayprism_sdk.testing._host import Host

GUESTS = Path(__file__).parents[2]
MODES = {"http": http, "interactive": interactive, "k8s-job": k8s_job, "sidecar": sidecar}
CASES = [(name, case) for name in MODES for case in testing.cases(GUESTS / name / "cases")]


@pytest.mark.parametrize(("name", "case"), CASES, ids=[f"{name}/{case.stem}" for name, case in CASES])
def test_each_passes_the_cases_of_the_one_in_rust(name, case):
    testing.assert_passes(MODES[name].mode, case)


def snapshot_as_json(case):
    """Answers the calls `describe` and `validate`, and returns the argument of the next, which is `reconcile`."""
    descriptor = {"name": "Reader", "jobId": "host"}
    with closing(Host("mode", case)) as host:
        for answer in (descriptor, []):
            host.receive()
            host.send(json.dumps({"ok": answer}).encode())
        return host.receive()["snapshot"]


@pytest.fixture(scope="module")
def snapshots():
    return [snapshot_as_json(case) for _, case in CASES]


@pytest.mark.parametrize("name", MODES)
def test_each_answers_as_the_one_in_rust_to_snapshots_that_no_case_has(name, snapshots, tmp_path):
    draw = random.Random(name)
    for index in range(int(os.environ.get("MIXES", 40))):
        mixed = dict(draw.choice(snapshots))
        for part in draw.sample(["job", "config", "request", "attempt", "access", "objects", "ray", "extensions"], 3):
            mixed[part] = draw.choice([other[part] for other in snapshots if part in other])
        (tmp_path / f"{index}.yaml").write_text(json.dumps({"snapshot": mixed}))
    in_rust = GUESTS.parent / f"target/guests/components/{name}-mode.wasm"
    command = [os.environ.get("RAYPRISM", "rayprism"), "mode", "test", in_rust, "--cases", tmp_path, "--bless"]
    subprocess.run(command, capture_output=True)

    for case in testing.cases(tmp_path):
        assert "expect" in case.read_text()
        # Only the case's own result counts, since a mix may be one that no mode can cope with.
        own_result = testing._run_case(MODES[name].mode, case, []).results[0]
        assert own_result["failure"] is None, case.read_text()
