"""Write a Rayprism submission mode or policy in Python.

A mode is a pure function from a `Snapshot` of one RayJob to a `Plan`. Name it `mode`, in `app.py`:

    def reconcile(snapshot: Snapshot) -> Plan:
        request = snapshot.request()
        request.set_env("ATTEMPT", str(snapshot.attempt.number))
        return http.plan(snapshot, request)

    mode = Mode(http.describe("TaggedMode", "1.0.0"), reconcile=reconcile)

A policy is a dataclass for its config, and one or two pure functions of a `Subject`. Name it `policy`:

    def validate(subject: Subject, config: Config) -> Iterator[Violation]:
        if subject.totals.workers > config.workers:
            yield Violation("cluster.spec.workerGroupSpecs", f"use at most {config.workers} workers")

    policy = Policy("Small", "1.0.0", config=Config, validate=validate)

Names that begin with an underscore are private. Later releases may add members to enums, and keyword-only fields to
dataclasses.
"""

from ._config import NoConfig, parse_config
from ._document import Document, escape
from ._mode import Descriptor, JobIdSource, Mode, Submitter
from ._patch import Patch
from ._plan import Event, ObjectPolicy, Plan, PlannedObject, Reason, Retry, Status
from ._policy import Policy
from ._quantity import Quantity
from ._request import Request
from ._snapshot import (
    Access,
    Attempt,
    Cluster,
    Completion,
    Ending,
    EndingCause,
    JobRecord,
    JobStatus,
    JobView,
    Kind,
    Object,
    ObjectState,
    Phase,
    Ray,
    Snapshot,
    SubmitOutcome,
)
from ._subject import Container, ImageVolume, PodSet, Subject, Totals
from ._violation import Violation

__all__ = [
    "Access",
    "Attempt",
    "Cluster",
    "Completion",
    "Container",
    "Descriptor",
    "Document",
    "Ending",
    "EndingCause",
    "Event",
    "ImageVolume",
    "JobIdSource",
    "JobRecord",
    "JobStatus",
    "JobView",
    "Kind",
    "Mode",
    "NoConfig",
    "Object",
    "ObjectPolicy",
    "ObjectState",
    "Patch",
    "Phase",
    "Plan",
    "PlannedObject",
    "PodSet",
    "Policy",
    "Quantity",
    "Ray",
    "Reason",
    "Request",
    "Retry",
    "Snapshot",
    "Status",
    "Subject",
    "SubmitOutcome",
    "Submitter",
    "Totals",
    "Violation",
    "escape",
    "parse_config",
]
