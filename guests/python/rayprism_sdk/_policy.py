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
        self.name = name
        self.version = version
        self.mutates = mutate is not None
        self.validates = validate is not None
        self._config = config
        self._check_config = check_config
        self._mutate = mutate
        self._validate = validate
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
        # A coroutine or a generator has not run, and a list of operations is not used: nothing would change.
        if isinstance(returned, Awaitable | Iterable):
            kind = type(returned).__name__
            raise TypeError(f"mutate must make its changes through `patch`, and not return a {kind}")
        return patch

    def validate(self, subject: Subject, config: Mapping[str, Any]) -> list[Violation]:
        """Returns the violations that the host gets."""
        parsed = parse_config(self._config, config)
        validate = self._validate
        if validate is None:
            return []
        return collect(lambda: validate(subject, parsed))
