"""Saves a policy, a pool, a service in mid-upgrade, a cron job, a bare cluster and jobs' logs."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from lab import (
    IMAGE,
    UNTIL_RELEASED,
    Object,
    ask_ray,
    cluster_spec,
    config_maps_for,
    create,
    field,
    get,
    kubectl,
    operator,
    patch_spec,
    ray_pods,
    run,
    save_lists,
    wait_for_jobs,
    wait_until,
)

NAMESPACE = "released-workloads"
POLICY = f"defaults.{NAMESPACE}"
# Saved logs name their store, so its place must say nothing of the machine.
STORE = Path("/tmp/released-log-store")
APPLICATION = """
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
def greet():
    return "hello"

app = greet.bind()
"""


def install_policy(rayprism: Path, release: Path, scratch: Path) -> None:
    config = scratch / "config.json"
    config.write_text(json.dumps({"env": [{"name": "TEAM", "value": "vision"}], "activeDeadlineSeconds": 2000000000}))
    confined = [f"--only-namespace={NAMESPACE}", f"--operator-namespace={NAMESPACE}"]
    run(rayprism, "policy", "install", release / "policies/defaults/policy.wasm", "--config", config, *confined)


def create_job(name: str, entrypoint: str, **spec: Any) -> None:
    create("RayJob", name, {"submissionMode": "HTTPMode", "entrypoint": entrypoint, **spec})


def wait_for_pool() -> None:
    wait_until("the pool", lambda: field("rayclusterpool/warm", ".status.readyReplicas") == "1")


def start_pool() -> None:
    """One job has used a cluster and left its log. Another still runs on the second, and the third is idle."""
    kubectl("create", "configmap", "settings", "--from-literal=COLOUR=green")
    spec = cluster_spec()
    spec["headGroupSpec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    create("RayClusterPool", "warm", {"replicas": 1, "rayClusterSpec": spec}, "rayprism.dev/v1alpha1")
    wait_for_pool()

    create_job("logged", "seq 50000; echo team=$TEAM.", rayClusterSpec=spec, shutdownAfterJobFinishes=True)
    wait_for_jobs("jobDeploymentStatus", "Complete", "logged")
    cluster = field("rayjob/logged", ".status.rayClusterName")
    wait_until("its cluster to go", lambda: cluster not in kubectl("get", "rayclusters", "-o", "name"))
    wait_for_pool()

    create_job("taker", f"echo taker >>/tmp/runs; {UNTIL_RELEASED}; echo team=$TEAM.", rayClusterSpec=spec)
    wait_for_jobs("jobStatus", "RUNNING", "taker")
    wait_for_pool()


def run_cron_job() -> None:
    """The first tick's job succeeds, and the second's fails."""
    selector = {"ray.io/cluster": field("rayjob/taker", ".status.rayClusterName")}
    template = {"submissionMode": "HTTPMode", "entrypoint": "mkdir /tmp/nightly", "clusterSelector": selector}
    create("RayCronJob", "nightly", {"schedule": "* * * * *", "jobTemplate": template})

    def phases() -> set[str]:
        ticks = [job for job in get("rayjobs") if job["metadata"]["name"].startswith("nightly")]
        return {job.get("status", {}).get("jobDeploymentStatus") for job in ticks}

    wait_until("two ticks", lambda: phases() == {"Complete", "Failed"})
    patch_spec("raycronjob/nightly", {"suspend": True})


def serving_cluster(*config_maps: str) -> Object:
    spec = cluster_spec(volumes=[{"name": name, "configMap": {"name": name}} for name in config_maps])
    container = spec["headGroupSpec"]["template"]["spec"]["containers"][0]
    container["image"] = f"{IMAGE}-serve"
    container["env"] = [{"name": "PYTHONPATH", "value": "/code"}]
    container["volumeMounts"] = [{"name": name, "mountPath": f"/{name}"} for name in config_maps]
    return spec


def start_upgrade() -> None:
    """The new cluster's head waits for the ConfigMap `gate`, which the test creates."""
    kubectl("create", "configmap", "code", f"--from-literal=hello.py={APPLICATION}")
    config = json.dumps({"applications": [{"name": "hello", "import_path": "hello:app"}]})
    create("RayService", "hello", {"serveConfigV2": config, "rayClusterConfig": serving_cluster("code")})
    kubectl("wait", "rayservice/hello", "--for=condition=Ready", "--timeout=300s")
    patch_spec("rayservice/hello", {"rayClusterConfig": serving_cluster("code", "gate")})
    wait_until("the new head", lambda: "gate" in json.dumps(ray_pods()))


def create_bare_cluster() -> None:
    """Any change of its hash would replace its Pods. They wait for a node, which spares a head."""
    spec = cluster_spec(nodeSelector={"no": "such-node"})
    group = {"groupName": "small", "replicas": 1, "maxReplicas": 2, "rayStartParams": {}}
    spec["workerGroupSpecs"] = [{**group, "template": spec["headGroupSpec"]["template"]}]
    spec["enableInTreeAutoscaling"] = True
    spec["upgradeStrategy"] = {"type": "Recreate"}
    create("RayCluster", "bare", spec)


def save_objects(folder: Path) -> None:
    kinds = ["rayclusterpools", "rayservices", "raycronjobs", "rayjobs", "rayclusters", "services", "secrets"]
    lists = {kind: get(kind) for kind in [*kinds, "roles", "rolebindings"]}
    lists["serviceaccounts"] = [
        account for account in get("serviceaccounts") if account["metadata"]["name"] != "default"
    ]
    lists["raypolicies"] = [policy for policy in get("raypolicies") if policy["metadata"]["name"] == POLICY]
    lists["pods"] = ray_pods()
    users = {kind: objects for kind, objects in lists.items() if kind.startswith("ray")}
    logs = json.loads(kubectl("get", "configmaps", "-l", "rayprism.dev/log-of", "-o", "json"))["items"]
    lists["configmaps"] = config_maps_for(users) + logs
    submitted = ("submission_id", "entrypoint", "runtime_env", "metadata")
    lists["ray-submissions"] = [{key: job.get(key) for key in submitted} for job in ask_ray("taker", "/api/jobs/")]
    save_lists(lists, folder)


def save_workloads(rayprism: Path, release: Path, scratch: Path) -> None:
    STORE.mkdir()
    try:
        with operator(rayprism, NAMESPACE, "--feature-gates=RayCronJob=true", f"--log-store=file://{STORE}") as process:
            install_policy(rayprism, release, scratch)
            create_bare_cluster()
            start_pool()
            start_upgrade()
            run_cron_job()
            process.terminate()
            process.wait()
            save_objects(release / "workloads")
        shutil.copytree(STORE, release / "log-store")
    finally:
        shutil.rmtree(STORE)
