"""The staged example, unless the job's annotation `probe` asks for something else."""

import importlib
import time
from datetime import timedelta

import example
from rayprism_sdk import Event, JobStatus, Lookup, Mode, Plan, Reason, Retry, Snapshot, Status


def every_field(snapshot: Snapshot) -> Plan:
    """Echoes each part of the snapshot, in a plan that sets each of its own fields."""
    attempt = snapshot.attempt
    cluster = snapshot.cluster
    access = snapshot.access
    ray = snapshot.ray
    assert attempt.ending and ray.record and ray.record.ended_at and ray.seen_at and cluster.head_pod
    times = [snapshot.now, attempt.started_at, attempt.ending.since, ray.seen_at, ray.record.ended_at]
    seen = {
        "times": [int(moment.timestamp()) for moment in times],
        "attempt": [attempt.number, attempt.job_id, attempt.cluster_name, attempt.phase, attempt.ending.cause],
        "cluster": [cluster.ready, cluster.desired_workers, cluster.min_workers, cluster.head_pod, cluster.live],
        "access": [access.address, access.port, access.env, access.env_from, access.volumes, access.volume_mounts],
        "objects": [[each.name, each.state, each.refusal, each.completion().message] for each in snapshot.objects],
        "ray": [ray.job, ray.session, ray.submit, ray.rejection, ray.record.status, ray.record.exit_code],
        "host": [snapshot.host_has("headRunsOnce"), snapshot.host_has("other"), snapshot.config],
    }
    request = snapshot.request()
    request["seen"] = seen
    request.entrypoint += " --again"
    request.set_metadata("child", snapshot.child_name("stage"))
    plan = Plan(
        Status.failed(Reason.APP_FAILED, "é", retry=Retry.SAME_CLUSTER, job_status=JobStatus.STOPPED),
        submit=request,
        later_pods=[{"spec": {"containers": []}}],
        events=[Event("Noted", "all is well")],
        state=snapshot.state + "!",
        wake_at=snapshot.now + timedelta(milliseconds=1500),
        hold_teardown=True,
        extensions={"headRunsOnce": True},
    )
    plan.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "kept"}}, lasting=True)
    plan.save("shared", shared_parts(snapshot)).output("url", "u").remember("step", 2).remember("old", None)
    for name in ("a", "b"):
        plan.edit_cluster(snapshot).push_default("/spec/headGroupSpec/template/spec/volumes", {"name": name})
    return plan.delete("batch/v1", "Job", "old").annotate_cluster("a/b", "c").warn("Odd", "look")


def shared_parts(snapshot: Snapshot) -> list[object]:
    """Echoes what a snapshot shares with a supervisor's view."""
    result = snapshot.call("started", "hook", "/jobs")
    return [
        [attempt.cause for attempt in snapshot.attempts],
        [pod.name for pod in snapshot.pods],
        snapshot.look_up(Lookup("v1", "ConfigMap", "settings")),
        [result and result.status, list(snapshot.calls)],
        [snapshot.lasting_state, snapshot.outputs, snapshot.remembered],
    ]


def reconcile(snapshot: Snapshot) -> Plan:
    match snapshot.job.annotation("probe"):
        case "every-field" if snapshot.attempt.ending and snapshot.ray.record and snapshot.ray.record.ended_at:
            return every_field(snapshot)
        case "raise":
            print("about to", "fail")
            raise ValueError("no cheese")
        case "wrong-type":
            return Plan(Status(snapshot.attempt.phase), state=5)
        case "clock":
            time.time()
        case "file":
            open("app.py").close()
        case "import":
            importlib.import_module("wave")
    return example.mode.reconcile(snapshot)


descriptor = example.mode.descriptor.requires("headRunsOnce").looks_up("v1", "ConfigMap").calls("hook").reads_pods()
mode = Mode(descriptor, reconcile=reconcile, validate=example.mode.validate)
