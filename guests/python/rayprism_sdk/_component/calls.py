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
from typing import Any, NoReturn, TypeVar

from componentize_py_types import Err
from wit_world.imports import log as host_log

from .. import _traceback, log

T = TypeVar("T")

_LACKED = [
    (time, ["time", "time_ns", "monotonic", "perf_counter", "sleep"], "clock; a mode has snapshot.now"),
    (os, ["urandom"], "randomness"),
    (builtins, ["open"], "files; read them at the top of a module"),
    (io, ["open"], "files; read them at the top of a module"),
]
_is_in_call = False


def load(name: str, kind: type[T]) -> T:
    """The guest that `app.py` has under that name."""
    for module, functions, what in _LACKED:
        for function in functions:
            setattr(module, function, _only_while_building(getattr(module, function), what))
    guest = getattr(importlib.import_module("app"), name, None)
    if not isinstance(guest, kind):
        raise TypeError(f"app.py must end with `{name} = {kind.__name__}(...)`")
    return guest


def guarded(call: Callable[[], T]) -> T:
    """Each call has a fresh instance, so nothing here needs undoing."""
    global _is_in_call
    _is_in_call, log._write = True, _write
    sys.stdout, sys.stderr = consoles = _Console("INFO"), _Console("WARN")
    sys.meta_path = [_NoImports()]
    try:
        return call()
    except BaseException as error:
        raise Err(_traceback.describe(error)) from None
    finally:
        for console in consoles:
            console.flush()


def text(value: str, what: str) -> str:
    """The bindings would trap on anything but a string that UTF-8 can hold."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {value!r}")
    return value.encode().decode()


def _write(level: str, message: str) -> None:
    host_log.write(host_log.Level[level], message.encode(errors="backslashreplace").decode())


def _only_while_building(function: Callable[..., Any], what: str) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if _is_in_call:
            raise RuntimeError(f"a guest has no {what}")
        return function(*arguments, **keywords)

    return checked


class _NoImports:
    def find_spec(self, name: str, *_: Any, **__: Any) -> NoReturn:
        raise ModuleNotFoundError(f"{name} is not in the component; import it at the top of a module", name=name)


class _Console:
    """Logs each line that is written to it."""

    def __init__(self, level: str) -> None:
        self._level, self._unfinished = level, ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            _write(self._level, line)
        return len(text)

    def flush(self) -> None:
        if self._unfinished:
            self.write("\n")
