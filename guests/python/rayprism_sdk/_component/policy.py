"""The world `supervising-policy`. Its generated types go no further than this module."""

import json
from typing import Any

from wit_world.imports import types as wit

from .. import Document, Policy, Subject, View, Violation
from .._document import document, to_json
from .calls import guarded, load, text

_policy: Policy[Any] = load("policy", Policy)
# This runs while the component is built, where an exception can still be shown.
_descriptor = wit.Descriptor(
    name=text(_policy.name, "a policy's name"),
    version=text(_policy.version, "a policy's version"),
    mutates=_policy.mutates,
    validates=_policy.validates,
    extensions=to_json(_policy._extensions()),
)


class WitWorld:
    def describe(self) -> wit.Descriptor:
        return _descriptor

    def check_config(self, config: str) -> list[wit.Violation]:
        return guarded(lambda: _violations(_policy.check_config(_config(config))))

    def mutate(self, subject: wit.Subject, config: str) -> str:
        def call() -> str:
            patch = _policy.mutate(_subject(subject), _config(config))
            return text(to_json(patch.operations), "JSON")

        return guarded(call)

    def validate(self, subject: wit.Subject, config: str) -> list[wit.Violation]:
        return guarded(lambda: _violations(_policy.validate(_subject(subject), _config(config))))


class Supervisor:
    def supervise(self, view: str, config: str) -> str:
        def call() -> str:
            actions = _policy.supervise(View.parse(json.loads(view)), _config(config))
            return text(to_json(actions.answer), "JSON")

        return guarded(call)

    def validation_lookups(self, subject: wit.Subject, config: str) -> str:
        def call() -> str:
            lookups = _policy.validation_lookups(_subject(subject), _config(config))
            return text(to_json(lookups), "JSON")

        return guarded(call)


def _config(config: str) -> Document:
    return document(json.loads(config))


def _subject(subject: wit.Subject) -> Subject:
    parts = {name: None if part is None else json.loads(part) for name, part in vars(subject).items()}
    return Subject._of(parts)


def _violations(violations: list[Violation]) -> list[wit.Violation]:
    return [
        wit.Violation(field=text(violation.field, "a field"), message=text(violation.message, "a message"))
        for violation in violations
    ]
