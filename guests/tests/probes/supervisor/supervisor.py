"""Supervisors for the policy probe. The workload's label `probe` chooses one."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from rayprism_sdk import Actions, FailedAttempt, Lookup, RetryChoice, Subject, View, Violation, to_millis

QUOTA = Lookup("v1", "ConfigMap", "quota")
DECLARATIONS: dict[str, Any] = {
    "supervises": ["RayJob", "RayCluster"],
    "reads": ["cluster", "pods"],
    "looks_up": [("v1", "ConfigMap")],
    "creates": [("v1", "ConfigMap")],
    "calls": ["hook"],
}


def validation_lookups(subject: Subject, _config: object) -> list[Lookup]:
    return [QUOTA] if subject.label("probe") == "lookups" else []


def validate(subject: Subject) -> Iterator[Violation]:
    if subject.label("probe") == "lookups":
        for quota in subject.found(QUOTA):
            yield Violation("cluster.spec", f"the quota is {quota.at('/data/gpus')}")


def supervise(view: View, _config: object, actions: Actions) -> None:
    match view.resource.label("probe"):
        case "every-field":
            every_field(view, actions)
        case "story":
            story(view, actions)


def story(view: View, actions: Actions) -> None:
    """Takes a job through a hold, a free retry and a call."""
    if not actions.look_up(QUOTA):
        actions.hold("There is no quota.")
    if view.failure and any(pod.ended and pod.ended.disrupted for pod in view.pods):
        actions.retry("free").set("/spec/headGroupSpec/template/metadata/labels/retried", "yes")
    if view.result and (result := actions.call("ended", "hook", body={"retries": len(view.attempts)})):
        actions.output("ticket", result.json()["ticket"])


def config_map(name: str) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


def every_field(view: View, actions: Actions) -> None:
    """Saves each part of the view and each result as state, and asks for each action."""
    for key, seen in {**workload_parts(view), **activity_parts(view), **results(actions)}.items():
        actions.save(key, seen)
    actions.save("old", None)
    actions.output("url", "é")
    actions.output("old", None)
    actions.hold("One.")
    actions.hold("Two.")
    actions.end("Stalled", "No progress.")
    actions.end("Late", "Not the first.")
    assert view.failure
    patch = actions.retry("free", "More memory.", delay=timedelta(seconds=1.5), patch=view.failure.retry.patch)
    patch.push_default("/spec/volumes", {"name": "second"})
    actions.delete_cluster()
    actions.suspend_cluster()
    actions.delete("v1", "ConfigMap", "gone")
    actions.message("Watching.")
    actions.event("Noted", "all is well")
    actions.warn("Odd", "look")
    for seconds in (9, 5, 7):
        actions.wake_at(view.now + timedelta(seconds=seconds))
        actions.activity_every(timedelta(seconds=seconds))
    actions.activity_every(None)


def results(actions: Actions) -> dict[str, Any]:
    by_labels = Lookup("v1", "ConfigMap", labels={"b": "2", "a": "1"}, namespace="other")
    lookups = [actions.look_up(lookup) for lookup in (QUOTA, by_labels, Lookup("v1", "ConfigMap", "new"), QUOTA)]
    answered = actions.call("answered", "hook", "/a b", method="PUT", query={"q": "1"}, body={"n": 1})
    calls = [answered, *(actions.call(key, "hook") for key in ("cut", "abandoned", "pending", "constructor"))]
    objects = [actions.create_once(config_map("live"), lasting=True), actions.apply(config_map("new"))]
    return {
        "found": lookups,
        "results": [call and [call.answered, call.ok, call.json()] for call in calls],
        "made": [each and each.state for each in objects],
    }


def workload_parts(view: View) -> dict[str, Any]:
    attempt = view.attempt
    failure = view.failure
    result = view.result
    assert attempt and failure and result
    pods = []
    for pod in view.pods:
        end = pod.ended and [pod.ended.reason, pod.ended.message, pod.ended.exit_code, millis(pod.ended.at)]
        facts = [pod.name, pod.role, pod.group, pod.node, pod.phase, pod.ready, pod.restarts, pod.deleted]
        pods.append([*facts, end, pod.ended and pod.ended.disrupted])
    return {
        "workload": [millis(view.now), view.resource.name, view.phase, view.deleting, view.status, view.cluster],
        "attempt": [attempt.number, millis(attempt.started_at), attempt.cluster_name, attempt.job_id],
        "attempts": [[*failed(each), each.retry] for each in view.attempts],
        "failure": [*failed(failure), choice(failure.retry), failure.retries_left, failure.final],
        "result": [result.reason, result.cause, result.message, result.job_status, millis(result.ended_at)],
        "pods": pods,
        "objects": [[*each.kind, each.name, each.state, each.live, each.refusal] for each in view.objects],
        "calls": {key: [call.state, call.status, call.body, call.truncated] for key, call in view.calls.items()},
        "saved": [view.state, view.outputs],
        "earlier": [
            [each.policy, each.hold, each.end and [each.end.cause, each.end.message], choice(each.retry), each.cluster]
            for each in view.earlier
        ],
    }


def activity_parts(view: View) -> dict[str, Any]:
    ray = view.activity
    assert ray and ray.log and ray.tasks and ray.cpu and ray.demands and ray.drivers
    return {
        "activity": [millis(ray.asked_at), ray.error, ray.cpu.used_cores, ray.applications],
        "log": [ray.log.bytes, millis(ray.log.grew_at)],
        "tasks": [ray.tasks.by_state, millis(ray.tasks.changed_at)],
        "demands": [[[demand.resources, demand.count] for demand in ray.demands.unmet], ray.demands.nodes],
        "drivers": [ray.drivers.running, millis(ray.drivers.last_ended_at)],
    }


def failed(attempt: FailedAttempt) -> list[Any]:
    return [attempt.number, attempt.reason, attempt.cause, attempt.message, attempt.exit_code, millis(attempt.ended_at)]


def choice(retry: RetryChoice | None) -> list[Any] | None:
    return retry and [retry.kind, retry.delay.total_seconds(), len(retry.patch), retry.message]


def millis(time: datetime | None) -> int | None:
    return time and to_millis(time)
