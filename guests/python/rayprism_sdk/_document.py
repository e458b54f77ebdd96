"""JSON, as it comes from the host and goes back to it."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from ._quantity import Quantity

T = TypeVar("T")


class Document(dict[str, Any]):
    """A JSON object, such as a RayJob: a `dict` with ways to reach into it that allow for what is absent."""

    def at(self, pointer: str, default: Any = None) -> Any:
        """Returns a copy of the value at a JSON Pointer, such as `/spec/backoffLimit`, or else `default`."""
        found = find(self, pointer)
        return default if found is None else clone(found)

    @property
    def name(self) -> str:
        """An object's name."""
        return self._string("/metadata/name") or ""

    @property
    def namespace(self) -> str:
        """An object's namespace."""
        return self._string("/metadata/namespace") or ""

    @property
    def uid(self) -> str:
        """An object's UID."""
        return self._string("/metadata/uid") or ""

    def annotation(self, key: str) -> str | None:
        """Returns one of an object's annotations. They are how a RayJob passes parameters to a guest."""
        return self._string(f"/metadata/annotations/{escape(key)}")

    def label(self, key: str) -> str | None:
        """Returns one of an object's labels."""
        return self._string(f"/metadata/labels/{escape(key)}")

    def _string(self, pointer: str) -> str | None:
        found = find(self, pointer)
        return found if isinstance(found, str) else None


def escape(key: str) -> str:
    """Spells a key, such as a label's, as one step of a JSON Pointer."""
    return key.replace("~", "~0").replace("/", "~1")


def unescape(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")


def find(value: Any, pointer: str) -> Any:
    """Returns the value at a JSON Pointer itself, not a copy, or `None` if there is none."""
    if pointer and not pointer.startswith("/"):
        raise ValueError(f"{pointer!r} is not a JSON Pointer: it must begin with a slash, as in /spec/entrypoint")
    for step in pointer.split("/")[1:]:
        if isinstance(value, dict):
            value = value.get(unescape(step))
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def clone(value: Any) -> Any:
    """Copies a value. It knows only JSON, and so takes less fuel than `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [clone(item) for item in value]
    return value


def document(value: Any) -> Document:
    """Wraps a JSON object. `null` reads as an object with nothing in it."""
    return Document(value or {})


def optional(read: Callable[[Any], T], value: Any) -> T | None:
    """Reads a value that may be absent."""
    return None if value is None else read(value)


def optional_document(value: Any) -> Document | None:
    return optional(Document, value)


def to_json(value: Any) -> str:
    """Writes compact and sorted JSON, as the Rust SDK does, so that both give the same plans and messages."""
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False, allow_nan=False, default=_spell)


def _spell(value: object) -> str:
    if isinstance(value, Quantity):
        return value.text
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")
