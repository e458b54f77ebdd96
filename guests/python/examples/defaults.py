"""Defaults: what every Pod and every job gets, unless it has its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rayprism_sdk import Document, Patch, PodSet, Policy, Subject, Violation, escape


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
    volumes = [volume.get("name") for volume in config.volumes]
    unknown = "must be the name of one of config.volumes"
    rules: list[tuple[str, list[Document], str, Callable[[Any], bool], str]] = [
        ("env", config.env, "name", is_name, "is needed"),
        ("env", config.env, "value", lambda it: isinstance(it, str | None), "must be a string; put it in quotes"),
        ("volumes", config.volumes, "name", is_name, "is needed"),
        ("volumeMounts", config.volume_mounts, "name", lambda it: it in volumes, unknown),
        ("volumeMounts", config.volume_mounts, "mountPath", is_name, "is needed"),
    ]
    for name, items, key, holds, message in rules:
        for index, item in enumerate(items):
            if not holds(item.get(key)):
                yield Violation(f"config.{name}[{index}].{key}", message)


def is_name(value: Any) -> bool:
    return isinstance(value, str) and value != ""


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
    for container in (it for it in pods.containers if it.pointer and not it.init):
        for mount in config.volume_mounts:
            patch.push_default(f"{container.pointer}/volumeMounts", mount, keys=["mountPath"])


def mutate_job(config: Config, patch: Patch) -> None:
    if config.active_deadline_seconds:
        patch.set_default("/owner/spec/activeDeadlineSeconds", config.active_deadline_seconds)
    # The API server fills in a TTL of 0, so that counts as unset. Only a job that shuts its cluster down can have one.
    ttl = "/owner/spec/ttlSecondsAfterFinished"
    if config.ttl_seconds_after_finished and patch.get("/owner/spec/shutdownAfterJobFinishes") and not patch.get(ttl):
        patch.set(ttl, config.ttl_seconds_after_finished)


policy = Policy("Defaults", "0.1.0", config=Config, check_config=check_config, mutate=mutate)
