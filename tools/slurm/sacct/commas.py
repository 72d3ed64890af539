"""Rows from `sacct --delimiter=,`, in which a value's own commas look like any other."""

import re
from collections.abc import Iterator
from itertools import islice

from tools.slurm.sacct.rows import LANDMARKS, Table

_TRES = re.compile(r"(cpu|mem|node|billing|energy|vmem|pages|(fs|ic|bb|gres|license)/[^=\s]+)=\S*")
_FLAG = re.compile(r"(Sched|Start)[A-Z]\w+")
_HOST = re.compile(r"[A-Za-z][\w.-]*[\d\[][\w.,\[\]-]*")
_MOST_SURPLUS = 1000


def rejoined(table: Table, cells: list[str]) -> list[str]:
    """For a row with too many cells. Raises ValueError unless there is just one way to read it."""
    if len(cells) > table.width + _MOST_SURPLUS:
        raise ValueError("it has too many commas; save it without `--delimiter=,`")
    search = _Search(table, cells)
    readings = list(islice(search.readings([], 0), 2))
    if not readings and search.first_error:
        raise search.first_error
    if len(readings) == 1:
        return readings[0]
    pairs = zip(table.titles, *readings, strict=False)
    where = " or ".join(title for title, *values in pairs if len(set(values)) > 1)
    raise ValueError(f"there is a comma in {where or 'a value'}; save it without `--delimiter=,`")


class _Search:
    def __init__(self, table: Table, cells: list[str]) -> None:
        self._titles = [title.strip().lower() for title in table.titles]
        self._text, self._cells = table.text, cells
        self._dead_ends: set[tuple[int, int]] = set()
        self.first_error: ValueError | None = None

    def readings(self, row: list[str], start: int) -> Iterator[list[str]]:
        """All ways to go on from these values, which took the cells before `start`."""
        if (len(row), start) not in self._dead_ends:
            self._dead_ends.add((len(row), start))
            for reading in self._from(row, start):
                self._dead_ends.discard((len(row), start))
                yield reading

    def _from(self, row: list[str], start: int) -> Iterator[list[str]]:
        # Each later column needs a cell.
        last_end = len(self._cells) - (len(self._titles) - len(row) - 1)
        for end in self._ends(len(row), start, last_end):
            value = ",".join(self._cells[start:end])
            try:
                LANDMARKS.get(self._titles[len(row)], str)(value)
            except ValueError as error:
                self.first_error = self.first_error or error
                continue
            if len(row) + 1 < len(self._titles):
                yield from self.readings([*row, value], end)
            elif end == last_end:
                yield [*row, value]

    def _ends(self, column: int, start: int, last_end: int) -> Iterator[int]:
        title, cells, end = self._titles[column], self._cells, start + 1
        if "tres" in title:
            has_twin = "tres" in "".join(self._titles[column + 1 : column + 2])
            while (
                end < last_end and cells[start] and _extends(cells[start:end], cells[end], has_twin)
            ):
                end += 1
            yield end
            return
        if title == "flags":
            while end < last_end and cells[start] and _FLAG.fullmatch(cells[end]):
                end += 1
            yield end
            return
        # Only a job that has not started can have several partitions.
        is_free = column in self._text or (title == "partition" and "None assigned" in cells)
        for end in range(start + 1, last_end + 1):
            value = ",".join(cells[start:end])
            if _TRES.fullmatch(cells[end - 1]):
                return
            if title in ("nodelist", "jobid") and re.search(r"\[[\d,:%-]*$", value):
                continue
            yield end
            has_more_hosts = title == "nodelist" and end < last_end and _HOST.fullmatch(cells[end])
            if not (is_free or has_more_hosts):
                return


def _extends(entries: list[str], following: str, has_twin: bool) -> bool:
    """Each list is sorted, which shows where a second one begins."""
    is_new = following.partition("=")[0] not in (each.partition("=")[0] for each in entries)
    return bool(_TRES.fullmatch(following)) and is_new and (following > entries[-1] or not has_twin)
