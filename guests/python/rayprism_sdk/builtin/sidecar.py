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
    Status,
    Submitter,
    Violation,
    follow,
    settings,
    submitter,
)
from rayprism_sdk.settings import SIDECAR_WITHOUT_MOUNTS, StartWhen

# The JSON Pointer of the head's Pod spec in a RayCluster.
_HEAD_SPEC = "/spec/headGroupSpec/template/spec"
# The lists of the submitter's Pod spec that are added to the head's.
_SHARED_LISTS = ("volumes", "imagePullSecrets")


def describe(name: str, version: str) -> Descriptor:
    """Describes a mode of this kind, under any name."""
    return Descriptor(name, version)


def validate(job: Document, config: Document) -> list[Violation]:
    """Checks a RayJob against the mode's rules."""
    violations = settings.validate(job, config)
    for field in ("clusterSelector", "submitterConfig"):
        if job.at(f"/spec/{field}"):
            violations.append(Violation(f"spec.{field}", "cannot be used: the submitter runs in the head Pod"))

    head = Document(job.at("/spec/rayClusterSpec/headGroupSpec/template/spec", {}))
    template = Document(job.at("/spec/submitterPodTemplate/spec", {}))
    violations.extend(_validate_head(head))
    is_under_kueue = job.label("kueue.x-k8s.io/queue-name") is not None
    if is_under_kueue and template.at("/containers/0/resources"):
        message = "cannot be set under Kueue, which counts only the default for a sidecar"
        violations.append(_template_violation("containers[0].resources", message))
    violations.extend(_validate_volumes(template, head))
    return violations


def _validate_head(head: Document) -> Iterator[Violation]:
    """Checks that the head's Pod spec can take the sidecar."""
    path = "spec.rayClusterSpec.headGroupSpec.template.spec"
    if head.get("restartPolicy") not in (None, "", "Never"):
        yield Violation(f"{path}.restartPolicy", "must be Never, or the job could run twice")
    if _find_named(head.at("/containers", []), submitter.CONTAINER):
        yield Violation(f"{path}.containers", f"the name {submitter.CONTAINER} is taken")


def _validate_volumes(template: Document, head: Document) -> Iterator[Violation]:
    """Checks the template's volumes and mounts against the head's volumes, which they join in one Pod."""
    own_volumes = template.at("/volumes", [])
    head_volumes = head.at("/volumes", [])
    for index, volume in enumerate(own_volumes):
        namesake = _find_named(head_volumes, volume.get("name"))
        if namesake is not None and namesake != volume:
            yield _template_violation(f"volumes[{index}].name", "is the name of another volume, which the head has")
    for index, mount in enumerate(template.at("/containers/0/volumeMounts", [])):
        if not _find_named(own_volumes + head_volumes, mount.get("name")):
            field = f"containers[0].volumeMounts[{index}].name"
            yield _template_violation(field, "names no volume, here or in the head")


def _template_violation(field: str, message: str) -> Violation:
    """Makes a violation for a field of the submitter's Pod spec."""
    return Violation(f"spec.submitterPodTemplate.spec.{field}", message)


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
        return Plan(_status_without_head(snapshot))
    sidecar = Completion() if head is None else Completion.of_container(head, submitter.CONTAINER)
    planned = follow.with_submitter(snapshot, sidecar) or Plan(follow.before_submission(snapshot))
    if snapshot.cluster.live is None:
        if request is None:
            request = snapshot.request()
        _add_sidecar(planned, snapshot, request)
    return planned


def _is_head_lost(snapshot: Snapshot) -> bool:
    """Whether an attempt that has no head Pod now has had one."""
    if snapshot.ray.has_seen_job:
        return True
    if snapshot.cluster.live is None:
        return snapshot.job.at("/status/rayClusterStatus/head/podName") is not None
    conditions = snapshot.cluster.at("/status/conditions", [])
    return any(condition.get("type") == "HeadPodLost" and condition.get("status") == "True" for condition in conditions)


def _status_without_head(snapshot: Snapshot) -> Status:
    """A job that had ended before its head was lost keeps its result. Any other is lost too."""
    status = follow.by_ray(snapshot)
    if status and snapshot.ray.result:
        return status
    return follow.lost()


