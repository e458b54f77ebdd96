"""What a supervisor is shown. The host leaves out a key that would be empty, and later hosts may add keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from . import _history
from ._activity import Activity
from ._document import Document, document, optional, optional_document
from ._history import FailedAttempt, Pod, RetriedAttempt, RetryKind
from ._requests import CallResult, call_results
from ._snapshot import JobStatus, Kind, Object, ObjectState, find_object
from ._time import from_millis, optional_time


@dataclass(frozen=True, kw_only=True)
class AttemptView:
    """A job's attempt. Until it starts, it has only its number."""

    number: int
    started_at: datetime | None
    cluster_name: str
    job_id: str


@dataclass(frozen=True, kw_only=True)
class RetryChoice:
    """An answer to the question whether and how a failed attempt is retried."""

    kind: RetryKind
    delay: timedelta
    patch: Sequence[dict[str, Any]]
    message: str


@dataclass(frozen=True, kw_only=True)
class Failure(FailedAttempt):
    """An attempt that has just failed, and whose retry is being decided."""

    retry: RetryChoice
    """The answer so far: the mode's, or that of the last supervisor that gave one."""
    retries_left: int
    """How many counted retries `backoffLimit` still allows."""
    final: bool
    """Whether no answer can change the result, as after `activeDeadlineSeconds`."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a job has ended."""

    reason: str
    cause: str
    """It is empty for a job that is complete."""
    message: str
    job_status: JobStatus | None
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class End:
    """Why a supervisor ends an attempt."""

    cause: str
    message: str


@dataclass(frozen=True, kw_only=True)
class EarlierChoice:
    """What a supervisor before this one has chosen in this round."""

    policy: str
    hold: str | None
    end: End | None
    retry: RetryChoice | None
    cluster: Literal["suspend", "delete"] | None


@dataclass(frozen=True, kw_only=True)
class View:
    """One RayJob, RayCluster or RayService, at one moment. A short phase can pass unseen."""

    now: datetime
    """The time. A guest has no other clock."""
    resource: Document
    """The workload, without its status."""
    phase: str
    """For a job, `Pending` or its `jobDeploymentStatus`. For any other workload, `Pending`, `Ready` or `Suspended`."""
    deleting: bool
    attempt: AttemptView | None
    attempts: Sequence[RetriedAttempt]
    """The last 32 attempts that failed and were retried, oldest first."""
    failure: Failure | None
    """This is set in the one call that decides a retry."""
    result: Result | None
    """This is set for a job that is `Complete`, `Failed` or `ValidationFailed`."""
    status: Document | None
    """The workload's status, if the policy reads `status`."""
    cluster: Document | None
    """An object with the RayCluster's `spec`, if the policy reads `cluster`."""
    pods: Sequence[Pod]
    """The cluster's Pods, if the policy reads `pods`."""
    activity: Activity | None
    """What Ray last said, if the policy reads any part of that."""
    objects: Sequence[Object]
    """Each object that this policy has asked for or has had."""
    calls: Mapping[str, CallResult]
    """This policy's calls, by key."""
    state: Document
    """What this policy has saved, by key."""
    outputs: Mapping[str, str]
    """The outputs of all the workload's guests."""
    earlier: Sequence[EarlierChoice]
    _given: Mapping[str, Any] = field(repr=False)

    def object(self, kind: str, name: str) -> Object | None:
        """Returns the object of that kind and name, if this policy has asked for one or has had one."""
        return find_object(self.objects, kind, name)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Reads a view as the host writes it. It needs only `now`, so a test can make one of a few keys."""
        return cls(
            now=from_millis(given["now"]),
            resource=document(given.get("resource")),
            phase=given.get("phase", ""),
            deleting=given.get("deleting", False),
            attempt=optional(_attempt, given.get("attempt")),
            attempts=_history.retried_attempts(given),
            failure=optional(_failure, given.get("failure")),
            result=optional(_result, given.get("result")),
            status=optional_document(given.get("status")),
            cluster=optional_document(given.get("cluster")),
            pods=_history.pods(given),
            activity=optional(Activity._of, given.get("activity")),
            objects=[_object(each) for each in given.get("objects", [])],
            calls=call_results(given),
            state=document(given.get("state")),
            outputs=given.get("outputs", {}),
            earlier=[_earlier_choice(choice) for choice in given.get("earlier", [])],
            _given=given,
        )


def _attempt(given: Mapping[str, Any]) -> AttemptView:
    return AttemptView(
        number=given.get("number", 0),
        started_at=optional_time(given.get("startedAt")),
        cluster_name=given.get("clusterName", ""),
        job_id=given.get("jobId", ""),
    )


def _retry_choice(given: Mapping[str, Any]) -> RetryChoice:
    return RetryChoice(
        kind=given.get("kind", "counted"),
        delay=timedelta(seconds=given.get("delaySeconds", 0)),
        patch=given.get("patch", []),
        message=given.get("message", ""),
    )


def _failure(given: Mapping[str, Any]) -> Failure:
    return Failure(
        **_history.failed_attempt_fields(given),
        retry=_retry_choice(given.get("retry", {})),
        retries_left=given.get("retriesLeft", 0),
        final=given.get("final", False),
    )


def _result(given: Mapping[str, Any]) -> Result:
    return Result(
        reason=given.get("reason", ""),
        cause=given.get("cause", ""),
        message=given.get("message", ""),
        job_status=optional(JobStatus, given.get("jobStatus")),
        ended_at=optional_time(given.get("endedAt")),
    )


def _object(given: Mapping[str, Any]) -> Object:
    # A later host may have more states, and a guest must not act on one that it does not know.
    known_states = {state.value: state for state in ObjectState}
    return Object(
        kind=Kind(given["apiVersion"], given["kind"]),
        name=given["name"],
        state=known_states.get(given["state"], ObjectState.PENDING),
        live=optional_document(given.get("object")),
        refusal=given.get("error"),
    )


def _end(given: Mapping[str, Any]) -> End:
    return End(cause=given.get("cause", ""), message=given.get("message", ""))


def _earlier_choice(given: Mapping[str, Any]) -> EarlierChoice:
    return EarlierChoice(
        policy=given.get("policy", ""),
        hold=given.get("hold"),
        end=optional(_end, given.get("end")),
        retry=optional(_retry_choice, given.get("retry")),
        cluster=given.get("cluster"),
    )
