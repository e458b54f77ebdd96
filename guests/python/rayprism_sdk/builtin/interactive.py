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


def describe(name: str, version: str) -> Descriptor:
    """A mode of this kind, under any name."""
    return Descriptor(name, version, job_id=JobIdSource.USER)


def validate(job: Document, config: Document) -> list[Violation]:
    """The mode's rules for a RayJob."""
    of_submitter = ("/onSubmitterExit", "/entrypointShell")
    return [violation for violation in settings.validate(job, config) if not violation.field.endswith(of_submitter)]


def plan(snapshot: Snapshot, request: Request | None = None) -> Plan:
    """Waits for the user's job id, and ends when that job does. The request is not used."""
    if status := follow.by_ray(snapshot):
        return Plan(status)
    if not follow.may_start(snapshot):
        return Plan(Status(Phase.INITIALIZING))
    # The id may be set before Ray has the job, so "not found" is no failure.
    return _wait_for_id(snapshot) if snapshot.attempt.job_id is None else Plan(Status(Phase.RUNNING))


def _wait_for_id(snapshot: Snapshot) -> Plan:
    advice = "Submit a job to the cluster, and set spec.jobId to its id."
    # The host passes on no id that an earlier attempt has had.
    if snapshot.attempt.number > 1 and snapshot.job.at("/spec/jobId"):
        advice = "Submit a job to the cluster under a new id, and set spec.jobId to that."
        advice += " It names an earlier attempt's."
    seconds = settings.wait_for_job_id_seconds(snapshot)
    if seconds is None:
        return Plan(Status(Phase.WAITING, advice))
    state, deadline = follow.timer(snapshot, timedelta(seconds=seconds))
    if snapshot.now < deadline:
        return Plan(Status(Phase.WAITING, advice), state=state, wake_at=deadline)
    message = f"Nobody set spec.jobId within waitForJobIdSeconds ({seconds})."
    # Another cluster would only wait in vain as well.
    return Plan(Status.failed(Reason.SUBMISSION_FAILED, message, retry=Retry.NEVER), state=state)


mode = Mode(describe("InteractiveMode", "0.1.0").submits_by(), reconcile=plan, validate=validate)
