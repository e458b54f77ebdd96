"""What is wrong with a job, a workload or a config."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import cast


@dataclass(unsafe_hash=True)
class Violation(Exception):
    """What is wrong with one field. A check may yield it, raise it, or return it, alone or in a list.

    For a mode, `field` is a path into the RayJob, such as `spec.backoffLimit`. For a policy it is a path into the
    subject, such as `cluster.spec.rayVersion`, or a JSON Pointer. One that begins with `config` is about the config.
    `message` should give the remedy too.
    """

    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


Found = Iterable[Violation] | Violation
"""What a check may return."""


def collect(check: Callable[[], Found]) -> list[Violation]:
    """Runs a check, and gathers the violations that it yields, returns or raises."""
    violations = []
    try:
        # They are taken one at a time, so that those before an exception are kept.
        for violation in _each(check()):
            violations.append(violation)
    except Violation as raised:
        violations.append(raised)
    for violation in violations:
        _check_types(violation)
    return violations


def _each(found: Found) -> Iterator[Violation]:
    if isinstance(found, Violation):
        yield found
        return
    if not isinstance(found, Iterable):
        raise TypeError(f"a check must yield its violations, or return a list of them, not {found!r}")
    # A `for` would drop what a generator returns, and so let the workload through.
    returned = yield from cast("Generator[Violation, None, Found | None]", found)
    if returned is not None:
        yield from _each(returned)


def _check_types(violation: object) -> None:
    if not isinstance(violation, Violation) or not isinstance(violation.field, str):
        raise TypeError(f"expected Violation(field, message), not {violation!r}")
    if not isinstance(violation.message, str):
        raise TypeError(f"a violation's message must be a str, not {violation.message!r}")
