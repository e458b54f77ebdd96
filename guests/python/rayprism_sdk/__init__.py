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

A policy may also supervise running work. It gets a `View` of one workload, and says what should be so in `Actions`:

    def supervise(view: View, config: NoConfig, actions: Actions) -> None:
        if view.failure and any(pod.ended and pod.ended.disrupted for pod in view.pods):
            actions.retry("free", "A Pod was taken away.")

    policy = Policy("Forgiving", "1.0.0", config=NoConfig, supervise=supervise, reads=["pods"])

Names that begin with an underscore are private. Later releases may add members to enums, and keyword-only fields to
dataclasses.
"""

from ._actions import Actions
from ._activity import Activity, CpuActivity, Demand, Demands, Drivers, LogActivity, TaskActivity
from ._config import NoConfig, parse_config
from ._document import Document, escape
from ._history import FailedAttempt, Pod, PodEnd, RetriedAttempt, RetryKind
from ._json_patch import JsonPatch
from ._mode import Descriptor, JobIdSource, Mode, Submitter
from ._patch import Patch
from ._plan import Event, ObjectPolicy, Plan, PlannedObject, Reason, Retry, Status
from ._policy import Part, Policy, Supervised
from ._quantity import Quantity
from ._request import Request
from ._requests import CallResult, Lookup, Method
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
from ._time import from_millis, to_millis
from ._view import AttemptView, EarlierChoice, End, Failure, Result, RetryChoice, View
from ._violation import Violation

__all__ = [
    "Access",
    "Actions",
    "Activity",
    "Attempt",
    "AttemptView",
    "CallResult",
    "Cluster",
    "Completion",
    "Container",
    "CpuActivity",
    "Demand",
    "Demands",
    "Descriptor",
    "Document",
    "Drivers",
    "EarlierChoice",
    "End",
    "Ending",
    "EndingCause",
    "Event",
    "FailedAttempt",
    "Failure",
    "ImageVolume",
    "JobIdSource",
    "JobRecord",
    "JobStatus",
    "JobView",
    "JsonPatch",
    "Kind",
    "LogActivity",
    "Lookup",
    "Method",
    "Mode",
    "NoConfig",
    "Object",
    "ObjectPolicy",
    "ObjectState",
    "Part",
    "Patch",
    "Phase",
    "Plan",
    "PlannedObject",
    "Pod",
    "PodEnd",
    "PodSet",
    "Policy",
    "Quantity",
    "Ray",
    "Reason",
    "Request",
    "Result",
    "RetriedAttempt",
    "Retry",
    "RetryChoice",
    "RetryKind",
    "Snapshot",
    "Status",
    "Subject",
    "SubmitOutcome",
    "Submitter",
    "Supervised",
    "TaskActivity",
    "Totals",
    "View",
    "Violation",
    "escape",
    "from_millis",
    "parse_config",
    "to_millis",
]
