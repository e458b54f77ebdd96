"""InteractiveMode: the user submits the job, and names it in `spec.jobId`."""

from datetime import timedelta

from rayprism_sdk import (
    Descriptor,
    Document,
    JobIdSource,
    Mode,
    Phase,
    Plan,
    Reason,
    Request,
    Retry,
    Snapshot,
    Status,
    Violation,
    follow,
    settings,
)

# This mode has no submitter, so it ignores the annotations that configure one, whatever their values.
_SUBMITTER_ANNOTATIONS = (
    "metadata.annotations.rayprism.dev/onSubmitterExit",
    "metadata.annotations.rayprism.dev/entrypointShell",
)
# A user's `ray job submit` follows the log for up to 6 s after the job's end, and fails if the head goes first.
_CLIENT_SECONDS = 10


def describe(name: str, version: str) -> Descriptor:
    """Describes a mode of this kind, under any name."""
    return Descriptor(name, version, job_id=JobIdSource.USER)


def validate(job: Document, config: Document) -> list[Violation]:
    """Checks a RayJob against the mode's rules."""
    violations = settings.validate(job, config)
    return [violation for violation in violations if violation.field not in _SUBMITTER_ANNOTATIONS]


def plan(snapshot: Snapshot, request: Request | None = None) -> Plan:
    """Waits for the user's job id, and ends when that job does. The request is not used."""
    if status := follow.by_ray(snapshot):
        return Plan(status)
    if not follow.may_start(snapshot):
        return Plan(Status(Phase.INITIALIZING))
    if snapshot.attempt.job_id is None:
        return _wait_for_id(snapshot)
    # The id may be set before Ray has the job, so "not found" is no failure.
    return Plan(Status(Phase.RUNNING))


def _wait_for_id(snapshot: Snapshot) -> Plan:
    """Waits until `spec.jobId` is set. If the wait has a limit, the state holds the time at which it began."""
    waiting = Status(Phase.WAITING, _advice(snapshot))
    seconds = settings.wait_for_job_id_seconds(snapshot)
    if seconds is None:
        return Plan(waiting)
    state, deadline = follow.timer(snapshot, timedelta(seconds=seconds))
    if snapshot.now < deadline:
        return Plan(waiting, state=state, wake_at=deadline)
    message = f"Nobody set spec.jobId within waitForJobIdSeconds ({seconds})."
    # Another cluster would only wait in vain as well.
    return Plan(Status.failed(Reason.SUBMISSION_FAILED, message, retry=Retry.NEVER), state=state)


def _advice(snapshot: Snapshot) -> str:
    """Tells the user what the job is waiting for."""
    # The host passes on no id that an earlier attempt has had, so a retry waits even though the spec has one.
    if snapshot.attempt.number > 1 and snapshot.job.at("/spec/jobId"):
        return "Submit a job to the cluster under a new id, and set spec.jobId to that. It names an earlier attempt's."
    return "Submit a job to the cluster, and set spec.jobId to its id."


descriptor = (
    describe("InteractiveMode", "0.1.0")
    .submits_by()
    .sidecars()
    .host_settings("failFastSeconds")
    .min_ttl_seconds(_CLIENT_SECONDS)
)
mode = Mode(descriptor, reconcile=plan, validate=validate)
