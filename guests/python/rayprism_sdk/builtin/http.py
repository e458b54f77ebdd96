"""HTTPMode: the operator posts the job to Ray, and no Pod is needed for it."""

from rayprism_sdk import (
    Descriptor,
    Document,
    Mode,
    Phase,
    Plan,
    Reason,
    Request,
    Snapshot,
    Status,
    SubmitOutcome,
    Violation,
    follow,
    settings,
)


def describe(name: str, version: str) -> Descriptor:
    """Describes a mode of this kind, under any name."""
    return Descriptor(name, version)


def validate(job: Document, config: Document) -> list[Violation]:
    """Checks a RayJob against the mode's rules."""
    return settings.validate(job, config)


def plan(snapshot: Snapshot, request: Request | None = None) -> Plan:
    """Submits `request`, or else the job's own, once the job may start, and ends when Ray's job does."""
    if status := follow.by_ray(snapshot):
        return Plan(status)
    if snapshot.ray.submit == SubmitOutcome.REJECTED:
        return Plan(Status.failed(Reason.SUBMISSION_FAILED, f"Ray rejected the job: {snapshot.ray.rejection}"))
    if not follow.may_start(snapshot):
        return Plan(Status(Phase.INITIALIZING))
    if request is None:
        request = snapshot.request()
    return Plan(Status(Phase.RUNNING), submit=request)


descriptor = describe("HTTPMode", "0.1.0").submits_by().sidecars().host_settings("failFastSeconds").min_ttl_seconds(0)
mode = Mode(descriptor, reconcile=plan, validate=validate)
