"""Saves what a release makes. README.md says how to run it."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Object = dict[str, Any]

NAMESPACE = "released-jobs"
MODE = f"teampolicymode.{NAMESPACE}"
METRICS = "127.0.0.1:18080"
IMAGE = "rayproject/ray:2.55.0"
UNTIL_RELEASED = "until [ -e /tmp/release ]; do sleep 0.2; done"
# What is accepted, and `--help` does not show.
UNLISTED = [
    "operator --enable-batch-scheduler",
    "operator --forced-cluster-upgrade",
    "operator --zap-devel=true",
    "operator --zap-encoder=json",
    "operator --zap-log-level=info",
    "operator --zap-stacktrace-level=error",
    "operator --zap-time-encoding=epoch",
    "operator -metrics-addr=:8080",
]


def run(*command: str | Path, stdin: str | None = None, cwd: Path | None = None) -> str:
    return subprocess.run(command, input=stdin, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def save_guests(checkout: Path, folder: Path) -> None:
    for cases in checkout.glob("guests/**/cases"):
        name = cases.parent.name
        shutil.copytree(cases, folder / name / "cases")
        shutil.copyfile(checkout / f"target/guests/components/{name}-mode.wasm", folder / name / "mode.wasm")


def save_scaffolds(rayprism: Path, folder: Path) -> None:
    folder.mkdir()
    run(rayprism, "mode", "new", "RustMode", cwd=folder)
    run(rayprism, "mode", "new", "PythonMode", "--lang", "python", cwd=folder)
    shutil.rmtree(folder / "RustMode/sdk")


def sample_values(description: str) -> list[str]:
    choices = re.search(r"\[possible values: (.*?)\]", " ".join(description.split()))
    return choices[1].split(", ") if choices else ["1"]


def command_lines(rayprism: Path, command: list[str]) -> Iterator[str]:
    """One line for each subcommand, and for each spelling and listed value of its arguments."""
    page = run(rayprism, *command, "-h")
    subcommands = re.search(r"^Commands:\n(.*?)\n\n", page, re.DOTALL | re.MULTILINE)
    for name in re.findall(r"^  (\S+)", subcommands[1] if subcommands else "", re.MULTILINE):
        if name != "help":
            yield " ".join([*command, name])
            yield from command_lines(rayprism, [*command, name])
    for entry in re.split(r"\n(?=  -\w,|      --|  [<\[]|\S)", page):
        flag = re.match(r" +(?:(-\w), )?(--[\w-]+)( \[?<)?", entry)
        if re.match(r"  [<\[]", entry):
            yield from (" ".join([*command, value]) for value in sample_values(entry))
        elif flag and flag[2] != "--help":
            values = [[value] for value in sample_values(entry)] if flag[3] else []
            for name in filter(None, flag.group(1, 2)):
                yield from (" ".join([*command, name, *value]) for value in values + [[]] * (flag[3] != " <"))


def save_commands(rayprism: Path, path: Path) -> None:
    lines = sorted({*command_lines(rayprism, []), *UNLISTED})
    for line in lines:
        run(rayprism, *line.split(), "--help")
    path.write_text("\n".join(lines) + "\n")


def kubectl(*arguments: str, stdin: str | None = None) -> str:
    return run("kubectl", *arguments, stdin=stdin)


def get(kind: str) -> list[Object]:
    items: list[Object] = json.loads(kubectl("get", kind, "-o", "json"))["items"]
    return items


def patch_spec(resource: str, spec: Object) -> None:
    kubectl("patch", resource, "--type=merge", "-p", json.dumps({"spec": spec}))


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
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


def configure_mode(team: str) -> None:
    mode = f"submissionmode/{MODE}"
    patch_spec(mode, {"config": {"team": team}})
    wait_until(mode, lambda: field(mode, ".status.observedGeneration") == field(mode, ".metadata.generation"))


def entrypoint(name: str, script: str) -> str:
    """Each run leaves a line on the head, for the tests to count."""
    return f"echo {name} >>/tmp/runs; {script}"


def pod(container: str, **spec: Any) -> Object:
    containers = [{"name": container, "image": IMAGE, "resources": {"requests": {"cpu": "150m"}}}]
    return {"spec": {"terminationGracePeriodSeconds": 1, "containers": containers, **spec}}


def cluster_spec(**pod_spec: Any) -> Object:
    params = {"num-cpus": "0", "object-store-memory": "100000000"}
    return {"rayVersion": "2.55.0", "headGroupSpec": {"rayStartParams": params, "template": pod("ray", **pod_spec)}}


def create_job(name: str, mode: str, script: str, **spec: Any) -> None:
    if mode != "InteractiveMode":
        spec["entrypoint"] = entrypoint(name, script)
    if mode in ("K8sJobMode", "TeamPolicyMode"):
        spec["submitterPodTemplate"] = pod("submitter")
    if "rayClusterSpec" not in spec:
        spec["clusterSelector"] = {"ray.io/cluster": field("rayjob/sidecar", ".status.rayClusterName")}
    spec["submissionMode"] = mode
    job = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec}
    kubectl("create", "-f", "-", stdin=json.dumps(job))


def ask_ray(path: str, body: Object | None = None) -> Any:
    address = field("rayjob/sidecar", ".status.rayClusterStatus.head.podIP")
    data = json.dumps(body).encode() if body else None
    with urllib.request.urlopen(f"http://{address}:8265{path}", data, timeout=60) as reply:
        return json.load(reply)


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
    ask_ray("/api/jobs/", {"submission_id": "by-hand", "entrypoint": entrypoint("interactive", UNTIL_RELEASED)})
    patch_spec("rayjob/interactive", {"jobId": "by-hand"})
    wait_for_jobs("jobStatus", "RUNNING", "http", "k8s-job", "custom", "interactive")

    patch_spec("rayjob/suspended", {"suspend": True})
    create_job("initializing", "TeamPolicyMode", "echo team=$TEAM.")
    create_job("retrying", "HTTPMode", "grep -cx retrying /tmp/runs | grep -qx 2", backoffLimit=1)
    create_job("complete", "HTTPMode", "true")
    create_job("failed", "HTTPMode", "false")
    create_job("validation-failed", "InteractiveMode", "", backoffLimit=1)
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
    pods = [pod for pod in children["pods"] if "ray.io/node-type" in pod["metadata"]["labels"]]
    for head in pods:
        del head["status"]
        head["spec"].pop("nodeName", None)
    in_use = json.dumps([jobs, [[mode["spec"], mode["status"]["revision"]] for mode in modes]])

    def is_needed(config_map: Object) -> bool:
        name: str = config_map["metadata"]["name"]
        revision = re.match(r"rayprism-revision-(\w+)", name)
        return (revision[1] if revision else name) in in_use

    submitted = ("submission_id", "entrypoint", "runtime_env", "metadata")
    lists = {
        "submissionmodes": modes,
        "rayjobs": list(jobs.values()),
        "rayclusters": children["rayclusters"],
        "configmaps": list(filter(is_needed, get("configmaps"))),
        "services": children["services"],
        "pods": pods,
        "jobs": [job for job in get("jobs") if job["metadata"]["name"] != "initializing"],
        "ray-submissions": [{key: job.get(key) for key in submitted} for job in ask_ray("/api/jobs/")],
    }
    folder.mkdir()
    for name, objects in lists.items():
        (folder / f"{name}.json").write_text(json.dumps(objects, indent=1) + "\n")


def save_cluster(rayprism: Path, release: Path, scratch: Path) -> None:
    os.environ["KUBECONFIG"] = str(shutil.copy(os.environ["KUBECONFIG"], scratch))
    kubectl("apply", "-f", "-", stdin=run(rayprism, "crds"))
    wait_until("the CRDs", lambda: subprocess.call(["kubectl", "get", "rayjobs,rayclusters,submissionmodes"]) == 0)
    kubectl("create", "namespace", NAMESPACE)
    kubectl("config", "set-context", "--current", "--namespace", NAMESPACE)
    flags = [f"--watch-namespace={NAMESPACE}", f"--metrics-addr={METRICS}", "--health-probe-bind-address=0"]
    operator = subprocess.Popen(
        [str(rayprism), "operator", "--enable-metrics", "--enable-leader-election=false", *flags]
    )
    with (scratch / "watched").open("w") as log:
        watch = subprocess.Popen(["kubectl", "get", "rayjobs", "--watch", "-o", "json"], stdout=log)
    try:
        confined = [f"--only-namespace={NAMESPACE}", f"--operator-namespace={NAMESPACE}"]
        run(rayprism, "mode", "install", release / "guests/team-policy/mode.wasm", *confined)
        bring_jobs_to_each_phase()
        children = {kind: get(kind) for kind in ("rayclusters", "services", "pods")}
        patch_spec("rayjob/suspending", {"suspend": True})
        wait_for_jobs("jobDeploymentStatus", "Suspended", "suspending")
        save_metrics(release / "metrics.txt")
        operator.terminate()
        operator.wait()
        watched = list(documents((scratch / "watched").read_text()))
        create_job("new", "TeamPolicyMode", "echo team=$TEAM.")
        save_objects(watched, children, release / "cluster")
    finally:
        operator.kill()
        watch.kill()
        for job in get("rayjobs"):
            kubectl("patch", "rayjob", job["metadata"]["name"], "--type=merge", "-p", '{"metadata":{"finalizers":[]}}')
        kubectl("delete", f"submissionmode/{MODE}", f"namespace/{NAMESPACE}", "--ignore-not-found", "--wait=false")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of the release, after `make build`")
    parser.add_argument("folder", type=Path, help="the folder to make")
    arguments = parser.parse_args()
    rayprism, release = arguments.checkout.resolve() / "target/release/rayprism", arguments.folder
    release.mkdir()
    save_guests(arguments.checkout, release / "guests")
    save_scaffolds(rayprism, release / "scaffolds")
    save_commands(rayprism, release / "commands.txt")
    with tempfile.TemporaryDirectory() as scratch:
        save_cluster(rayprism, release, Path(scratch))


if __name__ == "__main__":
    main()
