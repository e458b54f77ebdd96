"""What a mode is shown. Each enum's values are spelt as in a case file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple, Self

from . import _history
from ._document import Document, document
from ._history import Pod, RetriedAttempt
from ._request import Request
from ._requests import CallResult, Requester, call_results

# The fields that say how an entrypoint runs.
_INHERITED_BY_CHILD_JOBS = (
    "runtimeEnvYAML",
    "metadata",
    "entrypointNumCpus",
    "entrypointNumGpus",
    "entrypointResources",
)
# The longest name that a batch Job may have, since its Pods carry the name as a label.
_LONGEST_NAME = 63
# The length of a dash and eight hexadecimal digits.
_HASH_SUFFIX_LENGTH = 9


class Kind(NamedTuple):
    """A Kubernetes kind, such as `batch/v1` `Job`."""

    api_version: str
    kind: str


class Phase(StrEnum):
    """The part of `status.jobDeploymentStatus` that a mode decides."""

    INITIALIZING = "Initializing"
    WAITING = "Waiting"
    RUNNING = "Running"
    COMPLETE = "Complete"
    FAILED = "Failed"


class EndingCause(StrEnum):
    """Why an attempt is over. After `DEADLINE` and `FINISHED` its objects stay, and otherwise they are removed."""

    DEADLINE = "deadline"
    SUSPEND = "suspend"
    DELETION = "deletion"
    FINISHED = "finished"
    RETRY = "retry"


@dataclass(frozen=True, kw_only=True)
class Ending:
    """The attempt is over, and the host is about to take it down. Only a mode with a grace period sees this."""

    cause: EndingCause
    since: datetime


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One run of a RayJob. A retry, or resuming, starts another."""

    number: int
    """Counts from 1."""
    job_id: str | None
    """The job's submission id in Ray, once it has one."""
    cluster_name: str
    started_at: datetime
    phase: Phase
    ending: Ending | None


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """The attempt's RayCluster."""

    desired: Document | None
    """What the job asks for, before the plan's patch. `None` when it selects an existing cluster."""
    live: Document | None
    """The RayCluster as it is now."""
    ready: bool
    desired_workers: int
    """The number of worker Pods, over all groups that are not suspended."""
    min_workers: int
    head_pod: Document | None
    """The head Pod: its metadata, its phase, its conditions and its containers' states."""

    @property
    def is_selected(self) -> bool:
        """Whether the job runs on someone else's cluster, through `clusterSelector`."""
        return self.desired is None

    def at(self, pointer: str, default: Any = None) -> Any:
        """Looks as `Document.at` does in the live cluster, or else in the desired one."""
        cluster = self.desired if self.live is None else self.live
        return default if cluster is None else cluster.at(pointer, default)

    def head_spec(self) -> Document:
        """Returns the head's Pod spec, as its template has it. It is empty while a selected cluster does not exist."""
        return Document(self.at("/spec/headGroupSpec/template/spec", {}))


@dataclass(frozen=True, kw_only=True)
class Access:
    """What a container needs in order to talk to the cluster. Secrets appear only as references."""

    address: str | None
    """The dashboard's `host:port` inside Kubernetes, with no scheme."""
    port: int
    """The dashboard's port on the head Pod itself."""
    env: Sequence[dict[str, Any]]
    env_from: Sequence[dict[str, Any]]
    volumes: Sequence[dict[str, Any]]
    volume_mounts: Sequence[dict[str, Any]]
    shell: Sequence[str]
    """The `command` that runs one argument as a script in the cluster's image."""