def _add_sidecar(planned: Plan, snapshot: Snapshot, request: Request) -> None:
    """Patches the cluster that is about to be created, so that its head submits `request`."""
    head = snapshot.cluster.head_spec()
    template = Document(snapshot.job.at("/spec/submitterPodTemplate/spec", {}))
    _share_pod(planned, template, head)
    _warn_of_unused_fields(planned, template)

    container = _sidecar_container(snapshot, template, head)
    _set_awaited_workers(container, snapshot)
    submitter.configure(container, snapshot, f"127.0.0.1:{snapshot.access.port}", request)
    submitter.warn_of_local_variables(planned, snapshot, container, request)

    planned.patch_cluster(f"{_HEAD_SPEC}/containers/-", container)
    planned.patch_cluster(f"{_HEAD_SPEC}/restartPolicy", "Never")
    # A second head would submit the job again. The first annotation is for KubeRay, should it take the job back.
    planned.annotate_cluster("ray.io/disable-provisioned-head-restart", "true")
    planned.annotate_cluster("rayprism.dev/head-runs-once", "true")


def _sidecar_container(snapshot: Snapshot, template: Document, head: Document) -> dict[str, Any]:
    """Returns the template's first container, if there is one, with what it leaves unset taken from the head."""
    container: dict[str, Any] = template.at("/containers/0", {})
    container["name"] = submitter.CONTAINER
    if not container.get("resources"):
        container["resources"] = submitter.default_container(head)["resources"]
    submitter.inherit_container(container, head)
    if not SIDECAR_WITHOUT_MOUNTS.is_on(snapshot):
        _copy_mounts(container, head.at("/containers/0", {}))
    return container


def _set_awaited_workers(container: dict[str, Any], snapshot: Snapshot) -> None:
    """Tells the sidecar how many workers to wait for, since it starts with the head."""
    cluster = snapshot.cluster
    match settings.start_when(snapshot):
        case StartWhen.HEAD:
            workers = 0
        case StartWhen.MIN_WORKERS:
            workers = cluster.min_workers
        case _:
            workers = cluster.desired_workers
    submitter.set_env(container, "RAYPRISM_WORKERS", str(workers))
    # The autoscaler may remove workers that nothing uses, so after a while the sidecar settles for the fewest.
    if cluster.at("/spec/enableInTreeAutoscaling"):
        fewest = min(cluster.min_workers, workers)
        submitter.set_env(container, "RAYPRISM_MIN_WORKERS", str(fewest))


def _copy_mounts(container: dict[str, Any], ray: dict[str, Any]) -> None:
    """Gives `container` each mount of Ray's container at whose path it has none, with the variables that it uses."""
    for mount in ray.get("volumeMounts") or []:
        variables = _sub_path_variables(mount, ray)
        # A variable that comes by `envFrom` cannot be had alone, and without it the container would not start.
        if variables is None:
            continue
        submitter.merge(container, "env", variables, "name")
        submitter.merge(container, "volumeMounts", [mount], "mountPath")


def _sub_path_variables(mount: dict[str, Any], ray: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Returns the `EnvVar` of each `$(NAME)` in a mount's `subPathExpr`, or `None` if `ray` lacks one."""
    expression = mount.get("subPathExpr") or ""
    variables = []
    for reference in expression.split("$(")[1:]:
        name = reference.partition(")")[0]
        variable = _find_named(ray.get("env") or [], name)
        if variable is None:
            return None
        variables.append(variable)
    return variables


def _share_pod(planned: Plan, template: Document, head: Document) -> None:
    """Adds to the head what the template's first container needs of its Pod."""
    for field in _SHARED_LISTS:
        if not template.get(field):
            continue
        merged = {field: head.get(field)}
        submitter.merge(merged, field, template[field], "name")
        planned.patch_cluster(f"{_HEAD_SPEC}/{field}", merged[field])


def _warn_of_unused_fields(planned: Plan, template: Document) -> None:
    """Warns of the fields of the template's Pod spec that a sidecar cannot honour."""
    used = {"restartPolicy", *_SHARED_LISTS}
    if template.at("/containers/1") is None:
        used.add("containers")
    unused = ", ".join(sorted(template.keys() - used))
    if unused:
        planned.warn(
            "SubmitterTemplate",
            "The submitter runs in the head Pod, and takes only the first container, the volumes and the pull secrets "
            f"of submitterPodTemplate. These go unused, in whole or in part: {unused}.",
        )


def _find_named(items: list[dict[str, Any]], name: str) -> dict[str, Any] | None:
    for item in items:
        if item.get("name") == name:
            return item
    return None


descriptor = (
    describe("SidecarMode", "0.1.0")
    .submits_by(Submitter.SIDECAR)
    .sidecars(submitter.CONTAINER)
    .host_settings("failFastSeconds")
    .min_ttl_seconds(0)
)
mode = Mode(descriptor, reconcile=plan, validate=validate)
