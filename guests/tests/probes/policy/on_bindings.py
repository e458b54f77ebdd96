"""A policy as projects had it before the SDK: no container may be named as one of the config's `forbiddenNames`."""

import json

import wit_world
from wit_world.imports.types import Descriptor, Subject, Violation


class WitWorld(wit_world.WitWorld):
    def describe(self) -> Descriptor:
        return Descriptor(name="OnBindings", version="0.1.0", mutates=False, validates=True, extensions="{}")

    def check_config(self, config: str) -> list[Violation]:
        is_list = isinstance(json.loads(config).get("forbiddenNames"), list)
        return [] if is_list else [Violation("config.forbiddenNames", "must be a list of names")]

    def mutate(self, subject: Subject, config: str) -> str:
        """A JSON Patch. The host asks for it only if `describe` says that this policy mutates."""
        return "[]"

    def validate(self, subject: Subject, config: str) -> list[Violation]:
        forbidden = json.loads(config)["forbiddenNames"]
        containers = [container for pods in json.loads(subject.pods) for container in pods["containers"]]
        fields = [container["field"] for container in containers if container["name"] in forbidden]
        return [Violation(field, "has a forbidden name. Rename it") for field in fields]
