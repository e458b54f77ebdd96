"""A policy, and what the host asks of it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from ._actions import Actions
from ._config import parse_config, parser_for
from ._patch import Patch
from ._requests import Lookup
from ._subject import Subject
from ._view import View
from ._violation import Found, Violation, collect

Config = TypeVar("Config")
Supervised = Literal["RayJob", "RayCluster", "RayService"]
"""A kind of workload that can be supervised."""
Part = Literal["status", "cluster", "pods", "log", "tasks", "cpu", "demands", "drivers", "applications"]
"""A part of a `View`, or of its `Activity`, that a supervisor gets only if it asks."""


class Policy(Generic[Config]):
    """A rule for every workload. An exception is a fault of the policy, and its `failurePolicy` then applies.

    `config` is a dataclass, as `parse_config` reads it. A config that does not fit it, has a key that it lacks, or
    fails `check_config`, shows in the RayPolicy's status and does not serve.

    `mutate` changes what is created for a workload. Run on its own result, it must change nothing more. `validate`
    says what is wrong with a workload, once every policy has mutated it. It reads other objects with
    `subject.found`, which has the results of `validation_lookups`.

    `supervise` says what should become of a workload of the kinds in `supervises`, whenever its view changes. `reads`
    names the optional parts of that view.

    `looks_up` and `creates` declare kinds, each as `(apiVersion, kind)`, and `calls` declares endpoints. The RayPolicy
    must grant them all.
    """

    def __init__(
        self,
        name: str,
        version: str,
        *,
        config: type[Config],
        check_config: Callable[[Config], Found] = lambda _config: (),
        mutate: Callable[[Subject, Config, Patch], None] | None = None,
        validate: Callable[[Subject, Config], Found] | None = None,
        validation_lookups: Callable[[Subject, Config], Iterable[Lookup]] | None = None,
        supervise: Callable[[View, Config, Actions], None] | None = None,
        supervises: Sequence[Supervised] = ("RayJob",),
        reads: Sequence[Part] = (),
        looks_up: Sequence[tuple[str, str]] = (),
        creates: Sequence[tuple[str, str]] = (),
        calls: Sequence[str] = (),
    ) -> None:
        if validation_lookups and not validate:
            raise TypeError("validation_lookups are for validate, which this policy lacks")
        self.name = name
        self.version = version
        self.mutates = mutate is not None
        self.validates = validate is not None
        self._config = config
        self._check_config = check_config
        self._mutate = mutate
        self._validate = validate
        self._validation_lookups = validation_lookups
        self._supervise = supervise
        self._declared = {
            "supervises": _names("supervises", supervises) if supervise else [],
            "reads": _names("reads", reads),
            "looksUp": _kinds("looks_up", looks_up),
            "creates": _kinds("creates", creates),
            "calls": _names("calls", calls),
            "validatesWithLookups": validation_lookups is not None,
        }
        # The parser is made now, so that a type that cannot be read fails the build, and no call pays for making it.
        parser_for(config)

    def check_config(self, config: Mapping[str, Any]) -> list[Violation]:
        """Returns what the host is told of a config."""
        # The config is read strictly, or a misspelt setting would be a rule that silently does not hold.
        return collect(lambda: self._check_config(parse_config(self._config, config, strict=True)))

    def mutate(self, subject: Subject, config: Mapping[str, Any]) -> Patch:
        """Returns the patch that the host gets."""
        patch = Patch(subject)
        if self._mutate is None:
            return patch
        returned: object = self._mutate(subject, parse_config(self._config, config), patch)
        _check_unused(returned, "mutate must make its changes through `patch`")
        return patch

    def validate(self, subject: Subject, config: Mapping[str, Any]) -> list[Violation]:
        """Returns the violations that the host gets."""
        parsed = parse_config(self._config, config)
        validate = self._validate
        if validate is None:
            return []
        return collect(lambda: validate(subject, parsed))

    def validation_lookups(self, subject: Subject, config: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Returns the lookups that the host makes before it calls `validate`."""
        if self._validation_lookups is None:
            return []
        return [lookup._spell() for lookup in self._validation_lookups(subject, parse_config(self._config, config))]

    def supervise(self, view: View, config: Mapping[str, Any]) -> Actions:
        """Returns the actions that the host gets."""
        actions = Actions(view)
        if self._supervise is None:
            return actions
        returned: object = self._supervise(view, parse_config(self._config, config), actions)
        _check_unused(returned, "supervise must act through `actions`")
        return actions

    def _extensions(self) -> dict[str, Any]:
        # An older host would load the policy, and never call these two functions.
        needed = {"supervise": self._supervise, "validationLookups": self._validation_lookups}
        extensions = {**self._declared, "requires": [name for name, function in needed.items() if function]}
        return {key: value for key, value in extensions.items() if value}


def _check_unused(returned: object, rule: str) -> None:
    """A coroutine or a generator has not run, and a list or a map is not used: nothing would happen."""
    if isinstance(returned, Awaitable | Iterable):
        raise TypeError(f"{rule}, and not return a {type(returned).__name__}")


def _names(argument: str, names: Sequence[str]) -> list[str]:
    # A string is a sequence of strings too, so a type checker lets it through.
    if isinstance(names, str):
        raise TypeError(f"{argument} must be a list, such as [{names!r}]")
    return list(names)


def _kinds(argument: str, kinds: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
    if any(isinstance(kind, str) for kind in kinds):
        raise TypeError(f'{argument} must be a list of pairs, such as [("v1", "ConfigMap")]')
    return [{"apiVersion": api_version, "kind": kind} for api_version, kind in kinds]
