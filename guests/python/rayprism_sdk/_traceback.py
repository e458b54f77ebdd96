"""An exception, as the text of a guest's error."""

from traceback import walk_tb
from types import FrameType

# The SDK's frames that call the guest differ between a component and pytest, and a case must expect the same of both.
_HIDDEN_FILES = (
    "rayprism_sdk/_component/",
    "rayprism_sdk/testing/",
    "rayprism_sdk/_mode.py",
    "rayprism_sdk/_policy.py",
    "rayprism_sdk/_violation.py",
)


def describe(error: BaseException) -> str:
    """Formats an exception and its causes, the earliest first.

    Unlike Python's own traceback, it quotes no source: a guest has no files, and a job's author sees the text.
    """
    tracebacks = [_describe_one(link) for link in reversed(_chain(error))]
    text = "\n\nThat led to:\n\n".join(tracebacks)
    return text.encode(errors="backslashreplace").decode()


def _chain(error: BaseException) -> list[BaseException]:
    """Lists an exception, its cause and so on. Causes may form a circle, so each is listed once."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is seen for seen in chain):
        chain.append(link)
        context = None if link.__suppress_context__ else link.__context__
        link = link.__cause__ or context
    return chain


def _describe_one(error: BaseException) -> str:
    frames = []
    for frame, line in walk_tb(error.__traceback__):
        file = _file(frame)
        if not file.startswith(_HIDDEN_FILES):
            frames.append(f'  File "{file}", line {line}, in {frame.f_code.co_name}')
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    if not frames:
        return summary
    return "\n".join(["Traceback (most recent call last):", *frames, summary])


def _file(frame: FrameType) -> str:
    """Names a frame's file after its module, so that the name does not depend on where the project lies."""
    path = str(frame.f_globals.get("__name__", "?")).replace(".", "/")
    is_package = "__path__" in frame.f_globals
    return f"{path}/__init__.py" if is_package else f"{path}.py"
