"""What both a mode and a supervisor are told of earlier attempts and of Pods."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ._time import optional_time

RetryKind = Literal["counted", "free", "none"]
"""`counted` retries if `backoffLimit` allows, `free` retries without counting, and `none` fails the job."""


@dataclass(frozen=True, kw_only=True)
class FailedAttempt:
    """An attempt that has failed."""

    number: int
    reason: str
    """As in the job's status."""
    cause: str
    """A kind of cause, or the word that a supervisor gave when it ended the attempt."""
    message: str
    exit_code: int | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class RetriedAttempt(FailedAttempt):
    """An attempt that has failed and was retried. Only the last three have their message."""

    retry: RetryKind


@dataclass(frozen=True, kw_only=True)
class PodEnd:
    """How a Pod, or Ray's container in it, has ended."""

    reason: str
    """Such as `EvictionByEvictionAPI` or `OOMKilled`."""
    message: str
    exit_code: int | None
    at: datetime | None
    disrupted: bool
    """Whether Kubernetes took the Pod away."""


@dataclass(frozen=True, kw_only=True)
class Pod:
    """One of the cluster's Pods, or one that it has lately had."""

    name: str
    role: str
    """`head` or `worker`."""
    group: str
    node: str
    phase: str
    ready: bool
    restarts: int
    deleted: bool
    ended: PodEnd | None


def failed_attempt_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "number": given.get("number", 0),
        "reason": given.get("reason", ""),
        "cause": given.get("cause", ""),
        "message": given.get("message", ""),
        "exit_code": given.get("exitCode"),
        "ended_at": optional_time(given.get("endedAt")),
    }


def retried_attempts(shown: Mapping[str, Any]) -> list[RetriedAttempt]:
    """Reads the earlier attempts of a view, or of a snapshot's extensions."""
    return [RetriedAttempt(**failed_attempt_fields(each), retry=each["retry"]) for each in shown.get("attempts", [])]


def pods(shown: Mapping[str, Any]) -> list[Pod]:
    """Reads the Pods of a view, or of a snapshot's extensions."""
    return [_pod(pod) for pod in shown.get("pods", [])]


def _pod(given: Mapping[str, Any]) -> Pod:
    return Pod(
        name=given.get("name", ""),
        role=given.get("role", ""),
        group=given.get("group", ""),
        node=given.get("node", ""),
        phase=given.get("phase", ""),
        ready=given.get("ready", False),
        restarts=given.get("restarts", 0),
        deleted=given.get("deleted", False),
        ended=_pod_end(given["ended"]) if "ended" in given else None,
    )


def _pod_end(given: Mapping[str, Any]) -> PodEnd:
    return PodEnd(
        reason=given.get("reason", ""),
        message=given.get("message", ""),
        exit_code=given.get("exitCode"),
        at=optional_time(given.get("at")),
        disrupted=given.get("disrupted", False),
    )
