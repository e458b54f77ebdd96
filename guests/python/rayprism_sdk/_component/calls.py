"""Calling into `app.py` so that whatever goes wrong has a message.

What a component lacks, such as a clock or a file, is there while it is built. In a call it is a trap, which says
nothing, so the usual ways to reach for those raise instead.
"""

import builtins
import importlib
import io
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from componentize_py_types import Err
from wit_world.imports import log as host_log

from .. import _traceback, log

T = TypeVar("T")

_NO_CLOCK = "a guest has no clock; use snapshot.now or view.now"
_NO_RANDOMNESS = "a guest has no randomness"
_NO_FILES = "a guest has no files; read them at the top of a module"

_is_in_call = False


def load(name: str, kind: type[T]) -> T:
    """Imports `app.py`, and returns the guest that it has under that name."""
    # This comes first, so that `from time import time` in the guest gets the replacement.
    _forbid_in_calls(time, ["time", "time_ns", "monotonic", "perf_counter", "sleep"], _NO_CLOCK)
    _forbid_in_calls(os, ["urandom"], _NO_RANDOMNESS)
    _forbid_in_calls(builtins, ["open"], _NO_FILES)
    _forbid_in_calls(io, ["open"], _NO_FILES)

    app = importlib.import_module("app")
    guest = getattr(app, name, None)
    if not isinstance(guest, kind):
        raise TypeError(f"app.py must end with `{name} = {kind.__name__}(...)`")
    return guest


def guarded(call: Callable[[], T]) -> T:
    """Runs `call` with its output going to the host's log, and with any exception as the guest's error.

    Each call has a fresh instance, so nothing here needs undoing.
    """
    global _is_in_call
    _is_in_call = True
    log._write = _write
    stdout = _Console("INFO")
    stderr = _Console("WARN")
    sys.stdout = stdout
    sys.stderr = stderr
    sys.meta_path = [_NoImports()]
    try:
        return call()
    except BaseException as error:
        raise Err(_traceback.describe(error)) from None
    finally:
        stdout.flush()
        stderr.flush()


def text(value: str, what: str) -> str:
    """Checks that `value` is a string that UTF-8 can hold, since the bindings would trap on anything else."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {value!r}")
    return value.encode().decode()


def _write(level: str, message: str) -> None:
    host_log.write(host_log.Level[level], message.encode(errors="backslashreplace").decode())


def _forbid_in_calls(module: ModuleType, functions: list[str], message: str) -> None:
    for name in functions:
        setattr(module, name, _only_while_building(getattr(module, name), message))


def _only_while_building(function: Callable[..., Any], message: str) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if _is_in_call:
            raise RuntimeError(message)
        return function(*arguments, **keywords)

    return checked


class _NoImports:
    """Fails the import of any module that was not loaded while the component was built."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> NoReturn:
        raise ModuleNotFoundError(f"{name} is not in the component; import it at the top of a module", name=name)


class _Console:
    """Logs each line that is written to it."""

    def __init__(self, level: str) -> None:
        self._level = level
        self._unfinished = ""

    def write(self, text: str) -> int:
        lines = (self._unfinished + text).split("\n")
        self._unfinished = lines.pop()
        for line in lines:
            _write(self._level, line)
        return len(text)

    def flush(self) -> None:
        if self._unfinished:
            self.write("\n")
