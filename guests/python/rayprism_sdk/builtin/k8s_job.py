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

_DEFAULT_BACKOFF_LIMIT = 2
_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def describe(name: str, version: str) -> Descriptor:
    """A mode of this kind, under any name."""
    return Descriptor(name, version).creates("batch/v1", "Job")


def validate(job: Document, config: Document) -> list[Violation]:
    """The mode's rules for a RayJob."""
    violations = settings.validate(job, config)
    for field, message in _template_faults(job.at("/spec/submitterPodTemplate/spec", {})):
        violations.append(Violation(f"spec.submitterPodTemplate.spec.{field}", message))
    if job.at("/spec/submitterConfig/backoffLimit", 0) < 0:
        violations.append(Violation("spec.submitterConfig.backoffLimit", "must not be negative"))
    return violations


def _template_faults(pod: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """What no batch Job can have. The API server would say so only once the cluster is running."""
    # A template with no container is not used.
    if not pod.get("containers"):
        return
    if pod.get("restartPolicy") not in (None, "", "Never", "OnFailure"):
        yield "restartPolicy", "must be Never or OnFailure: the submitter runs in a batch Job"
    if (deadline := pod.get("activeDeadlineSeconds")) is not None and deadline <= 0:
        yield "activeDeadlineSeconds", "must be positive"
    if pod.get("ephemeralContainers"):
        yield "ephemeralContainers", "cannot be in a template"
    names = set()
    for group in ("containers", "initContainers"):
        for index, container in enumerate(pod.get(group) or []):
            name, field = container.get("name") or "", f"{group}[{index}]"
            if not _DNS_LABEL.fullmatch(name):
                yield f"{field}.name", "must be 1 to 63 lower-case letters, digits and inner dashes"
            if name in names:
                yield f"{field}.name", "is the name of another container"
            names.add(name)
            inherits_image = field == "containers[0]"
            if not (inherits_image or container.get("image")):
                yield f"{field}.image", "is required"


def plan(snapshot: Snapshot, request: Request | None = None) -> Plan:
    """Starts a submitter for `request`, or else the job's own, and ends when both it and Ray's job have."""
    job = snapshot.object("Job", snapshot.job.name)
    if job and job.state in (ObjectState.LIVE, ObjectState.GONE):
        return follow.with_submitter(snapshot, _completion(job, snapshot)) or Plan(Status(Phase.RUNNING))
    if status := follow.by_ray(snapshot):
        return Plan(status)

    planned, template = Plan(follow.before_submission(snapshot)), _pod_template(snapshot)
    address = snapshot.access.address
    # Once Ray has answered, its session is known, and the submitter can be tied to it.
    if address is None or snapshot.ray.job != JobView.NOT_FOUND or not follow.may_start(snapshot):
        planned.later_pods.append(template)
        return planned

    request, container = snapshot.request() if request is None else request, template["spec"]["containers"][0]
    runs_our_program = container.get("command") is None
    submitter.configure(container, snapshot, address, request)
    if runs_our_program:
        submitter.warn_of_local_variables(planned, snapshot, container, request)
    submitter.merge(template["spec"], "volumes", snapshot.access.volumes, "name")
    if not (job and job.state == ObjectState.REFUSED):
        planned.status = Status(Phase.RUNNING)
    backoff_limit = snapshot.job.at("/spec/submitterConfig/backoffLimit", _DEFAULT_BACKOFF_LIMIT)
    metadata, spec = {"name": snapshot.job.name}, {"backoffLimit": backoff_limit, "template": template}
    return planned.create_once({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})


def _completion(job: Object, snapshot: Snapshot) -> Completion:
    """After a success, only the log is awaited, and the Pod says that it is whole before the Job does.

    Any other result waits for the Job, since clients read its counts to tell whether the submitter was at fault.
    """
    result = snapshot.ray.result
    ray_has_succeeded = result is not None and result.status == JobStatus.SUCCEEDED
    if ray_has_succeeded and any(pod.at("/status/phase") == "Succeeded" for pod in job.pods):
        return Completion(succeeded=True)
    return job.completion()


def _pod_template(snapshot: Snapshot) -> dict[str, Any]:
    """The user's template or the default one, with what it leaves unset taken from the head."""
    head = snapshot.cluster.head_spec()
    template: dict[str, Any] = snapshot.job.at("/spec/submitterPodTemplate", {})
    if containers := (template.get("spec") or {}).get("containers"):
        submitter.inherit_container(containers[0], head)
    else:
        template = {"spec": {"automountServiceAccountToken": False, "containers": [submitter.default_container(head)]}}
    submitter.inherit_pod(template["spec"], head)
    submitter.inherit(template["spec"], {"restartPolicy": "Never"}, ["restartPolicy"])
    return template


mode = Mode(describe("K8sJobMode", "0.1.0").submits_by(Submitter.JOB), reconcile=plan, validate=validate)
