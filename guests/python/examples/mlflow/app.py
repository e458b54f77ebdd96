"""MLflow: registers a run for each RayJob, and ends the run when the job ends."""

import re
from dataclasses import dataclass
from datetime import datetime

from rayprism_sdk import Actions, CallResult, JobStatus, Policy, View, to_millis

RUNS = "/api/2.0/mlflow/runs"
# An answer may be cut, and is then no JSON. The id is near its start, as `run_uuid` and again as `run_id`.
RUN_ID = re.compile(r'"run_(?:uu)?id"\s*:\s*"([\w-]{1,256})"', re.ASCII)


@dataclass
class Config:
    experiment_id: str = "0"


def supervise(view: View, config: Config, actions: Actions) -> None:
    run_id = create_run(view, config, actions)
    if run_id is None:
        return
    actions.output("mlflowRunId", run_id)
    if view.result or view.deleting:
        end_run(view, run_id, actions)


def create_run(view: View, config: Config, actions: Actions) -> str | None:
    """Asks for the job's run, in any phase, and returns its id once MLflow has given one."""
    job = view.resource
    created_at = datetime.fromisoformat(job.at("/metadata/creationTimestamp"))
    body = {
        "experiment_id": config.experiment_id,
        "run_name": job.name,
        "start_time": to_millis(created_at),
        "tags": [{"key": "rayprism.uid", "value": job.uid}, {"key": "rayprism.namespace", "value": job.namespace}],
    }
    result = actions.call("create", "mlflow", f"{RUNS}/create", body=body)
    if result is None:
        return None
    match = RUN_ID.search(result.body) if result.ok else None
    if match is None:
        actions.warn("MLflowFailed", f"MLflow gave no run for this job: {describe(result)}")
        return None
    return match[1]


def end_run(view: View, run_id: str, actions: Actions) -> None:
    ended_at = view.result.ended_at if view.result else None
    body = {"run_id": run_id, "status": run_status(view), "end_time": to_millis(ended_at or view.now)}
    # An invalid job may be mended and run after all, and its real end then needs a key that is still unused.
    key = "invalid" if view.phase == "ValidationFailed" else "end"
    result = actions.call(key, "mlflow", f"{RUNS}/update", body=body)
    if result and not result.ok:
        actions.warn("MLflowFailed", f"MLflow did not end the run {run_id}: {describe(result)}")


def run_status(view: View) -> str:
    """Returns MLflow's word for a job that has ended, or that is being deleted before its end."""
    if view.result is None:
        return "KILLED"
    if view.phase != "Complete":
        return "FAILED"
    return "KILLED" if view.result.job_status == JobStatus.STOPPED else "FINISHED"


def describe(result: CallResult) -> str:
    if not result.answered:
        return "it never answered"
    return f"it answered {result.status}: {' '.join(result.body.split())[:300]}"


policy = Policy("MLflow", "0.1.0", config=Config, supervise=supervise, calls=["mlflow"])
