"""The built-in modes' settings: keys of the mode's config, which the annotation `rayprism.dev/<key>` overrides."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ._document import Document, escape, to_json
from ._snapshot import Snapshot
from ._violation import Violation


@dataclass(frozen=True)
class Switch:
    """A key with two values."""

    key: str
    default: str
    other: str

    def is_on(self, snapshot: Snapshot) -> bool:
        """Whether it has the value that is not the default, for this job."""
        return bool(_chosen(snapshot, self.key) == self.other)


FAIL_WITH_SUBMITTER = Switch("onSubmitterExit", "AskRay", "Fail")
"""Fails a job whose submitter has ended, even though Ray still runs it."""
EXPAND_IN_SUBMITTER = Switch("entrypointShell", "Ray", "Submitter")
"""Has the submitter's shell expand the request before Ray gets it."""
RETRY_ON_SAME_CLUSTER = Switch("retryOn", "NewCluster", "SameCluster")
"""Repeats a failed driver on the cluster that it ran on."""
SIDECAR_WITHOUT_MOUNTS = Switch("sidecarMounts", "Head", "None")
"""Gives the sidecar none of the head's mounts."""


class StartWhen(StrEnum):
    """How much of its cluster a job waits for. `follow.may_start` applies it."""

    ALL_WORKERS = "AllWorkers"
    MIN_WORKERS = "MinWorkers"
    """The head, and each group's `minReplicas`."""
    HEAD = "Head"


_SWITCHES = (FAIL_WITH_SUBMITTER, EXPAND_IN_SUBMITTER, RETRY_ON_SAME_CLUSTER, SIDECAR_WITHOUT_MOUNTS)
_CHOICES: dict[str, list[str]] = {it.key: [it.default, it.other] for it in _SWITCHES} | {"startWhen": list(StartWhen)}
_WAIT_FOR_JOB_ID = "waitForJobIdSeconds"
# The host acts on it, in every mode, and checks the annotation itself.
_FAIL_FAST = "failFastSeconds"
_PREFIX = "rayprism.dev/"


def start_when(snapshot: Snapshot) -> StartWhen:
    """`startWhen`, for this job."""
    chosen = _chosen(snapshot, "startWhen")
    return next((it for it in StartWhen if it == chosen), StartWhen.ALL_WORKERS)


def wait_for_job_id_seconds(snapshot: Snapshot) -> int | None:
    """`waitForJobIdSeconds`, for this job: how long it may be Waiting."""
    chosen = _chosen(snapshot, _WAIT_FOR_JOB_ID)
    return _seconds_in_text(chosen) or _seconds(chosen)


def validate(job: Document, config: Document) -> list[Violation]:
    """A violation for each setting that has an unknown value, in the job or in the config."""
    given = {key: job.at(f"/metadata/annotations/{escape(_PREFIX + key)}") for key in (*_CHOICES, _WAIT_FOR_JOB_ID)}
    return _check(f"metadata.annotations.{_PREFIX}", given, _seconds_in_text) + validate_config(config)


def validate_config(config: Document) -> list[Violation]:
    """A violation for each setting that has an unknown value in the config. Other keys are left to the mode."""
    return _check("config.", {key: config.get(key) for key in (*_CHOICES, _WAIT_FOR_JOB_ID, _FAIL_FAST)}, _seconds)


def _chosen(snapshot: Snapshot, key: str) -> Any:
    annotated = snapshot.job.annotation(_PREFIX + key)
    return snapshot.config.get(key) if annotated is None else annotated


def _check(prefix: str, given: dict[str, Any], seconds: Callable[[Any], int | None]) -> list[Violation]:
    violations = []
    for key, value in given.items():
        if key in _CHOICES:
            *others, last = _CHOICES[key]
            is_met, expected = value in _CHOICES[key], f"{', '.join(others)} or {last}"
        else:
            is_met, expected = seconds(value) is not None, "a positive number of seconds"
        if value is not None and not is_met:
            violations.append(Violation(prefix + key, f"must be {expected}, not {to_json(value)}"))
    return violations


def _seconds(value: Any) -> int | None:
    return value if type(value) is int and 0 < value < 2**32 else None


def _seconds_in_text(value: Any) -> int | None:
    digits = value.removeprefix("+").lstrip("0") if isinstance(value, str) else ""
    return _seconds(int(digits)) if digits.isascii() and digits.isdecimal() and len(digits) <= 10 else None