@dataclass(frozen=True, kw_only=True)
class Completion:
    """How far a batch Job, or a container, has come. `Completion()` has yet to start or to end."""

    succeeded: bool = False
    failed: bool = False
    message: str = ""
    """The termination message of one that succeeded, or why it failed."""

    @property
    def ended(self) -> bool:
        return self.succeeded or self.failed

    @classmethod
    def of_container(cls, pod: Document, name: str) -> Self:
        """Returns how far the container with that name in a Pod has come."""
        for status in pod.at("/status/containerStatuses", []):
            if status.get("name") == name:
                return cls._of_status(status)
        return cls()

    @classmethod
    def _of_status(cls, status: dict[str, Any]) -> Self:
        terminated = Document(status).at("/state/terminated", {})
        code = terminated.get("exitCode")
        message = terminated.get("message") or ""
        if code is None:
            return cls()
        if code == 0:
            return cls(succeeded=True, message=message)
        if message.strip():
            return cls(failed=True, message=f"exit code {code}: {message.strip()}")
        return cls(failed=True, message=f"exit code {code} ({terminated.get('reason', 'Error')})")

    @classmethod
    def _of_ray_job(cls, status: Mapping[str, Any]) -> Self:
        phase = status.get("jobDeploymentStatus")
        message = status.get("message", "")
        if phase == "Complete" and status.get("jobStatus") == "STOPPED":
            return cls(failed=True, message="it was stopped in Ray")
        if phase == "Complete":
            return cls(succeeded=True, message=message)
        if phase in ("Failed", "ValidationFailed"):
            return cls(failed=True, message=message)
        return cls()


class ObjectState(StrEnum):
    """What became of a planned object."""

    PENDING = "pending"
    """Not yet created."""
    LIVE = "live"
    GONE = "gone"
    """It existed during this attempt, and does no longer."""
    REFUSED = "refused"
    """It could not be written."""


@dataclass(frozen=True, kw_only=True)
class Object:
    """An object that this attempt planned or owns."""

    kind: Kind
    name: str
    state: ObjectState
    live: Document | None = None
    """The object, while it is `LIVE`. A batch Job comes without `spec.template`, and a Secret without `data`."""
    pods: Sequence[Document] = ()
    """The Pods that it controls, oldest first."""
    refusal: str | None = None
    """Why it is `REFUSED`: a quota, an invalid field, a name that someone else holds."""

    def completion(self) -> Completion:
        """Returns how far this batch Job or RayJob has come.

        A batch Job's message is that of its last Pod to end that way. A RayJob that was stopped in Ray has failed.
        """
        if self.state == ObjectState.GONE:
            return Completion(failed=True, message=f"{self.kind.kind} {self.name} was deleted")
        if self.live is None:
            return Completion()
        if self.kind.kind == "RayJob":
            return Completion._of_ray_job(self.live.at("/status", {}))

        conditions = self.live.at("/status/conditions", [])
        true_conditions = {
            condition.get("type"): condition for condition in conditions if condition.get("status") == "True"
        }
        if "Complete" in true_conditions:
            for container in self._containers():
                if container.succeeded and container.message:
                    return container
            return Completion(succeeded=True)
        if failure := true_conditions.get("Failed"):
            for container in self._containers():
                if container.failed:
                    return container
            cause = failure.get("message") or failure.get("reason") or "no reason given"
            return Completion(failed=True, message=cause)
        return Completion()

    def _containers(self) -> Iterator[Completion]:
        """Yields how far each container of its Pods has come, the newest Pod first."""
        for pod in reversed(self.pods):
            for status in pod.at("/status/containerStatuses", []):
                yield Completion._of_status(status)


def find_object(objects: Sequence[Object], kind: str, name: str) -> Object | None:
    for observed in objects:
        if observed.kind.kind == kind and observed.name == name:
            return observed
    return None


class JobStatus(StrEnum):
    """A job's status in Ray."""

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    STOPPED = "STOPPED"


@dataclass(frozen=True, kw_only=True)
class JobRecord:
    """Ray's record of a job."""

    status: JobStatus
    message: str = ""
    error_type: str | None = None
    exit_code: int | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None


class JobView(StrEnum):
    """What is known of the job in Ray."""

    NOT_ASKED = "notAsked"
    """There is nobody to ask yet, or no id to ask for."""
    UNREACHABLE = "unreachable"
    """The dashboard does not answer."""
    NOT_FOUND = "notFound"
    """Ray answers, and has never shown the job."""
    LOST = "lost"
    """The job is beyond recovery: Ray had it and has it no longer, or the session changed."""
    FOUND = "found"


class SubmitOutcome(StrEnum):
    """What became of the plan's `submit`."""

    NONE = "none"
    PENDING = "pending"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


