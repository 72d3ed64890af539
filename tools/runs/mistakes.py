"""What is allowed in a run's command, but is probably not what was meant. Plain text."""

import re
import shutil
from collections.abc import Iterator, Sequence

from tools.common.errors import BotError
from tools.runs.parameters import Batch
from tools.runs.task_list import PLACEHOLDER, Task

_RANGE = re.compile(r"[{\[]?([0-9]+)(?:-|\.\.|:)([0-9]+)[}\]]?")
_ALMOST_A_PLACEHOLDER = re.compile(r"\{ *p\[[^{}]*\}")


def refuse_quoted_command(command: Sequence[str]) -> None:
    """No shell runs it, so every task would fail to start."""
    words = PLACEHOLDER.sub("P", command[0]).split()
    # A program's path may have a space, and exist only on the nodes.
    is_path = bool(words) and "/" in words[0] and not shutil.which(words[0])
    if len(command) == 1 and words[1:] and not is_path and not shutil.which(command[0]):
        raise BotError(
            f"The whole command is in one pair of quotes: no program is `{command[0]:.80}`.",
            "Leave out the quotes. For pipes and redirections, write `-- sh -c '...'`.",
        )


def likely_mistakes(command: Sequence[str], batch: Batch, first: Task) -> Iterator[str]:
    written = " ".join(command)
    for name, _, listed in (each.partition("=") for each in batch.parameter):
        values = listed.split(",")
        ranges = (found for found in map(_RANGE.fullmatch, values) if found)
        if found := next((each for each in ranges if int(each[1]) < int(each[2])), None):
            yield (
                f"`{found[0]}` is one value of `{name}`, not a range. For a range, write "
                f"`--batch-range {name}={found[1]}..{found[2]}`."
            )
        if pattern := next((value for value in values if "*" in value), None):
            yield (
                f"`{pattern}` is one value of `{name}`, and is not expanded. For a task for each "
                f"file, write `--batch-glob {name}='{pattern}'`."
            )
    for left in dict.fromkeys(_ALMOST_A_PLACEHOLDER.findall(PLACEHOLDER.sub("", written))):
        yield (
            f"`{left}` is not replaced: only `{{p[NAME]}}` is. For leading zeros, write "
            "`--batch-range NAME=01..20`."
        )
    used = PLACEHOLDER.findall(written)
    single = *batch.parameter, *batch.range, *batch.glob, *batch.file
    named = {each.partition("=")[0] for each in single}
    # A table may well have more columns than a command needs.
    columns = [name for name in first.parameters if name not in named]
    unused = [name for name in first.parameters if name in named and name not in used]
    for name in unused + ([] if {*columns} & {*used} else columns[:1]):
        yield f"The command does not use `{{p[{name}]}}`, so its tasks only repeat each other."
