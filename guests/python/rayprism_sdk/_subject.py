"""What a policy is shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ._document import Document, clone, document, find, optional_document
from ._quantity import Quantity
from ._requests import Lookup


@dataclass(frozen=True, kw_only=True)
class Container:
    """One of a Pod's containers."""

    name: str
    image: str
    init: bool
    field: str
    """Its path, for a violation."""
    pointer: str | None
    """Its JSON Pointer, for a `Patch`. One that the operator adds, such as the autoscaler, has none."""


@dataclass(frozen=True, kw_only=True)
class ImageVolume:
    """A volume that holds an image's files."""

    image: str
    field: str
    """The path of its reference, for a violation."""


@dataclass(frozen=True, kw_only=True)
class PodSet:
    """The Pods that one template leads to."""

    role: str
    """`head`, `worker` or `other`."""
    name: str
    """The group's name, or the object's kind. It is `submitter` for a Pod that its mode has yet to plan."""
    field: str
    """Its path, for a violation."""
    pointer: str
    """Its template's JSON Pointer, for `Subject.at` and a `Patch`."""
    max_count: int
    """How many Pods it can grow to."""
    resources: Mapping[str, Quantity]
    """What one Pod holds: the larger of each request and limit."""
    containers: Sequence[Container]
    """Its containers, with the init containers and those that the operator adds."""
    image_volumes: Sequence[ImageVolume]


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Sums over a workload at its largest."""

    workers: int
    """The number of worker Pods."""
    resources: Mapping[str, Quantity]

    def of(self, resource: str) -> float:
        """Returns how much of a resource, such as `nvidia.com/gpu`, the workload can hold."""
        return self.resources[resource].value if resource in self.resources else 0.0


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A Ray workload, as it would run. `policy.wit` says when a policy sees which parts."""

    owner: Document
    """The RayJob, RayCluster or RayClusterPool that a user wrote, without the cluster's spec."""
    namespace: Document
    """The namespace's `name`, `labels` and `annotations`."""
    cluster: Document | None
    """The RayCluster, unless the job selects an existing one."""
    templates: Sequence[Document]
    """The Pod templates beside the cluster, such as the submitter's."""
    request: Document | None
    """The body for Ray's `POST /api/jobs/`."""
    pods: Sequence[PodSet]
    """The head, each worker group and each of `templates`."""
    totals: Totals
    extensions: Document
    """What later hosts add."""

    def at(self, pointer: str, default: Any = None) -> Any:
        """Looks as `Document.at` does, for a pointer that begins with a part, such as `/cluster/spec/rayVersion`."""
        found = find(self._parts(), pointer)
        return default if found is None else clone(found)

    def found(self, lookup: Lookup) -> list[Document]:
        """Returns, in `validate`, the objects that one of the policy's `validation_lookups` has found."""
        objects = lookup._found_in(self.extensions)
        if objects is None:
            raise LookupError(f"{lookup} was not made: only `validate` has lookups, those of `validation_lookups`")
        return objects

    def _parts(self) -> dict[str, Any]:
        """Returns the parts that a JSON Pointer can name."""
        return {
            "owner": self.owner,
            "namespace": self.namespace,
            "cluster": self.cluster,
            "templates": list(self.templates),
            "request": self.request,
        }

    @property
    def is_job(self) -> bool:
        """Whether the owner is a RayJob."""
        return self.owner.get("kind") == "RayJob"

    def label(self, key: str) -> str | None:
        """Returns one of the owner's labels."""
        return self.owner.label(key)

    def containers(self) -> Iterator[Container]:
        """Returns the containers of all Pods."""
        return (container for pods in self.pods for container in pods.containers)

    @classmethod
    def _of(cls, parts: Mapping[str, Any]) -> Self:
        """Builds a subject from the parsed JSON of each of its parts."""
        return cls(
            owner=document(parts["owner"]),
            namespace=document(parts["namespace"]),
            cluster=optional_document(parts["cluster"]),
            templates=[document(template) for template in parts["templates"]],
            request=optional_document(parts["request"]),
            pods=[_pod_set(pods) for pods in parts["pods"]],
            totals=Totals(workers=parts["totals"]["workers"], resources=_resources(parts["totals"])),
            extensions=document(parts["extensions"]),
        )


def _pod_set(pods: dict[str, Any]) -> PodSet:
    return PodSet(
        role=pods["role"],
        name=pods["name"],
        field=pods["field"],
        pointer=pods["pointer"],
        max_count=pods["maxCount"],
        resources=_resources(pods),
        containers=[_container(container) for container in pods["containers"]],
        image_volumes=[ImageVolume(image=volume["image"], field=volume["field"]) for volume in pods["imageVolumes"]],
    )


def _container(container: dict[str, Any]) -> Container:
    return Container(
        name=container["name"],
        image=container["image"],
        init=container["init"],
        field=container["field"],
        pointer=container.get("pointer"),
    )


def _resources(holder: dict[str, Any]) -> dict[str, Quantity]:
    return {name: Quantity(amount) for name, amount in holder["resources"].items()}
