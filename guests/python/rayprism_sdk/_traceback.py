"""An exception, as the text of a guest's error."""

from traceback import walk_tb
from types import FrameType


def describe(error: BaseException) -> str:
    """Reads no source, as Python's own would: a guest has no files, and a job's author sees the text."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and not any(cause is seen for seen in chain):
        chain.append(cause)
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)
    text = "\n\nThat led to:\n\n".join(_one(link) for link in reversed(chain))
    return text.encode(errors="backslashreplace").decode()


def _one(error: BaseException) -> str:
    frames = [(_file(frame), line, frame.f_code.co_name) for frame, line in walk_tb(error.__traceback__)]
    # What calls the guest differs between a component and pytest, and a case must expect the same of both.
    shown = [frame for frame in frames if not frame[0].startswith(_CALLERS)]
    lines = [f'  File "{file}", line {line}, in {function}' for file, line, function in shown]
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    return "\n".join(["Traceback (most recent call last):", *lines, summary] if lines else [summary])


_CALLERS = tuple(f"rayprism_sdk/{it}" for it in ("_component/", "testing/", "_mode.", "_policy.", "_violation."))


def _file(frame: FrameType) -> str:
    """By its module, so that it does not depend on where the project lies."""
    module = str(frame.f_globals.get("__name__", "?"))
    return module.replace(".", "/") + ("/__init__.py" if "__path__" in frame.f_globals else ".py")
