"""MLflow: registers a run for each RayJob, and ends the run when the job ends."""

import itertools
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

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
        delete_duplicates(view, config, run_id, actions)


def create_run(view: View, config: Config, actions: Actions) -> str | None:
    """Asks for the job's run, in any phase, and returns its id once MLflow has given one."""
    job = view.resource
    body = {
        "experiment_id": config.experiment_id,
        "run_name": job.name,
        "start_time": start_time(view),
        "tags": [{"key": "rayprism.uid", "value": job.uid}, {"key": "rayprism.namespace", "value": job.namespace}],
    }
    result = call_mlflow("create", "create", body, actions, failure="gave no run for this job")
    if result is None:
        return None
    run_id = run_id_in(result)
    if run_id is None:
        actions.warn("MLflowFailed", f"MLflow's answer names no run: {describe(result)}")
    return run_id


def end_run(view: View, run_id: str, actions: Actions) -> None:
    ended_at = view.result.ended_at if view.result else None
    body = {"run_id": run_id, "status": run_status(view), "end_time": to_millis(ended_at or view.now)}
    # An invalid job may be mended and run after all, and its real end then needs a key that is still unused.
    key = "invalid" if view.phase == "ValidationFailed" else "end"
    call_mlflow(key, "update", body, actions, failure=f"did not end the run {run_id}")


def delete_duplicates(view: View, config: Config, run_id: str, actions: Actions) -> None:
    """Deletes the job's other runs. MLflow makes one whenever `create` is repeated after a lost answer."""
    # The job may have tagged runs of its own with its UID, and those have started later.
    conditions = [
        f"tags.`rayprism.uid` = '{view.resource.uid}'",
        f"attributes.start_time = {start_time(view)}",
        f"attributes.run_id != '{run_id}'",
    ]
    # An answer with several runs could be cut, so they are found one at a time.
    search = {"experiment_ids": [config.experiment_id], "filter": " AND ".join(conditions), "max_results": 1}
    for number in itertools.count(view.state.get("deletedDuplicates", 0)):
        found = call_mlflow(f"search-{number}", "search", search, actions, failure="did not list the job's runs")
        duplicate = run_id_in(found) if found else None
        if duplicate is None:
            return
        failure = f"did not delete the duplicate run {duplicate}"
        if not call_mlflow(f"delete-{number}", "delete", {"run_id": duplicate}, actions, failure=failure):
            return
        actions.save("deletedDuplicates", number + 1)


def call_mlflow(key: str, verb: str, body: dict[str, Any], actions: Actions, *, failure: str) -> CallResult | None:
    """Returns the call's result once it has succeeded. Warns if it has failed."""
    result = actions.call(key, "mlflow", f"{RUNS}/{verb}", body=body)
    if result and not result.ok:
        actions.warn("MLflowFailed", f"MLflow {failure}: {describe(result)}")
        return None
    return result


def run_id_in(result: CallResult) -> str | None:
    match = RUN_ID.search(result.body)
    return match[1] if match else None


def start_time(view: View) -> int:
    return to_millis(datetime.fromisoformat(view.resource.at("/metadata/creationTimestamp")))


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
