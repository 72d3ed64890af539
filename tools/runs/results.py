"""How each task of a run stands, from the files that the workers write."""

import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from tools.common import safe_files
from tools.common.errors import BotError
from tools.profile.samples_file import read_samples
from tools.runs.directory import Run, known_fields, read_tasks
from tools.runs.task_list import Task
from tools.slurm.record import JobRecord

TaskState = Literal["succeeded", "failed", "unfinished", "running", "waiting"]
STATES: tuple[TaskState, ...] = ("succeeded", "failed", "unfinished", "running", "waiting")


@dataclass(frozen=True, slots=True)
class Result:
    """A task's latest try. Unknown is None."""

    task: Task
    state: TaskState = "waiting"
    submission: int | None = None
    node: str | None = None
    slot: int | None = None
    start: float | None = None
    end: float | None = None
    exit_status: int | None = None  # as a shell gives it: 128 + N after signal N
    signal: int | None = None
    out_of_memory: bool = False  # only where that is certain
    cpus: int | None = None
    cpu_s: float | None = None
    memory_bytes: int | None = None  # its slot's share
    peak_memory_bytes: int | None = None
    timed_out: bool = False
    tries: int = 1
    # With `--compact`: the stem of the files that it shares with others, and its part of each.
    shared: str = ""
    stdout: Sequence[int] = ()
    stderr: Sequence[int] = ()

    @property
    def has_ended(self) -> bool:
        return self.state in ("succeeded", "failed")

    @property
    def elapsed_s(self) -> float | None:
        return None if self.start is None or self.end is None else round(self.end - self.start, 3)

    @property
    def usage(self) -> JobRecord:
        """As a job, for the formulas and tables that jobs have."""
        return JobRecord(
            str(self.task.number),
            elapsed_s=self.elapsed_s,  # type: ignore[arg-type]  # whole seconds are too coarse
            cpus=self.cpus,
            cpu_used_s=self.cpu_s,
            memory_bytes=self.memory_bytes,
            peak_memory_bytes=self.peak_memory_bytes,
        )

    @property
    def outcome(self) -> str:
        if self.state == "unfinished":
            return "unfinished: " + ("stopped" if self.start else "never started")
        if self.state != "failed":
            return self.state
        if self.timed_out:
            return "time limit"
        if self.out_of_memory:
            return "out of memory"
        if self.signal:
            return f"killed by signal {self.signal} ({signal.strsignal(self.signal)})"
        return f"exit status {self.exit_status}"


class Results:
    """For repeated reading: a task that has ended is read once."""

    def __init__(self, run: Run, submitted: Sequence[Task] = ()) -> None:
        """A caller that has the `submitted` tasks saves the memory of a second copy."""
        self.run = run
        self.submission = run.submission()
        tasks = submitted if submitted and self.submission.number == 1 else run.tasks()
        self._results = {task.number: Result(task) for task in tasks}
        self._submitted: Collection[int] = self._results.keys()
        if self.submission.number > 1:
            submitted = read_tasks(run.submission_directory(self.submission.number))
            self._submitted = {task.number for task in submitted}
        self._read_bytes: dict[Path, int] = {}

    def read(self, *, job_is_over: bool) -> list[Result]:
        for stored in _compacted(self.run, self._read_bytes):
            if known := self._results.get(stored["task"]):
                self._results[known.task.number] = _result(known.task, stored)
        started = set(_names(self.run.path / "tasks"))
        for number, known in self._results.items():
            if not known.has_ended and str(number) in started:
                self._results[number] = self._read(known)
        results = list(self._results.values())
        return [self._closed(each) for each in results] if job_is_over else results

    def _read(self, known: Result) -> Result:
        directory = self.run.task_directory(known.task.number)
        # Listing a directory makes NFS drop what it has cached of it.
        _names(directory)
        if (result := _status(known.task, directory)) is None:
            return known
        is_outdated = (result.submission or 0) < self.submission.number
        return known if is_outdated and known.task.number in self._submitted else result

    def _closed(self, result: Result) -> Result:
        if result.state == "running":
            # Its worker was killed outright. The profile has what was measured until then.
            profile = read_samples(self.run.task_directory(result.task.number) / "profile.txt")
            if profile and result.start:
                result = replace(
                    result,
                    end=result.start + profile.duration_s,
                    cpu_s=profile.cpu_seconds,
                    peak_memory_bytes=profile.peak_rss_bytes or None,
                )
        return result if result.has_ended else replace(result, state="unfinished")


def tries_of_job(record: JobRecord) -> list[tuple[Result, Path]]:
    """All that it has started, with their directories. Empty for a job that is no run."""
    with suppress(BotError, OSError):
        run, submission = Run.of_job(record.work_dir), Path(record.work_dir or "").name
        if run and submission.isdecimal():
            return list(_tries(run, int(submission), record.array_task))
    return []


def _tries(run: Run, submission: int, only: int | None) -> Iterator[tuple[Result, Path]]:
    for stored in _compacted(run, {}):
        if stored["submission"] == submission and only in (None, stored["task"]):
            yield _result(Task(stored["task"]), stored), run.task_directory(stored["task"])
    for name in _names(run.path / "tasks"):
        number, directory = name.partition(".")[0], run.path / "tasks" / name
        if number.isdecimal() and only in (None, int(number)):
            result = _status(Task(int(number)), directory)
            if result and result.submission == submission:
                yield result, directory


def output_of(run: Run, result: Result, name: str) -> tuple[Path, Sequence[int]]:
    """The file with its `stdout` or `stderr`, and its part of it. That is empty for the whole."""
    if result.shared:
        return run.path / f"{result.shared}.{name}", getattr(result, name)
    return run.task_directory(result.task.number) / name, ()


def _status(task: Task, directory: Path) -> Result | None:
    try:
        return _result(
            task, json.loads(safe_files.read_whole(directory / "status.json", 2**16) or b"")
        )
    except (ValueError, TypeError):
        return None


def _result(task: Task, stored: dict[str, Any]) -> Result:
    # A hundred thousand tasks repeat the same few words.
    values: dict[str, Any] = {
        k: sys.intern(v) if isinstance(v, str) else v for k, v in stored.items()
    }
    values["task"] = task
    return Result(**known_fields(Result, values))


def _compacted(run: Run, read_bytes: dict[Path, int]) -> Iterator[dict[str, Any]]:
    """The whole lines that the workers have added since the last call with this dict."""
    for path in sorted(run.path.glob("succeeded/*.jsonl")):
        with path.open("rb") as lines:
            lines.seek(read_bytes.setdefault(path, 0))
            for line in takewhile(lambda line: line.endswith(b"\n"), lines):
                read_bytes[path] += len(line)
                with suppress(ValueError):
                    yield json.loads(line)


def counts(results: Sequence[Result]) -> str:
    """`3 succeeded, 1 running`."""
    found = Counter(each.state for each in results)
    return ", ".join(f"{found[state]} {state}" for state in STATES if found[state])


def _names(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)  # noqa: PTH208
    except OSError:
        return []
