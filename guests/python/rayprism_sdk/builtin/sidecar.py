"""SidecarMode: a container in the head Pod submits and prints the job's log."""

from collections.abc import Iterator
from typing import Any

from rayprism_sdk import (
    Completion,
    Descriptor,
    Document,
    Mode,
    Plan,
    Request,
    Retry,
    Snapshot,
    Submitter,
    Violation,
    follow,
    settings,
    submitter,
)
from rayprism_sdk.settings import SIDECAR_WITHOUT_MOUNTS, StartWhen

_HEAD_SPEC = "/spec/headGroupSpec/template/spec"
_SHARED = ("volumes", "imagePullSecrets")


def describe(name: str, version: str) -> Descriptor:
    """A mode of this kind, under any name."""
    return Descriptor(name, version)


def validate(job: Document, config: Document) -> list[Violation]:
    """The mode's rules for a RayJob."""
    return [*settings.validate(job, config), *_violations(job)]


def _violations(job: Document) -> Iterator[Violation]:
    for field in ("clusterSelector", "submitterConfig"):
        if job.at(f"/spec/{field}"):
            yield Violation(f"spec.{field}", "cannot be used: the submitter runs in the head Pod")

    head = Document(job.at("/spec/rayClusterSpec/headGroupSpec/template/spec", {}))
    field = "spec.rayClusterSpec.headGroupSpec.template.spec"
    if head.get("restartPolicy") not in (None, "", "Never"):
        yield Violation(f"{field}.restartPolicy", "must be Never, or the job could run twice")
    if _named(head.at("/containers", []), submitter.CONTAINER):
        yield Violation(f"{field}.containers", f"the name {submitter.CONTAINER} is taken")

    template, field = Document(job.at("/spec/submitterPodTemplate/spec", {})), "spec.submitterPodTemplate.spec"
    if template.at("/containers/0/resources") and job.label("kueue.x-k8s.io/queue-name") is not None:
        message = "cannot be set under Kueue, which counts only the default for a sidecar"
        yield Violation(f"{field}.containers[0].resources", message)
    # The template's volumes join the head's, in one Pod.
    volumes, of_head = template.at("/volumes", []), head.at("/volumes", [])
    for index, volume in enumerate(volumes):
        if _named(of_head, volume.get("name")) not in (None, volume):
            yield Violation(f"{field}.volumes[{index}].name", "is the name of another volume, which the head has")
    for index, mount in enumerate(template.at("/containers/0/volumeMounts", [])):
        if not _named(volumes + of_head, mount.get("name")):
            yield Violation(f"{field}.containers[0].volumeMounts[{index}].name", "names no volume, here or in the head")


def _named(items: list[dict[str, Any]], name: str) -> dict[str, Any] | None:
    return next((item for item in items if item.get("name") == name), None)


def plan(snapshot: Snapshot, request: Request | None = None) -> Plan:
    """Adds to the head a submitter for `request`, or else the job's own, and ends when both it and Ray's job have.

    The job may start, and even end, before the cluster is seen ready, so readiness plays no part here.
    """
    planned = _follow_sidecar(snapshot, request)
    # The sidecar of this cluster has had its one run.
    if planned.status.retry == Retry.SAME_CLUSTER:
        planned.status.retry = Retry.NEW_CLUSTER
    return planned


def _follow_sidecar(snapshot: Snapshot, request: Request | None) -> Plan:
    head = snapshot.cluster.head_pod
    if head is None and _is_head_lost(snapshot):
        return Plan((follow.by_ray(snapshot) if snapshot.ray.result else None) or follow.lost())
    sidecar = Completion() if head is None else Completion.of_container(head, submitter.CONTAINER)
    planned = follow.with_submitter(snapshot, sidecar) or Plan(follow.before_submission(snapshot))
    if snapshot.cluster.live is None:
        _add_sidecar(planned, snapshot, snapshot.request() if request is None else request)
    return planned


def _is_head_lost(snapshot: Snapshot) -> bool:
    if snapshot.ray.has_seen_job:
        return True
    if snapshot.cluster.live is None:
        return snapshot.job.at("/status/rayClusterStatus/head/podName") is not None
    conditions = snapshot.cluster.at("/status/conditions", [])
    return any(it.get("type") == "HeadPodLost" and it.get("status") == "True" for it in conditions)


def _add_sidecar(planned: Plan, snapshot: Snapshot, request: Request) -> None:
    cluster, head = snapshot.cluster, snapshot.cluster.head_spec()
    template = Document(snapshot.job.at("/spec/submitterPodTemplate/spec", {}))
    container = template.at("/containers/0", {}) | {"name": submitter.CONTAINER}
    if not container.get("resources"):
        container["resources"] = submitter.default_container(head)["resources"]
    submitter.inherit_container(container, head)
    if not SIDECAR_WITHOUT_MOUNTS.is_on(snapshot):
        _mount_as(container, head.at("/containers/0", {}))
    _share_pod(planned, template, head)

    awaited = {StartWhen.HEAD: 0, StartWhen.MIN_WORKERS: cluster.min_workers}
    workers = awaited.get(settings.start_when(snapshot), cluster.desired_workers)
    submitter.set_env(container, "RAYPRISM_WORKERS", str(workers))
    if cluster.at("/spec/enableInTreeAutoscaling"):
        submitter.set_env(container, "RAYPRISM_MIN_WORKERS", str(min(cluster.min_workers, workers)))
    submitter.configure(container, snapshot, f"127.0.0.1:{snapshot.access.port}", request)
    submitter.warn_of_local_variables(planned, snapshot, container, request)

    planned.patch_cluster(f"{_HEAD_SPEC}/containers/-", container)
    planned.patch_cluster(f"{_HEAD_SPEC}/restartPolicy", "Never")
    # A second head would submit the job again. The first annotation is for KubeRay, should it take the job back.
    planned.annotate_cluster("ray.io/disable-provisioned-head-restart", "true")
    planned.annotate_cluster("rayprism.dev/head-runs-once", "true")


def _mount_as(container: dict[str, Any], ray: dict[str, Any]) -> None:
    """Gives `container` each of Ray's mounts at whose path it has none, with the variables of its `subPathExpr`."""
    for mount in ray.get("volumeMounts") or []:
        names = [use.partition(")")[0] for use in (mount.get("subPathExpr") or "").split("$(")[1:]]
        variables = [variable for name in names if (variable := _named(ray.get("env") or [], name))]
        # One that comes by `envFrom` cannot be had alone, and without it the container would not start.
        if len(variables) == len(names):
            submitter.merge(container, "env", variables, "name")
            submitter.merge(container, "volumeMounts", [mount], "mountPath")


def _share_pod(planned: Plan, template: Document, head: Document) -> None:
    """Adds to the head what the template's first container needs of its Pod, and warns of the rest."""
    for field in filter(template.get, _SHARED):
        merged = {field: head.get(field)}
        submitter.merge(merged, field, template[field], "name")
        planned.patch_cluster(f"{_HEAD_SPEC}/{field}", merged[field])
    used = {"restartPolicy", *_SHARED}
    if template.at("/containers/1") is None:
        used.add("containers")
    if ignored := ", ".join(sorted(template.keys() - used)):
        planned.warn(
            "SubmitterTemplate",
            "The submitter runs in the head Pod, and takes only the first container, the volumes and the pull secrets "
            f"of submitterPodTemplate. These go unused, in whole or in part: {ignored}.",
        )


mode = Mode(describe("SidecarMode", "0.1.0").submits_by(Submitter.SIDECAR), reconcile=plan, validate=validate)
