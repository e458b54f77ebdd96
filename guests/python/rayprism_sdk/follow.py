"""Judging an attempt. Ray has the last word: whoever submitted matters only while Ray has not seen the job."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from ._plan import Plan, Reason, Retry, Status
from ._snapshot import Completion, JobRecord, JobStatus, JobView, Phase, Snapshot
from ._time import from_millis, to_millis
from .settings import FAIL_WITH_SUBMITTER, RETRY_ON_SAME_CLUSTER, StartWhen, start_when

# How long Ray may go on running a job after its submitter has ended well, under `onSubmitterExit: Fail`.
_SUBMITTER_LEAD = timedelta(seconds=30)
_MILLIS = re.compile(r"[+-]?[0-9]+")


def by_ray(snapshot: Snapshot) -> Status | None:
    """Returns the status by what Ray says, or `None` while Ray has not seen the job."""
    if snapshot.ray.record:
        return _by_record(snapshot, snapshot.ray.record)
    if snapshot.ray.job == JobView.LOST:
        return lost()
    return None


def lost() -> Status:
    """Returns the status of an attempt whose job went down with its head."""
    message = "The job was lost: its head or its cluster is gone, or Ray no longer knows it."
    return Status.failed(Reason.APP_FAILED, message, job_status=JobStatus.FAILED)


def with_submitter(snapshot: Snapshot, submitter: Completion) -> Plan | None:
    """Returns the plan for an attempt that a container submits, or `None` while neither it nor Ray has news.

    The attempt ends only when both have ended, so that the submitter's log is whole.
    """
    match snapshot.ray.job:
        case JobView.FOUND if not submitter.ended:
            return Plan(Status(Phase.RUNNING))
        case JobView.FOUND if not snapshot.ray.result and FAIL_WITH_SUBMITTER.is_on(snapshot):
            return _fail_with_submitter(snapshot, submitter)
        case JobView.NOT_FOUND if submitter.failed:
            return _submitter_failed(submitter)
        case JobView.NOT_FOUND if submitter.succeeded:
            return Plan(Status.failed(Reason.APP_FAILED, "The submitter ended well, but Ray has no job of that id."))
        # Only Ray can say whether it got the job, and only in Running does the host time its silence out.
        case JobView.UNREACHABLE if submitter.ended:
            return Plan(Status(Phase.RUNNING))
    status = by_ray(snapshot)
    return Plan(status) if status else None


def may_start(snapshot: Snapshot) -> bool:
    """Whether the cluster has as much as the job's `startWhen` asks for."""
    if snapshot.cluster.ready:
        return True
    # A start is not taken back, just as a cluster stays ready whatever becomes of its Pods.
    is_past_start = snapshot.attempt.phase in (Phase.WAITING, Phase.RUNNING)
    has_started = is_past_start and snapshot.cluster.live is not None
    # The host reports progress only once the head is ready.
    match start_when(snapshot):
        case StartWhen.MIN_WORKERS:
            return has_started or snapshot.extensions.at("/clusterProgress/hasMinWorkers") is True
        case StartWhen.HEAD:
            return has_started or "clusterProgress" in snapshot.extensions
    return False


def before_submission(snapshot: Snapshot) -> Status:
    """Returns the status of an attempt that has not been submitted yet.

    A ready cluster whose dashboard does not answer counts as Running, since only there does the host time it out.
    """
    is_silent = snapshot.ray.job == JobView.UNREACHABLE and may_start(snapshot)
    return Status(Phase.RUNNING if is_silent else Phase.INITIALIZING)


def timer(snapshot: Snapshot, length: timedelta) -> tuple[str, datetime]:
    """Times a wait that begins when a plan first saves it. Returns the `state` to save, and when the wait ends."""
    # The job's author can edit the state, and `int` reads more than digits.
    if _MILLIS.fullmatch(snapshot.state):
        with suppress(OverflowError):
            since = from_millis(int(snapshot.state))
            return str(to_millis(since)), since + length
    return str(to_millis(snapshot.now)), snapshot.now + length


def _by_record(snapshot: Snapshot, record: JobRecord) -> Status:
    if record.status in (JobStatus.PENDING, JobStatus.RUNNING):
        return Status(Phase.RUNNING)
    if record.status != JobStatus.FAILED:
        return Status(Phase.COMPLETE)
    keeps_cluster = snapshot.cluster.is_selected or RETRY_ON_SAME_CLUSTER.is_on(snapshot)
    retry = Retry.SAME_CLUSTER if keeps_cluster else Retry.NEW_CLUSTER
    return Status.failed(Reason.APP_FAILED, retry=retry)


def _submitter_failed(submitter: Completion) -> Plan:
    return Plan(Status.failed(Reason.SUBMISSION_FAILED, f"The submitter failed: {submitter.message}"))


def _fail_with_submitter(snapshot: Snapshot, submitter: Completion) -> Plan:
    """Plans for `onSubmitterExit: Fail`, once the submitter has ended while Ray still runs the job."""
    if submitter.failed:
        return _submitter_failed(submitter)
    state, deadline = timer(snapshot, _SUBMITTER_LEAD)
    if snapshot.now < deadline:
        return Plan(Status(Phase.RUNNING), state=state, wake_at=deadline)
    message = "The submitter ended 30 s ago and Ray still runs the job, which onSubmitterExit: Fail forbids."
    return Plan(Status.failed(Reason.APP_FAILED, message, job_status=JobStatus.FAILED))
