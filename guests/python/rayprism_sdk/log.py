"""Lines for the operator's log, which keeps the first 32 of a call. `print` is the same as `info`."""

import sys
from collections.abc import Callable


def _to_console(level: str, message: str) -> None:
    print(f"{level}: {message}", file=sys.stderr)


# In a component, this is replaced with the host's log.
_write: Callable[[str, str], None] = _to_console


def debug(message: object) -> None:
    _write("DEBUG", str(message))


def info(message: object) -> None:
    _write("INFO", str(message))


def warn(message: object) -> None:
    _write("WARN", str(message))


def error(message: object) -> None:
    _write("ERROR", str(message))
