"""The container that submits a job to Ray and prints its log, in the user's own Ray image.

Containers and Pod specs are plain dicts, which these functions change in place.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ._document import clone, find, to_json
from ._plan import Plan
from ._request import Request
from ._snapshot import Snapshot
from .settings import EXPAND_IN_SUBMITTER

CONTAINER = "ray-job-submitter"
"""The container's name, unless a template gives another."""
PROGRAM = Path(__file__).with_name("_submitter.py.in").read_text(encoding="utf-8")
"""The program's source. It travels in the container's environment, so the image needs nothing but Ray."""

# The script that runs the program, with whichever of `python` and `python3` the image has.
_LAUNCH = 'type -P python >/dev/null && exec python -c "$RAYPRISM_PROGRAM"; exec python3 -c "$RAYPRISM_PROGRAM"'
# The variables by which Ray's client finds its credentials.
_AUTH_VARIABLES = ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "RAY_ENABLE_K8S_TOKEN_AUTH")
# The most of a request that goes into one variable. Linux starts no process with one of more than 128 KiB.
_CHUNK_BYTES = 100_000
_NAME_CHARACTER = re.compile(r"\w", re.ASCII)


def default_container(head_spec: dict[str, Any]) -> dict[str, Any]:
    """Makes a submitter container that has only what it takes from the head: the image, and the rights to run it."""
    resources = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
    container = {"name": CONTAINER, "resources": resources}
    inherit_container(container, head_spec)
    return container


def inherit_container(container: dict[str, Any], head_spec: dict[str, Any]) -> None:
    """Gives a container the head's image, pull policy and security context, where it has none of its own."""
    ray = find(head_spec, "/containers/0") or {}
    inherit(container, ray, ["image", "imagePullPolicy", "securityContext"])


def inherit_pod(pod_spec: dict[str, Any], head_spec: dict[str, Any]) -> None:
    """Gives a Pod the head's pull secrets, security context and service account, where it has none of its own.

    Admission, as on OpenShift, judges a security context by the account. The account's token is not needed for that,
    so it is mounted only if the spec asks for it.
    """
    inherit(pod_spec, head_spec, ["imagePullSecrets", "securityContext"])
    account = _service_account(head_spec)
    if account and not _service_account(pod_spec):
        inherited = {"serviceAccountName": account, "automountServiceAccountToken": False}
        inherit(pod_spec, inherited, inherited.keys())


def inherit(target: dict[str, Any], source: dict[str, Any], fields: Iterable[str]) -> None:
    """Copies from `source` those of `fields` that `target` leaves unset."""
    for field in fields:
        if target.get(field) in (None, "") and source.get(field) is not None:
            target[field] = clone(source[field])


def configure(container: dict[str, Any], snapshot: Snapshot, address: str, request: Request) -> None:
    """Makes `container` submit `request` to the dashboard at `address`.

    A container that has a `command` of its own keeps it, and gets only the address, the id and the credentials.
    """
    _connect(container, snapshot, address)
    if container.get("command"):
        return
    if snapshot.ray.session is not None:
        set_env(container, "RAYPRISM_SESSION", snapshot.ray.session)
    if EXPAND_IN_SUBMITTER.is_on(snapshot):
        set_env(container, "RAYPRISM_EXPAND", "1")
    _set_request(container, request)
    _run_program(container, snapshot)


def save_log(container: dict[str, Any], snapshot: Snapshot, address: str, path: str) -> None:
    """Makes `container`, which has no `command`, write the job's log as it stands to the file at `path`, and end."""
    _connect(container, snapshot, address)
    set_env(container, "RAYPRISM_SAVE_LOG", path)
    _run_program(container, snapshot)


def set_env(container: dict[str, Any], name: str, value: str) -> None:
    """Gives a container's variable exactly this value, which Kubernetes then leaves unexpanded."""
    others = [variable for variable in container.get("env") or [] if variable.get("name") != name]
    container["env"] = [*others, {"name": name, "value": value.replace("$", "$$")}]


def merge(parent: dict[str, Any], field: str, additions: Iterable[dict[str, Any]], key: str) -> None:
    """Appends to the list `parent[field]` each of `additions` whose `key` it does not have yet."""
    for addition in additions:
        present = parent.get(field) or []
        if not any(item.get(key) == addition.get(key) for item in present):
            parent[field] = [*present, clone(addition)]


