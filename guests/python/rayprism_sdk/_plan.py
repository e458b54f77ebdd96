"""What a mode answers. Each enum's values are spelt as in a case file."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from ._document import Document, clone, escape
from ._json_patch import JsonPatch
from ._request import Request
from ._requests import add_request, set_key, set_output
from ._snapshot import JobStatus, Phase, Snapshot


class Reason(StrEnum):
    """Why an attempt failed. Other tools switch on these, so a mode cannot add its own."""

    APP_FAILED = "AppFailed"
    """The job ran, or may have run."""
    SUBMISSION_FAILED = "SubmissionFailed"
    """Ray never had the job."""


class Retry(StrEnum):
    """How a failed attempt may be repeated, while `backoffLimit` allows."""

    NEVER = "never"
    NEW_CLUSTER = "newCluster"
    SAME_CLUSTER = "sameCluster"


@dataclass
class Status:
    """Where the attempt stands."""

    phase: Phase
    message: str | None = None
    """Without one, the host reports Ray's message, or what holds the cluster up."""
    _: KW_ONLY
    reason: Reason | None = None
    job_status: JobStatus | None = None
    """Reported in place of Ray's."""
    retry: Retry = Retry.NEVER

    @classmethod
    def failed(
        cls,
        reason: Reason,
        message: str | None = None,
        *,
        retry: Retry = Retry.NEW_CLUSTER,
        job_status: JobStatus | None = None,
    ) -> Self:
        """Fails the attempt. By default the job is retried on a new cluster while `backoffLimit` allows."""
        return cls(Phase.FAILED, message, reason=reason, retry=retry, job_status=job_status)


class ObjectPolicy(StrEnum):
    """What the host does with a planned object."""

    CREATE_ONCE = "createOnce"
    APPLY = "apply"
    DELETE = "delete"


@dataclass
class PlannedObject:
    """An object in a plan. The host sets its namespace, its owner and its own labels."""

    policy: ObjectPolicy
    object: dict[str, Any]


def manifest_of(api_version: str, kind: str, name: str) -> dict[str, Any]:
    """Returns as much of a manifest as names an object."""
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}


@dataclass
class Event:
    """An event for the RayJob, which is recorded when a plan first holds it."""

    reason: str
    """One word in UpperCamelCase."""
    message: str
    _: KW_ONLY
    warning: bool = False


@dataclass
class Plan:
    """What should be so. It is desired state: returning the same plan again does nothing more.

    `Plan(status)` creates the cluster as the job describes it, and nothing else.
    """

    status: Status
    _: KW_ONLY
    hold_cluster: bool = False
    """Whether the cluster is not to be created yet. A cluster that exists stays."""
    cluster_patch: list[dict[str, Any]] = field(default_factory=list)
    """A JSON Patch to the spec, labels and annotations of the cluster that will be created."""
    later_pods: list[dict[str, Any]] = field(default_factory=list)
    """A template for each Pod that will run beside the cluster, so that a gang scheduler can count it."""
    objects: list[PlannedObject] = field(default_factory=list)
    """Objects to create, keep or delete. One that is left out of a later plan stays."""
    submit: Request | None = None
    """What the host submits to Ray. It does so at most once in an attempt."""
    events: list[Event] = field(default_factory=list)
    state: str = ""
    """What the next snapshot will have as its `state`. The built-in modes use it, so build on them with `remember`."""
    remembered: dict[str, Any] = field(default_factory=dict)
    """Changes to the snapshot's `remembered`. With `state`, that may take 1 KiB."""
    wake_at: datetime | None = None
    """When to be called again even if nothing else has changed."""
    hold_teardown: bool = False
    """Whether to keep the cluster of an attempt that is ending, for at most the mode's grace period."""
    extensions: dict[str, Any] = field(default_factory=dict)
    """What only newer hosts know, such as `headRunsOnce`. Name each in `Descriptor.requires`, or ask `host_has`."""

    @classmethod
    def hold(cls, status: Status) -> Self:
        """Creates nothing yet."""
        return cls(status, hold_cluster=True)

    def create_once(self, manifest: dict[str, Any], *, lasting: bool = False) -> Self:
        """Creates an object at most once in this attempt. One that is `lasting` outlives the attempt."""
        return self._want(ObjectPolicy.CREATE_ONCE, manifest, lasting)

    def apply(self, manifest: dict[str, Any], *, lasting: bool = False) -> Self:
        """Keeps an object in this form. One that is `lasting` outlives the attempt."""
        return self._want(ObjectPolicy.APPLY, manifest, lasting)

    def delete(self, api_version: str, kind: str, name: str) -> Self:
        """Removes one of this job's objects."""
        return self._want(ObjectPolicy.DELETE, manifest_of(api_version, kind, name), lasting=False)

    def edit_cluster(self, snapshot: Snapshot) -> JsonPatch:
        """Returns an editor for the cluster that will be created, which sees what the plan has patched so far.

        It adds a list or a map only if that is still missing, so several helpers can each add a volume.
        """
        return JsonPatch(snapshot.cluster.desired, self.cluster_patch)

    def patch_cluster(self, pointer: str, value: Any) -> Self:
        """Sets the value at a JSON Pointer in the cluster that will be created. A last step of `-` appends to a list.

        The desired cluster always has `/metadata/labels` and `/metadata/annotations`. To add to a list or a map that
        may be missing, use `edit_cluster`: setting the whole of it would drop what an earlier patch has put there.
        """
        self.cluster_patch.append({"op": "add", "path": pointer, "value": value})
        return self

    def annotate_cluster(self, key: str, value: str) -> Self:
        """Sets an annotation on the cluster that will be created."""
        return self.patch_cluster(f"/metadata/annotations/{escape(key)}", value)

    def warn(self, reason: str, message: str) -> Self:
        """Records a warning on the RayJob. `reason` is one word in UpperCamelCase."""
        self.events.append(Event(reason, message, warning=True))
        return self

    def remember(self, key: str, value: Any) -> Self:
        """Sets one key of `snapshot.remembered` for the rest of this attempt. `None` removes it; other keys stay."""
        self.remembered[key] = clone(value)
        return self

    def save(self, key: str, value: Any) -> Self:
        """Sets one key of `snapshot.lasting_state` for as long as the job lasts. `None` removes it; other keys stay."""
        set_key(self.extensions, "lastingState", key, value)
        return self

    def output(self, key: str, value: str | None) -> Self:
        """Sets one of the job's `status.outputs`. `None` removes it, and other outputs stay."""
        set_output(self.extensions, key, value)
        return self

    def _want(self, policy: ObjectPolicy, manifest: dict[str, Any], lasting: bool) -> Self:
        self.objects.append(PlannedObject(policy, manifest))
        if lasting:
            name = Document(manifest).name
            identity = {"apiVersion": manifest.get("apiVersion"), "kind": manifest.get("kind"), "name": name}
            add_request(self.extensions, "lastingObjects", identity)
        return self
