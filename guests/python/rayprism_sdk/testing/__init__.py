"""Runs a guest's case files in this process, for pytest, with no build.

`rayprism`, from PATH or as `RAYPRISM` names it, reads each case and judges the answers, as `mode test` and
`policy test` do. Only those two commands apply the limits on fuel and memory, and take the clock and files away.
"""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from .. import Mode, Policy, Snapshot, Subject, _traceback
from .._document import document, to_json
from . import _case_format
from ._host import Host, HostError

__all__ = ["HostError", "assert_passes", "cases", "load_snapshot", "load_subject"]

T = TypeVar("T")
_Path = str | os.PathLike[str]


def cases(folder: _Path) -> list[Path]:
    """The case files in a folder. Raises if there is none, since pytest would skip the test."""
    found = sorted(path for path in Path(folder).iterdir() if path.suffix in (".yaml", ".yml"))
    if not found:
        raise FileNotFoundError(f"{folder} holds no case files (*.yaml)")
    return found


def assert_passes(guest: Mode | Policy[Any], case: _Path, *, under: _Path | None = None) -> None:
    """Checks that the guest gives what the case expects, and passes the conformance suite on variations of it.

    With `RAYPRISM_BLESS=1`, a case that differs is rewritten to expect what the guest gives. `under` is a
    SubmissionMode's manifest, for a mode that creates kinds which are not allowed by default.
    """
    __tracebackhide__ = True
    flags = ["--bless"] if os.environ.get("RAYPRISM_BLESS", "0") != "0" else []
    findings, raised = _findings(guest, case, flags + ([f"--under={os.fspath(under)}"] if under else []))
    if failures := [f"{it['name']}:\n{it['failure']}" for it in findings if it["failure"] is not None]:
        raise AssertionError("\n".join(failures)) from raised


def load_snapshot(case: _Path) -> Snapshot:
    """A mode's case's snapshot, for a test of your own. `dataclasses.replace` varies it."""
    descriptor = {"name": "Reader", "version": "0", "kinds": [], "jobId": "host", "extensions": {}}
    return _argument(Host("mode", case), descriptor, "snapshot", _case_format.snapshot)


def load_subject(case: _Path) -> Subject:
    """What a policy is first shown of a case's resource, for a test of your own."""
    descriptor = {"name": "Reader", "version": "0", "mutates": False, "validates": True}
    return _argument(Host("policy", case), descriptor, "subject", Subject._of)


def _findings(guest: Mode | Policy[Any], case: _Path, flags: list[str]) -> tuple[list[Any], Exception | None]:
    """With the first exception that the guest raised, for pytest to show with its source."""
    raised: Exception | None = None
    with closing(Host("mode" if isinstance(guest, Mode) else "policy", case, *flags)) as host:
        while "call" in (message := host.receive()):
            try:
                answer = to_json({"ok": _answer(guest, message)}).encode()
            except Exception as error:
                raised, answer = raised or error, to_json({"error": _traceback.describe(error)}).encode()
            host.send(answer)
    return message["findings"], raised


def _argument(host: Host, descriptor: dict[str, Any], name: str, read: Callable[[Any], T]) -> T:
    """Plays a guest that finds nothing wrong, until a call has that argument."""
    with closing(host):
        while name not in (message := host.receive()):
            if "call" not in message:
                raise HostError(f"the case leads to no {name}: {message['findings'][0]['failure']}")
            host.send(to_json({"ok": descriptor if message["call"] == "describe" else []}).encode())
    return read(message[name])


def _answer(guest: Mode | Policy[Any], message: dict[str, Any]) -> Any:
    config = document(message.get("config"))
    match guest, message["call"]:
        case Mode() as mode, "describe":
            return _case_format.descriptor(mode.descriptor)
        case Mode() as mode, "validate":
            return _case_format.violations(mode.validate(document(message["job"]), config))
        case Mode() as mode, "reconcile":
            return _case_format.plan(mode.reconcile(_case_format.snapshot(message["snapshot"])))
        case Policy() as it, "describe":
            return {"name": it.name, "version": it.version, "mutates": it.mutates, "validates": it.validates}
        case Policy() as policy, "checkConfig":
            return _case_format.violations(policy.check_config(config))
        case Policy() as policy, "mutate":
            return policy.mutate(Subject._of(message["subject"]), config).operations
        case Policy() as policy, "validate":
            return _case_format.violations(policy.validate(Subject._of(message["subject"]), config))
    raise TypeError(f"cannot call {message['call']} on {guest!r}")