def warn_of_local_variables(plan: Plan, snapshot: Snapshot, container: dict[str, Any], request: Request) -> None:
    """Warns of each variable that the request uses and only `container` has: Ray gets the text unexpanded."""
    text = to_json(request)
    if "$" not in text or EXPAND_IN_SUBMITTER.is_on(snapshot):
        return
    on_head = _variables(snapshot.cluster.head_spec().at("/containers/0", {}))
    on_cluster = {*on_head, *request.at("/runtime_env/env_vars", {})}
    references = [after_dollar.lstrip("{(") for after_dollar in text.split("$")[1:]]
    for name in _variables(container):
        if name not in on_cluster and any(_begins_with_name(reference, name) for reference in references):
            remedy = "Set it on the head, or annotate the job with rayprism.dev/entrypointShell: Submitter."
            plan.warn("SubmitterVariable", f"The job uses ${name}, which only the submitter has. {remedy}")


def _begins_with_name(text: str, name: str) -> bool:
    """Whether `text` begins with `name`, and not merely with a longer name that begins the same."""
    return text.startswith(name) and not _NAME_CHARACTER.match(text, len(name))


def _service_account(pod_spec: dict[str, Any]) -> Any:
    """Returns the service account that a Pod's spec names, in the current field or in the deprecated one."""
    return pod_spec.get("serviceAccountName") or pod_spec.get("serviceAccount")


def _variables(container: dict[str, Any]) -> list[str]:
    """Lists the names of a container's variables."""
    return [variable["name"] for variable in container.get("env") or [] if "name" in variable]


def _set_request(container: dict[str, Any], request: Request) -> None:
    """Puts the request into the variables `RAYPRISM_REQUEST_0` and so on, which the program joins."""
    # As JSON escapes, dollar signs mean nothing to Kubernetes, and need no doubling.
    body = to_json(request).replace("$", "\\u0024")
    for index, chunk in enumerate(_chunks(body)):
        set_env(container, f"RAYPRISM_REQUEST_{index}", chunk)


def _chunks(text: str) -> Iterator[str]:
    rest = text.encode()
    while rest:
        # A character that the cut splits goes whole into the next chunk.
        chunk = rest[:_CHUNK_BYTES].decode(errors="ignore")
        yield chunk
        rest = rest[len(chunk.encode()) :]


def _connect(container: dict[str, Any], snapshot: Snapshot, address: str) -> None:
    """Gives `container` the dashboard's address, the job's id and the credentials."""
    set_env(container, "PYTHONUNBUFFERED", "1")
    set_env(container, "RAY_DASHBOARD_ADDRESS", address)
    set_env(container, "RAY_JOB_SUBMISSION_ID", snapshot.attempt.job_id or "")
    merge(container, "env", snapshot.access.env, "name")
    merge(container, "volumeMounts", snapshot.access.volume_mounts, "mountPath")
    _import_auth_variables(container, snapshot.access.env_from)


def _import_auth_variables(container: dict[str, Any], sources: Sequence[dict[str, Any]]) -> None:
    """Takes Ray's auth variables from the head's `envFrom`, and nothing else that those Secrets and ConfigMaps hold.

    Any source may have any of them, and the last that does counts. A Pod says that by repeating the name, but a
    RayCluster may not. So our program, which also runs in the head Pod, gets the earlier sources under aliases.
    """
    runs_our_program = not container.get("command")
    present = _variables(container)
    for name in _AUTH_VARIABLES:
        if name in present:
            continue
        references = [reference for source in sources if (reference := _key_reference(source, name))]
        for index, reference in enumerate(references):
            is_last = index + 1 == len(references)
            alias = f"RAYPRISM_AUTH_{index:03}_{name}" if runs_our_program and not is_last else name
            container["env"].append({"name": alias, "valueFrom": reference})


def _key_reference(source: dict[str, Any], variable: str) -> dict[str, Any] | None:
    """Refers to the key of an `envFrom` source that would become this variable."""
    prefix = source.get("prefix") or ""
    if not variable.startswith(prefix) or variable == prefix:
        return None
    key = variable.removeprefix(prefix)
    secret = find(source, "/secretRef/name")
    if secret is not None:
        return {"secretKeyRef": {"name": secret, "key": key, "optional": True}}
    config_map = find(source, "/configMapRef/name")
    if config_map is not None:
        return {"configMapKeyRef": {"name": config_map, "key": key, "optional": True}}
    return None


def _run_program(container: dict[str, Any], snapshot: Snapshot) -> None:
    container["command"] = list(snapshot.access.shell)
    container["args"] = [_LAUNCH]
    set_env(container, "RAYPRISM_PROGRAM", PROGRAM)
