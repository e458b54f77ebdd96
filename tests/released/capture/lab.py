"""The local cluster, with a released operator in it."""

from __future__ import annotations

import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Object = dict[str, Any]

METRICS = "127.0.0.1:18080"
IMAGE = "rayproject/ray:2.55.0"
UNTIL_RELEASED = "until [ -e /tmp/release ]; do sleep 0.2; done"


def run(*command: str | Path, stdin: str | None = None, cwd: Path | None = None) -> str:
    return subprocess.run(command, input=stdin, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def kubectl(*arguments: str, stdin: str | None = None) -> str:
    return run("kubectl", *arguments, stdin=stdin)


def get(kind: str) -> list[Object]:
    items: list[Object] = json.loads(kubectl("get", kind, "-o", "json"))["items"]
    return items


def create(kind: str, name: str, spec: Object, api_version: str = "ray.io/v1") -> None:
    resource = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
    kubectl("create", "-f", "-", stdin=json.dumps(resource))


def patch_spec(resource: str, spec: Object) -> None:
    kubectl("patch", resource, "--type=merge", "-p", json.dumps({"spec": spec}))


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 180
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(1)


def field(resource: str, path: str) -> str:
    return kubectl("get", resource, "-o", f"jsonpath={{{path}}}")


def wait_for_jobs(path: str, value: str, *names: str) -> None:
    def all_have_it() -> bool:
        return {job["metadata"]["name"] for job in get("rayjobs") if job.get("status", {}).get(path) == value} >= {
            *names
        }

    wait_until(f"{names} to be {value}", all_have_it)


def pod(container: str, **spec: Any) -> Object:
    containers = [{"name": container, "image": IMAGE, "resources": {"requests": {"cpu": "150m"}}}]
    return {"spec": {"terminationGracePeriodSeconds": 1, "containers": containers, **spec}}


def cluster_spec(**pod_spec: Any) -> Object:
    params = {"num-cpus": "0", "object-store-memory": "100000000"}
    return {"rayVersion": "2.55.0", "headGroupSpec": {"rayStartParams": params, "template": pod("ray", **pod_spec)}}


def ask_ray(job: str, path: str, body: Object | None = None) -> Any:
    """Asks from within the job's head, which has the cluster's token if there is one."""
    head = field(f"rayjob/{job}", ".status.rayClusterStatus.head.podName")
    curl = 'curl -fsS -H "Authorization: Bearer $RAY_AUTH_TOKEN" "$@"'
    arguments = [f"http://127.0.0.1:8265{path}"]
    if body:
        arguments += ["-d", json.dumps(body)]
    return json.loads(kubectl("exec", head, "-c", "ray", "--", "sh", "-c", curl, "curl", *arguments))


@contextmanager
def operator(rayprism: Path, namespace: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the operator in a new namespace, which becomes kubectl's default and is deleted afterwards."""
    kubectl("create", "namespace", namespace)
    kubectl("config", "set-context", "--current", "--namespace", namespace)
    command = [str(rayprism), "operator", "--enable-metrics", "--enable-leader-election=false"]
    command += [f"--watch-namespace={namespace}", f"--metrics-addr={METRICS}", "--health-probe-bind-address=0"]
    process = subprocess.Popen([*command, *flags])
    try:
        yield process
    finally:
        process.kill()
        for resource in kubectl("get", "rayjobs,rayservices", "-o", "name").split():
            kubectl("patch", resource, "--type=merge", "-p", '{"metadata":{"finalizers":[]}}')
        guests = kubectl("get", "submissionmodes,raypolicies", "-o", "name").split()
        own_guests = [guest for guest in guests if guest.endswith(namespace)]
        kubectl("delete", *own_guests, f"namespace/{namespace}", "--wait=false")


def ray_pods() -> list[Object]:
    """Returns the heads and workers without their status and node, so that they can be created again."""
    pods = [pod for pod in get("pods") if "ray.io/node-type" in pod["metadata"]["labels"]]
    for pod in pods:
        del pod["status"]
        pod["spec"].pop("nodeName", None)
    return pods


def config_maps_for(users: object) -> list[Object]:
    """Returns the ConfigMaps that `users` name, and the saved revisions that they pin."""
    text = json.dumps(users)

    def is_named(config_map: Object) -> bool:
        name: str = config_map["metadata"]["name"]
        revision = re.match(r"rayprism-revision-(\w+)", name)
        return (revision[1] if revision else name) in text

    return list(filter(is_named, get("configmaps")))


def save_lists(lists: dict[str, list[Object]], folder: Path) -> None:
    folder.mkdir()
    for name, objects in lists.items():
        (folder / f"{name}.json").write_text(json.dumps(objects, indent=1) + "\n")
