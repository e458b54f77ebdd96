"""What Ray says is going on in a cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from ._document import optional
from ._time import from_millis, optional_time


@dataclass(frozen=True, kw_only=True)
class LogActivity:
    """The driver's log."""

    bytes: int
    grew_at: datetime


@dataclass(frozen=True, kw_only=True)
class TaskActivity:
    """Ray's tasks. For a job, only its own count."""

    by_state: Mapping[str, int]
    changed_at: datetime


@dataclass(frozen=True, kw_only=True)
class CpuActivity:
    """What Ray's drivers, tasks and actors are using."""

    used_cores: float


@dataclass(frozen=True, kw_only=True)
class Demand:
    """Resources that Ray has been asked for, `count` times, and has not placed."""

    resources: Mapping[str, float]
    count: int


@dataclass(frozen=True, kw_only=True)
class Demands:
    """What Ray lacks, and what it has."""

    unmet: Sequence[Demand]
    nodes: Sequence[Mapping[str, float]]
    """The total resources of each node."""


@dataclass(frozen=True, kw_only=True)
class Drivers:
    """The cluster's drivers and submitted jobs."""

    running: int
    last_ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Activity:
    """A part is `None` if the policy does not read it, or if Ray did not give it. That means unknown, never idle."""

    asked_at: datetime
    error: str | None
    """Why a part is missing."""
    log: LogActivity | None
    tasks: TaskActivity | None
    cpu: CpuActivity | None
    demands: Demands | None
    drivers: Drivers | None
    applications: Sequence[str] | None
    """The names of Serve's applications."""

    @classmethod
    def _of(cls, given: Mapping[str, Any]) -> Self:
        return cls(
            asked_at=from_millis(given.get("askedAt", 0)),
            error=given.get("error"),
            log=optional(_log, given.get("log")),
            tasks=optional(_tasks, given.get("tasks")),
            cpu=optional(_cpu, given.get("cpu")),
            demands=optional(_demands, given.get("demands")),
            drivers=optional(_drivers, given.get("drivers")),
            applications=given.get("applications"),
        )


def _log(given: Mapping[str, Any]) -> LogActivity:
    return LogActivity(bytes=given.get("bytes", 0), grew_at=from_millis(given.get("grewAt", 0)))


def _tasks(given: Mapping[str, Any]) -> TaskActivity:
    return TaskActivity(by_state=given.get("byState", {}), changed_at=from_millis(given.get("changedAt", 0)))


def _cpu(given: Mapping[str, Any]) -> CpuActivity:
    return CpuActivity(used_cores=given.get("usedCores", 0.0))


def _demands(given: Mapping[str, Any]) -> Demands:
    unmet = [Demand(resources=each.get("resources", {}), count=each.get("count", 0)) for each in given.get("unmet", [])]
    return Demands(unmet=unmet, nodes=given.get("nodes", []))


def _drivers(given: Mapping[str, Any]) -> Drivers:
    return Drivers(running=given.get("running", 0), last_ended_at=optional_time(given.get("lastEndedAt")))
