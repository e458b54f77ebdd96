"""K8sJobMode: a batch Job, named after the RayJob, submits and prints the job's log."""

import re
from collections.abc import Iterator
from typing import Any

from rayprism_sdk import (
    Completion,
    Descriptor,
    Document,
    JobStatus,
    JobView,
    Mode,
    Object,
    ObjectState,
    Phase,
    Plan,
    Request,
    Snapshot,
    Status,
    Submitter,
    Violation,
    follow,
    settings,
    submitter,
)

# How often the batch Job starts the submitter again, unless `submitterConfig` says otherwise.
_DEFAULT_BACKOFF_LIMIT = 2
_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def describe(name: str, version: str) -> Descriptor:
    """Describes a mode of this kind, under any name."""
    return Descriptor(name, version).creates("batch/v1", "Job")


def validate(job: Document, config: Document) -> list[Violation]:
    """Checks a RayJob against the mode's rules."""
    violations = settings.validate(job, config)
    violations.extend(_validate_template(job.at("/spec/submitterPodTemplate/spec", {})))
    if _backoff_limit(job) < 0:
        violations.append(Violation("spec.submitterConfig.backoffLimit", "must not be negative"))
    return violations


def _backoff_limit(job: Document) -> int:
    limit: int = job.at("/spec/submitterConfig/backoffLimit", _DEFAULT_BACKOFF_LIMIT)
    return limit


def _validate_template(pod: dict[str, Any]) -> Iterator[Violation]:
    """Finds what no batch Job can have. The API server would say so only once the cluster is running."""
    # A template with no container is not used.
    if not pod.get("containers"):
        return
    if pod.get("restartPolicy") not in (None, "", "Never", "OnFailure"):
        yield _template_violation("restartPolicy", "must be Never or OnFailure: the submitter runs in a batch Job")
    deadline = pod.get("activeDeadlineSeconds")
    if deadline is not None and deadline <= 0:
        yield _template_violation("activeDeadlineSeconds", "must be positive")
    if pod.get("ephemeralContainers"):
        yield _template_violation("ephemeralContainers", "cannot be in a template")
    yield from _validate_containers(pod)


def _validate_containers(pod: dict[str, Any]) -> Iterator[Violation]:
    """Checks that each container has a valid name of its own, and an image."""
    names = set()
    for group in ("containers", "initContainers"):
        for index, container in enumerate(pod.get(group) or []):
            field = f"{group}[{index}]"
            name = container.get("name") or ""
            if not _DNS_LABEL.fullmatch(name):
                message = "must be 1 to 63 lower-case letters, digits and inner dashes"
                yield _template_violation(f"{field}.name", message)
            if name in names:
                yield _template_violation(f"{field}.name", "is the name of another container")
            names.add(name)

            inherits_image = field == "containers[0]"
            if not inherits_image and not container.get("image"):
                yield _template_violation(f"{field}.image", "is required")


def _template_violation(field: str, message: str) -> Violation:
    """Makes a violation for a field of the submitter's Pod spec."""
    return Violation(f"spec.submitterPodTemplate.spec.{field}", message)


def plan(snapshot: Snapshot, request: Request | None = None) -> Plan:
    """Starts a submitter for `request`, or else the job's own, and ends when both it and Ray's job have."""
    batch_job = snapshot.object("Job", snapshot.job.name)
    if batch_job and batch_job.state in (ObjectState.LIVE, ObjectState.GONE):
        return follow.with_submitter(snapshot, _completion(batch_job, snapshot)) or Plan(Status(Phase.RUNNING))
    if status := follow.by_ray(snapshot):
        return Plan(status)

    planned = Plan(follow.before_submission(snapshot))
    address = _address_once_ready(snapshot)
    if address is None:
        planned.later_pods.append(_pod_template(snapshot))
        return planned
    if request is None:
        request = snapshot.request()
    _create_submitter(planned, snapshot, address, request)
    was_refused = batch_job is not None and batch_job.state == ObjectState.REFUSED
    if not was_refused:
        planned.status = Status(Phase.RUNNING)
    return planned


def _completion(batch_job: Object, snapshot: Snapshot) -> Completion:
    """Returns how far the submitter has come.

    After a success, only the log is awaited, and the Pod says that it is whole before the Job does. Any other result
    waits for the Job, since clients read its counts to tell whether the submitter was at fault.
    """
    result = snapshot.ray.result
    ray_has_succeeded = result is not None and result.status == JobStatus.SUCCEEDED
    if ray_has_succeeded and any(pod.at("/status/phase") == "Succeeded" for pod in batch_job.pods):
        return Completion(succeeded=True)
    return batch_job.completion()


def _address_once_ready(snapshot: Snapshot) -> str | None:
    """Returns the dashboard's address, if it is time to start the submitter."""
    # Once Ray has answered, its session is known, and the submitter can be tied to it.
    ray_has_answered = snapshot.ray.job == JobView.NOT_FOUND
    if ray_has_answered and follow.may_start(snapshot):
        return snapshot.access.address
    return None


def _create_submitter(planned: Plan, snapshot: Snapshot, address: str, request: Request) -> None:
    """Adds to the plan the batch Job that submits `request`."""
    template = _pod_template(snapshot)
    container = template["spec"]["containers"][0]
    runs_our_program = container.get("command") is None
    submitter.configure(container, snapshot, address, request)
    if runs_our_program:
        submitter.warn_of_local_variables(planned, snapshot, container, request)
    submitter.merge(template["spec"], "volumes", snapshot.access.volumes, "name")

    batch_job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": snapshot.job.name},
        "spec": {"backoffLimit": _backoff_limit(snapshot.job), "template": template},
    }
    planned.create_once(batch_job)


def _pod_template(snapshot: Snapshot) -> dict[str, Any]:
    """Returns the user's template or the default one, with what it leaves unset taken from the head."""
    head = snapshot.cluster.head_spec()
    template: dict[str, Any] = snapshot.job.at("/spec/submitterPodTemplate", {})
    pod = template.get("spec") or {}
    if pod.get("containers"):
        submitter.inherit_container(pod["containers"][0], head)
    else:
        container = submitter.default_container(head)
        template = {"spec": {"automountServiceAccountToken": False, "containers": [container]}}
    submitter.inherit_pod(template["spec"], head)
    submitter.inherit(template["spec"], {"restartPolicy": "Never"}, ["restartPolicy"])
    return template


descriptor = (
    describe("K8sJobMode", "0.1.0")
    .submits_by(Submitter.JOB)
    .sidecars()
    .host_settings("failFastSeconds")
    .min_ttl_seconds(0)
)
mode = Mode(descriptor, reconcile=plan, validate=validate)
