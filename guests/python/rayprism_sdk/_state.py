"""Keys in a plan's one `state` string, so that a mode, its helpers and a built-in plan can each keep their own.

Without keys the state is plain text, as the built-in modes save it. With keys it is a JSON object, in which that text
lies under the empty key. The other SDKs write the same.
"""

import json
from contextlib import suppress
from typing import Any

from ._document import to_json

_PLAIN_KEY = ""


def keys_of(state: str) -> dict[str, Any]:
    """Reads a state. The job's author can edit it, so whatever is no JSON object is plain text."""
    if state.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            keys: dict[str, Any] = json.loads(state)
            return keys
    return {_PLAIN_KEY: state} if state else {}


def with_key(state: str, key: str, value: Any) -> str:
    return to_json({**keys_of(state), key: value})


def plain_text_of(state: str) -> str:
    plain = keys_of(state).get(_PLAIN_KEY)
    return plain if isinstance(plain, str) else state
