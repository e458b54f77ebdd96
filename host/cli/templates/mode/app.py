"""@NAME@: has the operator submit the job, with the variables in the mode's `config.env` added to it.

A guest has no clock, files or console, so import everything at the top, and print with `wit_world.imports.log`.
`componentize-py -d wit -w mode bindings .` writes the types for your editor.
"""

import json
from collections.abc import Iterator
from typing import Any

import wit_world
from componentize_py_types import Err
from wit_world.imports import types as t

SETTINGS = {"retryOn": ("NewCluster", "SameCluster")}
LOST = "The job was lost: its head or its cluster is gone, or Ray no longer knows it."


def violations(job: Any, config: Any) -> Iterator[t.Violation]:
    """One whose field begins with `config.` keeps the SubmissionMode from being Ready."""
    annotations = job.get("metadata", {}).get("annotations", {})
    for key, (a, b) in SETTINGS.items():
        for field, value in [
            (f"metadata.annotations.rayprism.dev/{key}", annotations.get(f"rayprism.dev/{key}")),
            (f"config.{key}", config.get(key)),
        ]:
            if value not in (None, a, b):
                yield t.Violation(field, f"must be {a} or {b}, not {json.dumps(value)}")
    env = config.get("env")
    if env is not None and not (isinstance(env, dict) and all(isinstance(value, str) for value in env.values())):
        yield t.Violation("config.env", f"must be a map of strings, not {json.dumps(env)}")


def decide(snapshot: t.Snapshot) -> t.Plan:
    view, outcome = snapshot.ray.job, snapshot.ray.submit
    if isinstance(view, t.JobView_Found):
        return plan(by_record(snapshot, view.value))
    if isinstance(view, t.JobView_Lost):
        return plan(t.Status(t.Phase.FAILED, "AppFailed", LOST, t.JobStatus.FAILED, t.Retry.NEW_CLUSTER))
    if isinstance(outcome, t.SubmitOutcome_Rejected):
        message = f"Ray rejected the job: {outcome.value}"
        return plan(t.Status(t.Phase.FAILED, "SubmissionFailed", message, None, t.Retry.NEW_CLUSTER))
    if not snapshot.cluster.ready:
        return plan(status(t.Phase.INITIALIZING))

    request = json.loads(snapshot.request)
    for name, value in (json.loads(snapshot.config).get("env") or {}).items():
        request.setdefault("runtime_env", {}).setdefault("env_vars", {})[name] = value
    return plan(status(t.Phase.RUNNING), submit=request)


def by_record(snapshot: t.Snapshot, record: t.JobRecord) -> t.Status:
    if record.status in (t.JobStatus.PENDING, t.JobStatus.RUNNING):
        return status(t.Phase.RUNNING)
    if record.status != t.JobStatus.FAILED:
        return status(t.Phase.COMPLETE)
    reuses = snapshot.cluster.desired is None or setting("retryOn", snapshot.job, snapshot.config) == "SameCluster"
    return t.Status(t.Phase.FAILED, "AppFailed", None, None, t.Retry.SAME_CLUSTER if reuses else t.Retry.NEW_CLUSTER)


def setting(key: str, job: str, config: str) -> Any:
    """From the job's annotation, or else the mode's config."""
    annotations = json.loads(job).get("metadata", {}).get("annotations", {})
    return annotations.get(f"rayprism.dev/{key}", json.loads(config).get(key, SETTINGS[key][0]))


def status(phase: t.Phase) -> t.Status:
    return t.Status(phase, reason=None, message=None, job_status=None, retry=t.Retry.NEVER)


def plan(status: t.Status, submit: dict[str, Any] | None = None) -> t.Plan:
    return t.Plan(
        cluster=t.ClusterPlan_Create("[]"),
        later_pods=[],
        objects=[],
        submit=None if submit is None else json.dumps(submit),
        status=status,
        events=[],
        state="",
        wake_at=None,
        hold_teardown=False,
        extensions="{}",
    )


class WitWorld(wit_world.WitWorld):
    def describe(self) -> t.Descriptor:
        return t.Descriptor("@NAME@", "0.1.0", kinds=[], job_id=t.JobIdSource.HOST, extensions="{}")

    def validate(self, job: str, config: str) -> list[t.Violation]:
        try:
            return list(violations(json.loads(job), json.loads(config)))
        except Exception as error:
            # To the host, an uncaught exception would be a trap with no message.
            raise Err(repr(error)) from error

    def reconcile(self, snapshot: t.Snapshot) -> t.Plan:
        try:
            decided = decide(snapshot)
        except Exception as error:
            raise Err(repr(error)) from error
        # The host refuses a move out of these two.
        if snapshot.attempt.phase in (t.Phase.COMPLETE, t.Phase.FAILED):
            decided.status.phase = snapshot.attempt.phase
        return decided
