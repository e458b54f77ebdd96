"""The process that judges a case. It and the guest exchange one line of JSON at a time."""

import json
import os
import subprocess
from contextlib import suppress
from typing import Any


class HostError(Exception):
    """`rayprism` is missing, or could not run the case."""


class Host:
    """A running `rayprism mode drive` or `rayprism policy drive`."""

    def __init__(self, role: str, case: str | os.PathLike[str], *flags: str) -> None:
        program = os.environ.get("RAYPRISM", "rayprism")
        command = [program, role, "drive", *flags, "--", os.fspath(case)]
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
        except OSError as error:
            remedy = "put it on PATH, or name it in RAYPRISM"
            raise HostError(f"cannot run {program} ({error.strerror}); {remedy}") from None

    def receive(self) -> dict[str, Any]:
        assert self._process.stdout and self._process.stderr
        line = self._process.stdout.readline()
        if not line:
            error = self._process.stderr.read().decode(errors="replace").strip()
            raise HostError(error or f"rayprism ended with status {self._process.wait()}")
        message: dict[str, Any] = json.loads(line)
        return message

    def send(self, answer: bytes) -> None:
        assert self._process.stdin
        # If the process has gone, the next `receive` says why.
        with suppress(BrokenPipeError):
            self._process.stdin.write(answer + b"\n")
            self._process.stdin.flush()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
