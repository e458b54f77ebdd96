"""Lists a release's commands and flags."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from lab import run

# What is accepted, and `--help` does not show.
UNLISTED = [
    "operator --enable-batch-scheduler",
    "operator --forced-cluster-upgrade",
    "operator --zap-devel=true",
    "operator --zap-encoder=json",
    "operator --zap-log-level=info",
    "operator --zap-stacktrace-level=error",
    "operator --zap-time-encoding=epoch",
    "operator -metrics-addr=:8080",
]


def sample_values(description: str) -> list[str]:
    choices = re.search(r"\[possible values: (.*?)\]", " ".join(description.split()))
    return choices[1].split(", ") if choices else ["1"]


def command_lines(rayprism: Path, command: list[str]) -> Iterator[str]:
    """One line for each subcommand, and for each spelling and listed value of its arguments."""
    page = run(rayprism, *command, "-h")
    subcommands = re.search(r"^Commands:\n(.*?)\n\n", page, re.DOTALL | re.MULTILINE)
    for name in re.findall(r"^  (\S+)", subcommands[1] if subcommands else "", re.MULTILINE):
        if name != "help":
            yield " ".join([*command, name])
            yield from command_lines(rayprism, [*command, name])
    for entry in re.split(r"\n(?=  -\w,|      --|  [<\[]|\S)", page):
        flag = re.match(r" +(?:(-\w), )?(--[\w-]+)( \[?<)?", entry)
        if re.match(r"  [<\[]", entry):
            yield from (" ".join([*command, value]) for value in sample_values(entry))
        elif flag and flag[2] != "--help":
            values = [[value] for value in sample_values(entry)] if flag[3] else []
            for name in filter(None, flag.group(1, 2)):
                yield from (" ".join([*command, name, *value]) for value in values + [[]] * (flag[3] != " <"))


def save_commands(rayprism: Path, path: Path) -> None:
    lines = sorted({*command_lines(rayprism, []), *UNLISTED})
    for line in lines:
        run(rayprism, *line.split(), "--help")
    path.write_text("\n".join(lines) + "\n")
