"""A policy, and what the host asks of it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from ._config import parse_config, parser_for
from ._patch import Patch
from ._subject import Subject
from ._violation import Found, Violation, collect

Config = TypeVar("Config")


class Policy(Generic[Config]):
    """A rule for every workload. An exception is a fault of the policy, and its `failurePolicy` then applies.

    `config` is a dataclass, as `parse_config` reads it. A config that does not fit it, has a key that it lacks, or
    fails `check_config`, shows in the RayPolicy's status and does not serve.

    `mutate` changes what is created for a workload. Run on its own result, it must change nothing more. `validate`
    says what is wrong with a workload, once every policy has mutated it.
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
    ) -> None:
        self.name, self.version = name, version
        self.mutates, self.validates = mutate is not None, validate is not None
        self._config, self._check_config, self._mutate, self._validate = config, check_config, mutate, validate
        # Now, so that a type that cannot be read fails the build, and no call pays for looking into it.
        parser_for(config)

    def check_config(self, config: Mapping[str, Any]) -> list[Violation]:
        """What the host is told of a config."""
        # Strictly, or a misspelt setting would be a rule that silently does not hold.
        return collect(lambda: self._check_config(parse_config(self._config, config, strict=True)))

    def mutate(self, subject: Subject, config: Mapping[str, Any]) -> Patch:
        """The patch that the host gets."""
        patch = Patch(subject)
        returned: object = self._mutate(subject, parse_config(self._config, config), patch) if self._mutate else None
        # Or the policy would silently change nothing.
        if isinstance(returned, Awaitable | Iterable):
            kind = type(returned).__name__
            raise TypeError(f"mutate must make its changes through `patch`, and not return a {kind}")
        return patch

    def validate(self, subject: Subject, config: Mapping[str, Any]) -> list[Violation]:
        """The violations that the host gets."""
        parsed = parse_config(self._config, config)
        return collect(lambda: self._validate(subject, parsed) if self._validate else ())
