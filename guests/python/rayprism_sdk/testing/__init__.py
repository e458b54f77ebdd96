"""Runs a guest's case files and scenarios in this process, for pytest, with no build.

`rayprism`, from PATH or as `RAYPRISM` names it, reads each case and judges the answers, as `mode test` and
`policy test` do. Only those two commands apply the limits on fuel and memory, and take the clock and files away.
"""

import os
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from .. import Mode, Policy, Snapshot, Subject, View, _traceback
from .._document import document, to_json
from . import _case_format
from ._host import Host, HostError

__all__ = [
    "CaseRewritten",
    "HostError",
    "assert_passes",
    "cases",
    "cases_and_scenarios",
    "load_snapshot",
    "load_subject",
]

_Path = str | os.PathLike[str]


class CaseRewritten(UserWarning):
    """`RAYPRISM_BLESS=1` has changed a case. It is a warning, since pytest hides what a test that passes prints."""


def cases(folder: _Path) -> list[Path]:
    """Lists the case files in a folder. Raises if there is none, since pytest would skip the test."""
    found = _yaml_files(Path(folder))
    if not found:
        raise FileNotFoundError(f"{folder} holds no case files (*.yaml)")
    return found


def cases_and_scenarios(project: _Path) -> list[Path]:
    """Lists the files in a project's `cases/` and `scenarios/`. Either may be missing, but it raises if both are."""
    found = _yaml_files(Path(project, "cases")) + _yaml_files(Path(project, "scenarios"))
    if not found:
        raise FileNotFoundError(f"{project} has no cases/*.yaml and no scenarios/*.yaml")
    return found


def _yaml_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix in (".yaml", ".yml"))


def assert_passes(guest: Mode | Policy[Any], case: _Path, *, under: _Path | None = None) -> None:
    """Checks that the guest does what a scenario or a case expects. For a case, the conformance suite runs too.

    With `RAYPRISM_BLESS=1`, a case that differs is rewritten to expect what the guest gives, unless that is a fault.
    `under` is a SubmissionMode's manifest, for a mode that creates kinds which are not allowed by default.
    """
    __tracebackhide__ = True
    flags = []
    if os.environ.get("RAYPRISM_BLESS", "0") != "0":
        flags.append("--bless")
    if under:
        flags.append(f"--under={os.fspath(under)}")
    run = _run_case(guest, case, flags)
    for change in run.rewritten:
        warnings.warn(f"rewrote {change['path']}:\n{change['diff']}", CaseRewritten, stacklevel=2)
    failures = [f"{result['name']}:\n{result['failure']}" for result in run.results if result["failure"] is not None]
    if failures:
        raise AssertionError("\n".join(failures)) from run.first_exception


def load_snapshot(case: _Path) -> Snapshot:
    """Returns the snapshot of a mode's case, for a test of your own. `dataclasses.replace` varies it."""
    descriptor = {"name": "Reader", "version": "0", "kinds": [], "jobId": "host", "extensions": {}}
    return _case_format.snapshot(_first_argument(Host("mode", case), descriptor, "snapshot"))


def load_subject(case: _Path) -> Subject:
    """Returns what a policy is first shown of a case's resource, for a test of your own."""
    descriptor = {"name": "Reader", "version": "0", "mutates": False, "validates": True}
    return Subject._of(_first_argument(Host("policy", case), descriptor, "subject"))


class _Run(NamedTuple):
    """What came of one case."""

    results: list[dict[str, Any]]
    """The `name` and the `failure` of the case itself, and then of each conformance rule."""
    rewritten: list[dict[str, str]]
    """The `path` and the `diff` of each file that was blessed."""
    first_exception: Exception | None
    """The first that the guest raised, for pytest to show with its source."""


def _run_case(guest: Mode | Policy[Any], case: _Path, flags: list[str]) -> _Run:
    """Answers the host's calls until it sends its results."""
    role = "mode" if isinstance(guest, Mode) else "policy"
    first_exception: Exception | None = None
    with closing(Host(role, case, *flags)) as host:
        while True:
            message = host.receive()
            if "call" not in message:
                return _Run(message["findings"], message.get("rewritten", []), first_exception)
            try:
                answer = to_json({"ok": _answer(guest, message)}).encode()
            except Exception as error:
                first_exception = first_exception or error
                answer = to_json({"error": _traceback.describe(error)}).encode()
            host.send(answer)


def _first_argument(host: Host, descriptor: dict[str, Any], name: str) -> Any:
    """Plays a guest that finds nothing wrong until a call has the argument `name`, and returns that."""
    with closing(host):
        while True:
            message = host.receive()
            if name in message:
                return message[name]
            if "call" not in message:
                raise HostError(f"the case leads to no {name}: {message['findings'][0]['failure']}")
            answer = descriptor if message["call"] == "describe" else []
            host.send(to_json({"ok": answer}).encode())


def _answer(guest: Mode | Policy[Any], message: dict[str, Any]) -> Any:
    config = document(message.get("config"))
    match guest, message["call"]:
        case Mode() as mode, "describe":
            return _case_format.mode_descriptor(mode.descriptor)
        case Mode() as mode, "validate":
            return _case_format.violations(mode.validate(document(message["job"]), config))
        case Mode() as mode, "reconcile":
            snapshot = _case_format.snapshot(message["snapshot"])
            return _case_format.plan(mode.reconcile(snapshot))
        case Policy() as policy, "describe":
            return _case_format.policy_descriptor(policy)
        case Policy() as policy, "checkConfig":
            return _case_format.violations(policy.check_config(config))
        case Policy() as policy, "mutate":
            return policy.mutate(Subject._of(message["subject"]), config).operations
        case Policy() as policy, "validate":
            return _case_format.violations(policy.validate(Subject._of(message["subject"]), config))
        case Policy() as policy, "validationLookups":
            return policy.validation_lookups(Subject._of(message["subject"]), config)
        case Policy() as policy, "supervise":
            return policy.supervise(View.parse(message["view"]), config).answer
    raise TypeError(f"cannot call {message['call']} on {guest!r}")
