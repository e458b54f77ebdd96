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
    """A setting with two values: its default, and one other."""

    key: str
    default: str
    other: str

    def is_on(self, snapshot: Snapshot) -> bool:
        """Whether it has the value that is not the default, for this job."""
        return bool(_value_for_job(snapshot, self.key) == self.other)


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


_PREFIX = "rayprism.dev/"
_START_WHEN = "startWhen"
_WAIT_FOR_JOB_ID = "waitForJobIdSeconds"
# The host acts on this setting in every mode, and checks its annotation itself.
_FAIL_FAST = "failFastSeconds"

_SWITCHES = (FAIL_WITH_SUBMITTER, EXPAND_IN_SUBMITTER, RETRY_ON_SAME_CLUSTER, SIDECAR_WITHOUT_MOUNTS)
# The values that each setting may have. Any other setting is a number of seconds.
_CHOICES: dict[str, list[str]] = {
    **{switch.key: [switch.default, switch.other] for switch in _SWITCHES},
    _START_WHEN: list(StartWhen),
}
# The Rust SDK reads seconds into 32 bits, and both must accept the same.
_MAX_SECONDS = 2**32 - 1


def start_when(snapshot: Snapshot) -> StartWhen:
    """Returns this job's `startWhen`."""
    value = _value_for_job(snapshot, _START_WHEN)
    if value in _CHOICES[_START_WHEN]:
        return StartWhen(value)
    return StartWhen.ALL_WORKERS


def wait_for_job_id_seconds(snapshot: Snapshot) -> int | None:
    """Returns this job's `waitForJobIdSeconds`, which is how long it may be Waiting."""
    value = _value_for_job(snapshot, _WAIT_FOR_JOB_ID)
    return _seconds_in_text(value) or _seconds_in_number(value)


def validate(job: Document, config: Document) -> list[Violation]:
    """Returns a violation for each setting that has an unknown value, in the job or in the config."""
    keys = [*_CHOICES, _WAIT_FOR_JOB_ID]
    values = {key: job.at(f"/metadata/annotations/{escape(_PREFIX + key)}") for key in keys}
    return _check(f"metadata.annotations.{_PREFIX}", values, _seconds_in_text) + validate_config(config)


def validate_config(config: Document) -> list[Violation]:
    """Returns a violation for each setting that has an unknown value in the config. Other keys are left to the mode."""
    keys = [*_CHOICES, _WAIT_FOR_JOB_ID, _FAIL_FAST]
    values = {key: config.get(key) for key in keys}
    return _check("config.", values, _seconds_in_number)


def _value_for_job(snapshot: Snapshot, key: str) -> Any:
    """Returns a setting from the job's annotation, or else from the config."""
    annotation = snapshot.job.annotation(_PREFIX + key)
    return snapshot.config.get(key) if annotation is None else annotation


def _check(path: str, values: dict[str, Any], read_seconds: Callable[[Any], int | None]) -> list[Violation]:
    """Checks settings by their keys. An annotation has its seconds as text, and a config as a number."""
    violations = []
    for key, value in values.items():
        if value is None:
            continue
        if key in _CHOICES:
            is_valid = value in _CHOICES[key]
            expected = _one_of(_CHOICES[key])
        else:
            is_valid = read_seconds(value) is not None
            expected = "a positive number of seconds"
        if not is_valid:
            violations.append(Violation(path + key, f"must be {expected}, not {to_json(value)}"))
    return violations


def _one_of(choices: list[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}"


def _seconds_in_number(value: Any) -> int | None:
    # To `isinstance`, True would be a whole number.
    if type(value) is int and 0 < value <= _MAX_SECONDS:
        return value
    return None


def _seconds_in_text(value: Any) -> int | None:
    if not isinstance(value, str):
        return None
    digits = value.removeprefix("+").lstrip("0")
    # `int` would also read the digits of other scripts, and raises on thousands of digits.
    if not digits.isascii() or not digits.isdecimal() or len(digits) > len(str(_MAX_SECONDS)):
        return None
    return _seconds_in_number(int(digits))
