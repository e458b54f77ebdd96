"""PythonPolicy: no container may be named as one of the config's `forbiddenNames`."""

from collections.abc import Iterator
from dataclasses import dataclass

from rayprism_sdk import Policy, Subject, Violation


@dataclass
class Config:
    forbidden_names: list[str]


def validate(subject: Subject, config: Config) -> Iterator[Violation]:
    for container in subject.containers():
        if container.name in config.forbidden_names:
            yield Violation(container.field, "has a forbidden name. Rename it")


policy = Policy("PythonPolicy", "0.1.0", config=Config, validate=validate)
