"""Calls sacct."""

import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

from tools.common import meters, process
from tools.common.environment import job_environment
from tools.common.errors import BotError, TemporaryError
from tools.slurm.record import JobRecord
from tools.slurm.sacct import parse

# The clocks of this host and of the controller may differ.
CLOCK_MARGIN_S = 3600
UNREACHABLE = re.compile(
    r"socket timed out|unable to contact slurm|connection (refused|failure|reset|timed out)"
    r"|resource temporarily unavailable|zero bytes were|in standby mode|persistent connection"
    r"|unexpected message received",
    re.IGNORECASE,
)


class NoAccountingError(BotError):
    """sacct is not installed, or the cluster keeps no accounts."""


def sacct_records(
    *selection: str,
    since: float | None = None,
    until: float | None = None,
    extra_fields: Sequence[str] = (),
    keep_text: bool = False,
    program: str = "sacct",
    timeout_s: float = 120,
    on_problem: Callable[[int, str], None] | None = None,
) -> Iterator[JobRecord]:
    """Every attempt at the jobs that options such as `--jobs=1,2` or `--allusers` select.

    Without `since`, sacct looks back to midnight, but with `--jobs` for ever. `extra_fields` end
    up in each record's `extra`. A failure is raised before the first record.
    """
    known = {name.lower() for name in parse.FIELDS}
    further = {name.lower(): name for name in extra_fields if name.lower() not in known}
    command = [program, *selection, "--duplicates", "--noconvert", "--parsable2"]
    if since is not None:
        command.append(f"--starttime={_local(since)}")
        command.append(f"--endtime={f'now+{CLOCK_MARGIN_S}' if until is None else _local(until)}")
    command.append(f"--delimiter={parse.DELIMITER}")
    command.append(f"--format={','.join([*parse.FIELDS, *further.values()])}")
    # A file keeps a busy day out of memory, and a failed call's half answer from being read.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="\n") as output:
        try:
            _run(command, output.fileno(), timeout_s)
        except BotError as error:
            if not isinstance(error, NoAccountingError):
                meters.count("slurm_errors", command="sacct")
            raise
        output.seek(0)
        yield from parse.parse_sacct(
            output, delimiter=parse.DELIMITER, on_problem=on_problem, keep_text=keep_text
        )


def _local(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(moment))


def _run(command: list[str], output: int, timeout_s: float) -> None:
    environment = parse.sacct_environment(job_environment())
    try:
        done = process.run(command, env=environment, timeout_s=timeout_s, stdout=output)
    except process.MissingProgramError as error:
        raise NoAccountingError(error.message, "Run this where Slurm is installed.") from error
    said = process.text(done.stderr)
    if UNREACHABLE.search(said):
        raise TemporaryError(f"Slurm did not answer `{command[0]}`.", detail=said)
    if done.returncode and "accounting storage is disabled" in said:
        raise NoAccountingError("This cluster keeps no accounting records.", detail=said)
    if done.returncode:
        raise BotError(f"`{command[0]}` failed.", detail=said)