@dataclass(frozen=True, kw_only=True)
class Ray:
    """What Ray says."""

    job: JobView
    record: JobRecord | None = None
    """Ray's record, while the job is `FOUND`."""
    unreachable_since: datetime | None = None
    session: str | None = None
    """The Ray session of this attempt. A head that restarts without its state has a new one."""
    seen_at: datetime | None = None
    """When this view was first seen."""
    submit: SubmitOutcome = SubmitOutcome.NONE
    rejection: str | None = None
    """Why Ray has `REJECTED` the job."""

    @property
    def result(self) -> JobRecord | None:
        """Ray's record of the job, if it has ended."""
        if self.record is None or self.record.status in (JobStatus.PENDING, JobStatus.RUNNING):
            return None
        return self.record

    @property
    def has_seen_job(self) -> bool:
        """Whether Ray has the job, or had it."""
        return self.job in (JobView.FOUND, JobView.LOST)


@dataclass(frozen=True, kw_only=True)
class Snapshot(Requester):
    """Everything that a mode may know about one RayJob, at one moment.

    What you ask for with `look_up` and `call` is added to whichever plan the mode returns.
    """

    now: datetime
    """The time. A guest has no other clock."""
    config: Document
    """The SubmissionMode's `config`."""
    state: str
    """What the last plan saved. It may be empty in any phase, and the job's author can edit it."""
    remembered: Document = field(default_factory=Document)
    """What `Plan.remember` has saved in this attempt, by key. It is no safer than `state`."""
    job: Document
    """The RayJob."""
    attempt: Attempt
    cluster: Cluster
    access: Access
    objects: Sequence[Object]
    """Each object that this attempt planned or owns."""
    ray: Ray
    extensions: Document
    """Whatever newer hosts add."""
    _request: Document = field(repr=False)
    _asked: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def attempts(self) -> Sequence[RetriedAttempt]:
        """The last 32 attempts that failed and were retried, oldest first. It needs the capability `supervise`."""
        return _history.retried_attempts(self.extensions)

    @property
    def pods(self) -> Sequence[Pod]:
        """The cluster's Pods, if the descriptor has `reads_pods`."""
        return _history.pods(self.extensions)

    @property
    def calls(self) -> Mapping[str, CallResult]:
        """The mode's calls, by key."""
        return call_results(self.extensions)

    @property
    def lasting_state(self) -> Document:
        """What `Plan.save` has saved in any attempt, by key."""
        return document(self.extensions.get("lastingState"))

    @property
    def outputs(self) -> Mapping[str, str]:
        """The outputs of all the job's guests."""
        return document(self.extensions.get("outputs"))

    def request(self) -> Request:
        """Returns the submission that the RayJob describes, ready to be edited."""
        return Request(self._request.at(""))

    def object(self, kind: str, name: str) -> Object | None:
        """Returns the object of that kind and name, if this attempt has planned or owns one."""
        return find_object(self.objects, kind, name)

    def child_name(self, role: str) -> str:
        """Makes a name for a batch Job from the RayJob's name, a dash and `role`.

        If that is too long, the RayJob's name is cut to fit and gets a hash.
        """
        job = self.job.name
        room = _LONGEST_NAME - len(f"-{role}")
        if len(job) <= room:
            return f"{job}-{role}"
        end = max(room - _HASH_SUFFIX_LENGTH, 0)
        start_of_name = job[:end].rstrip(".-")
        return f"{start_of_name}-{_fnv1a(job):08x}-{role}"

    def child_job(self, name: str, entrypoint: str) -> dict[str, Any]:
        """Makes a RayJob in HTTPMode that runs `entrypoint` on this attempt's cluster. `Object.completion` follows it.

        It has this job's runtime env, metadata and entrypoint resources.
        """
        own_spec = self.job.at("/spec", {})
        spec = {key: own_spec[key] for key in _INHERITED_BY_CHILD_JOBS if key in own_spec}
        spec["submissionMode"] = "HTTPMode"
        spec["clusterSelector"] = {"ray.io/cluster": self.attempt.cluster_name}
        spec["entrypoint"] = entrypoint
        return {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec}

    def host_has(self, capability: str) -> bool:
        """Whether the host has a capability, for a mode that can do without it."""
        return capability in self.extensions.at("/capabilities", [])

    def _shown(self) -> Mapping[str, Any]:
        return self.extensions


def _fnv1a(text: str) -> int:
    """Hashes as the other SDKs do, so that a mode can be ported under running jobs."""
    digest = 0x811C9DC5
    for byte in text.encode():
        digest = ((digest ^ byte) * 0x01000193) & 0xFFFFFFFF
    return digest
