"""Brings a RayJob to each phase, and saves them with their children."""

from __future__ import annotations

import json
import re
import subprocess
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import (
    METRICS,
    UNTIL_RELEASED,
    Object,
    ask_ray,
    cluster_spec,
    config_maps_for,
    create,
    field,
    get,
    operator,
    patch_spec,
    pod,
    ray_pods,
    run,
    save_lists,
    wait_for_jobs,
    wait_until,
)

NAMESPACE = "released-jobs"
MODE = f"teampolicymode.{NAMESPACE}"
# It sets the variable TEAM from its config, which shows the revision that a job ran under.
CUSTOM_MODE = Path(__file__).parents[1] / "ddb3db2/guests/team-policy/mode.wasm"


def configure_mode(team: str) -> None:
    mode = f"submissionmode/{MODE}"
    patch_spec(mode, {"config": {"team": team}})
    wait_until(mode, lambda: field(mode, ".status.observedGeneration") == field(mode, ".metadata.generation"))


def entrypoint(name: str, script: str) -> str:
    """Each run leaves a line on the head, for the tests to count."""
    return f"echo {name} >>/tmp/runs; {script}"


def create_job(name: str, mode: str, script: str, **spec: Any) -> None:
    if mode != "InteractiveMode":
        spec["entrypoint"] = entrypoint(name, script)
    if mode in ("K8sJobMode", "TeamPolicyMode"):
        spec["submitterPodTemplate"] = pod("submitter")
    if "rayClusterSpec" not in spec:
        spec["clusterSelector"] = {"ray.io/cluster": field("rayjob/sidecar", ".status.rayClusterName")}
    spec["submissionMode"] = mode
    create("RayJob", name, spec)


def bring_jobs_to_each_phase() -> None:
    configure_mode("vision")
    create_job("sidecar", "SidecarMode", UNTIL_RELEASED, rayClusterSpec=cluster_spec())
    # Only a job with a cluster of its own can be suspended. These wait for a node, which spares two more heads.
    unschedulable = cluster_spec(nodeSelector={"no": "such-node"})
    for name in ("suspending", "suspended"):
        create_job(name, "HTTPMode", "true", rayClusterSpec=unschedulable, shutdownAfterJobFinishes=True)
    wait_for_jobs("jobStatus", "RUNNING", "sidecar")

    create_job("http", "HTTPMode", UNTIL_RELEASED)
    create_job("k8s-job", "K8sJobMode", UNTIL_RELEASED)
    create_job("custom", "TeamPolicyMode", f"{UNTIL_RELEASED}; echo team=$TEAM.")
    create_job("waiting", "InteractiveMode", "")
    create_job("interactive", "InteractiveMode", "")
    wait_for_jobs("jobDeploymentStatus", "Waiting", "waiting", "interactive")
    ask_ray(
        "sidecar", "/api/jobs/", {"submission_id": "by-hand", "entrypoint": entrypoint("interactive", UNTIL_RELEASED)}
    )
    patch_spec("rayjob/interactive", {"jobId": "by-hand"})
    wait_for_jobs("jobStatus", "RUNNING", "http", "k8s-job", "custom", "interactive")

    patch_spec("rayjob/suspended", {"suspend": True})
    create_job("initializing", "TeamPolicyMode", "echo team=$TEAM.")
    create_job("retrying", "HTTPMode", "grep -cx retrying /tmp/runs | grep -qx 2", backoffLimit=1)
    create_job("complete", "HTTPMode", "true")
    create_job("failed", "HTTPMode", "false")
    create_job("validation-failed", "SidecarMode", "true")
    wait_for_jobs("jobDeploymentStatus", "Suspended", "suspended")
    wait_for_jobs("jobDeploymentStatus", "Complete", "initializing", "retrying", "complete")
    wait_for_jobs("jobDeploymentStatus", "Failed", "failed")
    wait_for_jobs("jobDeploymentStatus", "ValidationFailed", "validation-failed")
    # From here on, only their seals entitle this mode's jobs to their revision.
    configure_mode("audio")
    wait_for_jobs("jobStatus", "RUNNING", "sidecar", "http", "k8s-job", "custom", "interactive")


def save_metrics(path: Path) -> None:
    with urllib.request.urlopen(f"http://{METRICS}/metrics", timeout=60) as reply:
        text = reply.read().decode()
    lines = set(re.findall(r"^# TYPE .*", text, re.MULTILINE))
    for name, labels in re.findall(r"^(\w+)(\{.*\})? ", text, re.MULTILINE):
        lines.add(" ".join([name, *sorted(re.findall(r'(\w+)="[^"]*"', labels))]))
    path.write_text("\n".join(sorted(lines)) + "\n")


def documents(text: str) -> Iterator[Object]:
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        yield document
        text = text[end:]


def save_objects(watched: list[Object], children: dict[str, list[Object]], folder: Path) -> None:
    jobs = {job["metadata"]["name"]: job for job in get("rayjobs")}
    # These are named after a phase that they have since left.
    for job in reversed(watched):
        phase = job.get("status", {}).get("jobDeploymentStatus", "").lower()
        if phase == job["metadata"]["name"] and phase in ("initializing", "retrying", "suspending"):
            jobs[phase] = job
    modes = [mode for mode in get("submissionmodes") if mode["metadata"]["name"] == MODE]
    in_use = [jobs, [[mode["spec"], mode["status"]["revision"]] for mode in modes]]
    submitted = ("submission_id", "entrypoint", "runtime_env", "metadata")
    lists = {
        "submissionmodes": modes,
        "rayjobs": list(jobs.values()),
        "configmaps": config_maps_for(in_use),
        "jobs": [job for job in get("jobs") if job["metadata"]["name"] != "initializing"],
        "ray-submissions": [{key: job.get(key) for key in submitted} for job in ask_ray("sidecar", "/api/jobs/")],
    }
    save_lists({**lists, **children}, folder)


def save_jobs(rayprism: Path, release: Path, scratch: Path) -> None:
    with operator(rayprism, NAMESPACE) as process, (scratch / "watched").open("w") as log:
        watch = subprocess.Popen(["kubectl", "get", "rayjobs", "--watch", "-o", "json"], stdout=log)
        try:
            confined = [f"--only-namespace={NAMESPACE}", f"--operator-namespace={NAMESPACE}"]
            run(rayprism, "mode", "install", CUSTOM_MODE, *confined)
            bring_jobs_to_each_phase()
            children = {"rayclusters": get("rayclusters"), "services": get("services"), "pods": ray_pods()}
            patch_spec("rayjob/suspending", {"suspend": True})
            wait_for_jobs("jobDeploymentStatus", "Suspended", "suspending")
            save_metrics(release / "metrics.txt")
            process.terminate()
            process.wait()
            watched = list(documents((scratch / "watched").read_text()))
        finally:
            watch.kill()
        create_job("new", "TeamPolicyMode", "echo team=$TEAM.")
        save_objects(watched, children, release / "cluster")
