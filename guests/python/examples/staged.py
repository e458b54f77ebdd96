"""StagedMode: prepares the job's data before any Ray Pod is paid for.

The annotation `staged.example/command` is a shell command. It runs first, in a batch Job with the head's image and
volumes. What it writes to `/dev/termination-log` reaches the job as `STAGED_DATA`.
"""

from collections.abc import Iterator
from typing import Any

from rayprism_sdk import Completion, Document, Mode, Phase, Plan, Reason, Snapshot, Status, Violation, submitter
from rayprism_sdk.builtin import http

COMMAND = "staged.example/command"


def validate(job: Document, config: Document) -> Iterator[Violation]:
    yield from http.validate(job, config)
    if job.annotation(COMMAND) is None:
        yield Violation(f"metadata.annotations.{COMMAND}", "must hold the staging command")


def reconcile(snapshot: Snapshot) -> Plan:
    if snapshot.ray.has_seen_job:
        return http.plan(snapshot)
    name = snapshot.child_name("stage")
    job = snapshot.object("Job", name)
    staging = job.completion() if job else Completion()
    if staging.succeeded:
        request = snapshot.request()
        request.set_env("STAGED_DATA", staging.message.rstrip())
        return http.plan(snapshot, request)
    if staging.failed:
        return Plan.hold(Status.failed(Reason.SUBMISSION_FAILED, f"Staging failed: {staging.message}"))
    plan = Plan.hold(Status(Phase.INITIALIZING, "Staging the job's data."))
    # A selected cluster, whose image the Job needs, may not exist yet.
    head = snapshot.cluster.head_spec()
    if head:
        plan.create_once(staging_job(snapshot, head, name))
    return plan


def staging_job(snapshot: Snapshot, head: Document, name: str) -> dict[str, Any]:
    """Makes the batch Job that runs the staging command."""
    # The command travels in a variable, where Kubernetes leaves its dollar signs alone.
    container = {"name": "stage", "command": snapshot.access.shell, "args": ['eval "$COMMAND"']}
    submitter.set_env(container, "COMMAND", snapshot.job.annotation(COMMAND) or "")
    submitter.inherit_container(container, head)
    submitter.inherit(container, head.at("/containers/0", {}), ["volumeMounts"])

    pod = {"restartPolicy": "Never", "containers": [container]}
    submitter.inherit(pod, head, ["volumes"])
    submitter.inherit_pod(pod, head)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    }


descriptor = http.describe("StagedMode", "0.1.0").creates("batch/v1", "Job").submits_by()
mode = Mode(descriptor, reconcile=reconcile, validate=validate)
