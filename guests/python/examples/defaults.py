"""Defaults: what every Pod and every job gets, unless it has its own."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rayprism_sdk import Document, Patch, PodSet, Policy, Subject, Violation, escape

DEADLINE = "/owner/spec/activeDeadlineSeconds"
SHUTDOWN = "/owner/spec/shutdownAfterJobFinishes"
TTL = "/owner/spec/ttlSecondsAfterFinished"


@dataclass
class Config:
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    node_selector: dict[str, str] = field(default_factory=dict)
    # The host checks each item as part of the Pod.
    env: list[Document] = field(default_factory=list)
    tolerations: list[Document] = field(default_factory=list)
    volumes: list[Document] = field(default_factory=list)
    volume_mounts: list[Document] = field(default_factory=list)
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None


def check_config(config: Config) -> Iterator[Violation]:
    yield from require_key("env", config.env, "name")
    for index, variable in enumerate(config.env):
        if not isinstance(variable.get("value"), str | None):
            yield Violation(f"config.env[{index}].value", "must be a string; put it in quotes")

    yield from require_key("volumes", config.volumes, "name")
    volume_names = [volume.get("name") for volume in config.volumes]
    for index, mount in enumerate(config.volume_mounts):
        if mount.get("name") not in volume_names:
            yield Violation(f"config.volumeMounts[{index}].name", "must be the name of one of config.volumes")
    yield from require_key("volumeMounts", config.volume_mounts, "mountPath")


def require_key(list_name: str, items: list[Document], key: str) -> Iterator[Violation]:
    """Checks that each item of one of the config's lists has some text under `key`."""
    for index, item in enumerate(items):
        value = item.get(key)
        if not isinstance(value, str) or value == "":
            yield Violation(f"config.{list_name}[{index}].{key}", "is needed")


def mutate(subject: Subject, config: Config, patch: Patch) -> None:
    for variable in config.env:
        patch.default_env(variable)
    for pods in subject.pods:
        mutate_template(pods, config, patch)
    if subject.is_job:
        mutate_job(config, patch)


def mutate_template(pods: PodSet, config: Config, patch: Patch) -> None:
    maps = {
        "metadata/labels": config.labels,
        "metadata/annotations": config.annotations,
        "spec/nodeSelector": config.node_selector,
    }
    for path, entries in maps.items():
        for key, value in entries.items():
            patch.set_default(f"{pods.pointer}/{path}/{escape(key)}", value)
    for toleration in config.tolerations:
        patch.push_default(f"{pods.pointer}/spec/tolerations", toleration, keys=["key", "effect"])
    for volume in config.volumes:
        patch.push_default(f"{pods.pointer}/spec/volumes", volume)
    for container in pods.containers:
        # A container that the operator adds has no pointer, and so cannot be changed.
        if container.init or not container.pointer:
            continue
        for mount in config.volume_mounts:
            patch.push_default(f"{container.pointer}/volumeMounts", mount, keys=["mountPath"])


def mutate_job(config: Config, patch: Patch) -> None:
    if config.active_deadline_seconds:
        patch.set_default(DEADLINE, config.active_deadline_seconds)
    # The API server fills in a TTL of 0, so that counts as unset. Only a job that shuts its cluster down can have one.
    if config.ttl_seconds_after_finished and patch.get(SHUTDOWN) and not patch.get(TTL):
        patch.set(TTL, config.ttl_seconds_after_finished)


policy = Policy("Defaults", "0.1.0", config=Config, check_config=check_config, mutate=mutate)
