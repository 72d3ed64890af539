"""Cuts `sacct -P` text into rows. sacct escapes nothing: text may hold delimiters and newlines."""

import re
from collections.abc import Callable, Iterable, Iterator

from tools.common.errors import BotError
from tools.slurm.sacct import cells

# A range of array tasks may have been cut short with dots, and then need not end in a bracket.
JOB_ID = re.compile(r"[0-9]{1,10}(?:[_+][0-9]{1,10}|_\[[0-9,:%.-]*\]?)?")
_ROW_ID = re.compile(JOB_ID.pattern + r"(?:\.[\w+]+)?")

# Columns of free text, in the order in which they are suspected of a surplus delimiter.
_TEXT = (
    "jobname",
    "constraints",
    "submitline",
    "comment",
    "workdir",
    "admincomment",
    "systemcomment",
    "extra",
    "stdout",
    "stderr",
    "stdin",
    "container",
    "wckey",
)

# Columns that show whether a row's cells are in their places.
LANDMARKS: dict[str, Callable[[str], object]] = {
    "state": cells.state,
    "exitcode": cells.exit_code,
    "alloctres": cells.resources,
    **dict.fromkeys(("submit", "start", "end"), cells.timestamp),
    **dict.fromkeys(("elapsed", "timelimit", "totalcpu"), cells.duration),
    **dict.fromkeys(("elapsedraw", "alloccpus", "ncpus", "nnodes", "maxrss"), cells.amount),
}


class Table:
    """The columns that a header line announces, and the rows under it."""

    def __init__(self, header: str, delimiter: str) -> None:
        self.delimiter = delimiter
        self.titles = header.rstrip("\r\n").split(delimiter)
        self.width = len(self.titles)
        self.columns = {title.strip().lower(): at for at, title in enumerate(self.titles)}
        if "jobid" not in self.columns and "jobidraw" not in self.columns:
            raise BotError(
                "The accounting data does not start with a header that has a `JobID` column.",
                "Save it with `sacct -P --format=JobID,...`, and without `--noheader`.",
                detail=header[:200],
            )
        self.id_at = self.columns["jobid" if "jobid" in self.columns else "jobidraw"]
        self.text = [self.columns[name] for name in _TEXT if name in self.columns]

    def rows(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
        """Each row with its first line's number. One that is not `width` long is beyond repair."""
        width, delimiter = self.width, self.delimiter
        # A row is held back until the next line shows that it does not go on.
        held: list[str] = []
        first = last = 0
        for number, line in lines:
            row = line.rstrip("\r\n").split(delimiter)
            if len(row) != width or len(held) != width:
                if row == [""]:
                    continue
                if held and self._continues(held, row):
                    held[-1] += "\n" * (number - last) + row[0]
                    held += row[1:]
                    last = number
                    continue
                if len(held) > width:
                    held = self._without_surplus(held)
            if held:
                yield first, held
            held, first, last = row, number, number
        if held:
            yield first, self._without_surplus(held) if len(held) > width else held

    def _continues(self, held: list[str], row: list[str]) -> bool:
        if row[0].startswith("sacct: ") or row == self.titles:
            return False
        # Without a bound, one broken row could swallow a whole file of something else.
        if len(held) > self.width + 1000 or len(held[-1]) > 100_000:
            return False
        starts_a_row = len(row) > max(self.id_at, 1) and _ROW_ID.fullmatch(row[self.id_at])
        if len(held) >= self.width:
            return self.width - 1 in self.text and len(row) < self.width and not starts_a_row
        if not any(at < len(held) for at in self.text):
            return False
        return len(held) + len(row) - 1 == self.width or not starts_a_row

    def _without_surplus(self, row: list[str]) -> list[str]:
        for at in self.text:
            end = at + len(row) - self.width + 1
            fixed = [*row[:at], self.delimiter.join(row[at:end]), *row[end:]]
            if self._is_aligned(fixed):
                return fixed
        return row

    def _is_aligned(self, row: list[str]) -> bool:
        try:
            for name, read in LANDMARKS.items():
                if name in self.columns:
                    read(row[self.columns[name]])
        except ValueError:
            return False
        return bool(_ROW_ID.fullmatch(row[self.id_at]))
