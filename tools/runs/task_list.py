"""The tasks of a run, from a command with parameters or from a launcher job file."""

import itertools
import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from tools.common.errors import BotError
from tools.common.text import decode
from tools.runs.parameters import MAX_TASKS, SPLIT_HINT, Batch, axes_of

# Linux starts no program with a longer argument.
_MAX_LINE_BYTES = 2**17 - 1
PLACEHOLDER = re.compile(r"\{p\[([^\[\]{}]*)\]\}")
_MISSPELT = re.compile(r"(\{ *p\[ *([^\[\]{}]*?) *\][^{}]*\})")


@dataclass(frozen=True, slots=True)
class Task:
    """Either `argv`, which no shell ever sees, or a job file's `line`, which bash runs."""

    number: int
    argv: Sequence[str] = ()
    line: str = ""
    parameters: dict[str, str] = field(default_factory=dict)

    @property
    def command(self) -> str:
        return self.line or shlex.join(self.argv)

    @property
    def label(self) -> str:
        return " ".join(map("=".join, self.parameters.items())) or self.command


def from_command(command: Sequence[str], batch: Batch) -> list[Task]:
    """One task for each combination. The last parameter changes fastest."""
    used = PLACEHOLDER.findall(" ".join(command))
    axes = axes_of(batch, used)
    names = [name for axis in axes for name in axis.names]
    for name in used:
        if name not in names:
            known = f"There are: {', '.join(names)}. " if names else ""
            raise BotError(
                f"The command uses `{{p[{name}]}}`, but no parameter has that name.",
                f"{known}Add it with `--batch-parameter {name}=A,B`.",
            )
    for written, name in _MISSPELT.findall(PLACEHOLDER.sub("", " ".join(command))):
        # Every task would get the same text, and could overwrite the others' files.
        if name in names:
            raise BotError(
                f"`{written}` would not be replaced: only `{{p[{name}]}}` is.",
                f"For leading zeros, write `--batch-range {name}=01..20`.",
            )
    if (count := math.prod(len(axis.rows) for axis in axes)) > MAX_TASKS:
        raise BotError(
            f"The parameters give {count:,} tasks; a run takes {MAX_TASKS:,}.", SPLIT_HINT
        )
    combinations = (
        dict(zip(names, itertools.chain(*rows), strict=True))
        for rows in itertools.product(*(axis.rows for axis in axes))
    )
    return [
        Task(number, tuple(_filled(word, chosen) for word in command), parameters=chosen)
        for number, chosen in enumerate(combinations, start=1)
    ]


def from_job_file(content: bytes, name: str) -> list[Task]:
    """Numbered as TACC's launcher does it: a comment takes a number, an empty line does not."""
    if "\0" in (text := decode(content)):
        raise BotError(f"The job file `{name}` is not plain text.", "Save it as UTF-8.")
    tasks, numbers = [], itertools.count(1)
    for place, written in enumerate(re.split(r"\r\n?|\n", text), start=1):
        if not written:
            continue
        number, line = next(numbers), written.lstrip()
        if not line or line.startswith("#"):
            continue
        if len(written.encode()) > _MAX_LINE_BYTES:
            raise BotError(f"Line {place} of `{name}` is over 128 KiB.", "Put it into a script.")
        if (len(line) - len(line.rstrip("\\"))) % 2:
            raise BotError(
                f"Line {place} of `{name}` ends with a backslash, but each line is a task.",
                "Join it with the next line.",
            )
        tasks.append(Task(number, line=line))
        if len(tasks) > MAX_TASKS:
            raise BotError(f"`{name}` has more than {MAX_TASKS:,} commands.", SPLIT_HINT)
    if not tasks:
        raise BotError(f"The job file `{name}` has no command.", "Write one on each line.")
    return tasks


def _filled(word: str, values: dict[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: values[match[1]], word)
