"""The child process of `hdf5.py`: Slurm's HDF5 file on standard input, a profile out as JSON.

The file has one table for each `/Steps/STEP/Nodes/NODE/Tasks/N`. A row gives the CPU time and I/O
since the row before, and the memory at that moment.
"""

import contextlib
import json
import resource
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from tools.common.units import GIB, KIB, MIB
from tools.profile.model import Profile, Sample

_COLUMNS = ("EpochTime", "ElapsedTime", "CPUTime", "RSS", "ReadMB", "WriteMB")
_MAX_VALUE = 2**33  # in each column's own unit: 272 years, 8 TiB
_MAX_ROWS = 4_000_000
_MAX_GRID = 200_000
_MAX_SAMPLES = 4000
_MAX_MEMORY_BYTES = 2 * GIB
_DAMAGED = (OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError)

Series = NDArray[np.float64]


@dataclass(frozen=True)
class Task:
    step: str
    start: float
    ends: Series
    cpu_s: Series
    rss_bytes: Series
    read_bytes: Series
    written_bytes: Series


def _children(group: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What lies in the group of this name, by hard links only: others can name any file."""
    with contextlib.suppress(*_DAMAGED):
        inner = _linked(group, name)
        for child in inner if isinstance(inner, h5py.Group) else ():
            yield child, _linked(inner, child)


def _linked(group: Any, name: str) -> Any:
    with contextlib.suppress(*_DAMAGED):
        if isinstance(group, h5py.Group) and isinstance(
            group.get(name, getlink=True), h5py.HardLink
        ):
            return group[name]
    return None


def _tables(file: Any) -> Iterator[tuple[str, Any]]:
    for step_name, step in _children(file, "Steps"):
        for _, node in _children(step, "Nodes"):
            for _, table in _children(node, "Tasks"):
                if isinstance(table, h5py.Dataset) and not (table.external or table.is_virtual):
                    yield step_name, table


def _task(step: str, table: Any) -> Task | None:
    columns = np.array([table[name] for name in _COLUMNS], dtype=np.float64)
    columns = columns[:, ((columns >= 0) & (columns <= _MAX_VALUE)).all(axis=0) & (columns[0] > 0)]
    if not columns.size:
        return None
    starts = columns[0] - columns[1]
    start = float(np.sort(starts)[len(starts) // 2])
    ends, _, cpu_s, rss_kib, read_mib, written_mib = columns[:, abs(starts - start) <= 60]
    if start < 0:
        return None
    # Times are whole seconds. A row that shares its second with the one before would double the
    # rate there, so it moves on to the next second if it has CPU time.
    busy_rows = np.cumsum(cpu_s > 0)
    ends = np.maximum(np.maximum.accumulate(ends - busy_rows) + busy_rows, start + 1)
    # Slurm writes 0 in the first row, for want of a row before. The second is a better guess.
    if len(ends) > 1 and not cpu_s[0] and ends[1] - ends[0] >= ends[0] - start:
        cpu_s[0] = cpu_s[1] * (ends[0] - start) / (ends[1] - ends[0])
    return Task(step, start, ends, cpu_s, rss_kib * KIB, read_mib * MIB, written_mib * MIB)


def _last_attempt(tasks: list[Task]) -> list[Task]:
    """A requeued job that moved to another node has left a batch step on each."""
    start = max((task.start for task in tasks if task.step == "batch"), default=0.0)
    return [task for task in tasks if task.start >= start or task.ends[-1] > start]


def _summed(tasks: list[Task]) -> Profile:
    start = min(task.start for task in tasks)
    grid = np.unique(np.concatenate([task.ends for task in tasks] + [[t.start for t in tasks]]))
    stride = -(-len(grid) // _MAX_GRID)
    grid = np.unique(np.append(grid[::stride], grid[-1]))
    cpu_s, rss_bytes, read_bytes, written_bytes = np.zeros((4, len(grid) - 1))
    for task in tasks:
        first = int(np.searchsorted(grid, task.start, side="right")) - 1
        edges = grid[first : np.searchsorted(grid, task.ends[-1]) + 1]
        cells = slice(first, first + len(edges) - 1)
        # Of the rows that share a time, the last has the running total.
        times = np.append(task.start, task.ends)
        last = np.append(np.diff(times) > 0, True)
        for total, amounts in (
            (cpu_s, task.cpu_s),
            (read_bytes, task.read_bytes),
            (written_bytes, task.written_bytes),
        ):
            so_far = np.append(0, np.cumsum(amounts))
            total[cells] += np.diff(np.interp(edges, times[last], so_far[last])).clip(0)
        # A cell has the memory of the next row, or the highest of the rows that lie in it.
        held = task.rss_bytes[np.searchsorted(task.ends, edges[1:]).clip(max=len(task.ends) - 1)]
        np.maximum.at(held, np.searchsorted(edges[1:], task.ends), task.rss_bytes)
        rss_bytes[cells] += held
    samples = tuple(
        Sample(float(at_s), float(cores), int(rss), round(read), round(written))
        for at_s, cores, rss, read, written in zip(
            grid[1:] - start,
            cpu_s / np.diff(grid),
            rss_bytes,
            read_bytes,
            written_bytes,
            strict=True,
        )
    )
    return Profile("slurm", start, samples).thinned(_MAX_SAMPLES)


def _read(stream: BinaryIO) -> Profile | None:
    tasks, rows_left = [], _MAX_ROWS
    with h5py.File(stream, "r") as file:
        if _linked(file, "Steps") is None:
            return None
        for step, table in _tables(file):
            with contextlib.suppress(*_DAMAGED):
                if table.ndim == 1 and set(_COLUMNS) <= set(table.dtype.names or ()):
                    rows = table.fields(list(_COLUMNS))[: min(len(table), rows_left)]
                    rows_left -= len(rows)
                    if task := _task(step, rows):
                        tasks.append(task)
    if tasks:
        return _summed(_last_attempt(tasks))
    # A job that ended before its first sample leaves steps without tables.
    return Profile("slurm", 0.0, ())


def main() -> None:
    for limit, most in ((resource.RLIMIT_AS, _MAX_MEMORY_BYTES), (resource.RLIMIT_CORE, 0)):
        with contextlib.suppress(ValueError):  # the limit is already lower
            resource.setrlimit(limit, (most, most))
    profile = _read(sys.stdin.buffer)
    json.dump(profile and asdict(profile), sys.stdout, allow_nan=False)


if __name__ == "__main__":
    main()
