"""A mode's keyed state, in the one string that the host saves for an attempt.

While no key is set, the string is the plan's plain `state`. Otherwise it is a mark and a JSON object, in which the
plain state has the empty key. The other SDKs write the same.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ._document import Document, to_json

_MARK = "rayprism-keys:"


def split_state(saved: str) -> tuple[str, Document]:
    """Returns the plain state and the keys. The job's author can edit the string, so whatever does not fit is plain."""
    if saved.startswith(_MARK):
        with suppress(ValueError, RecursionError):
            keys = json.loads(saved.removeprefix(_MARK))
            plain = keys.pop("", "") if isinstance(keys, dict) else None
            if isinstance(plain, str):
                return plain, Document(keys)
    return saved, Document()


def join_state(plain: str, remembered: Mapping[str, Any]) -> str:
    """Returns the string to save."""
    if not isinstance(plain, str):
        raise TypeError(f"a plan's state must be a str, not {plain!r}")
    if "" in remembered:
        raise ValueError("a remembered key must not be empty")
    keys = {key: value for key, value in remembered.items() if value is not None}
    if not keys and not plain.startswith(_MARK):
        return plain
    if plain:
        keys[""] = plain
    return _MARK + to_json(keys)
