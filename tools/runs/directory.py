"""A run's directory. It is a stored format, which docs/run.md describes."""

import contextlib
import errno
import fcntl
import json
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from tools.common import safe_files
from tools.common.errors import BotError
from tools.runs.task_list import Task

# The second is that of `--compact`, which an earlier release would misread.
FORMAT, COMPACT_FORMAT = 1, 2
DEFAULT_PARENT = Path("eessi-bot-runs")

Mode = Literal["packed", "array", "tacc", "local"]


@dataclass(frozen=True)
class Submission:
    """One job of a run: the first, or a rerun. The workers read this too."""

    number: int
    mode: Mode
    count: int
    work_dir: str
    # As they were asked for, so that a rerun can start from them.
    options: Sequence[str] = ()
    container: dict[str, Any] | None = None
    # The words that go before each task's own.
    prefix: Sequence[str] = ()
    # For the lines of a job file.
    variables: dict[str, str] = field(default_factory=dict)
    # The cluster has no cgroups to kill a single process, and ends a job that exceeds its memory.
    guards_memory: bool = False
    # As `sbatch --parsable` prints it. Empty until Slurm has answered, and for local processes.
    job_id: str = ""
    # For each local slot, its CUDA_VISIBLE_DEVICES.
    cards: Sequence[str] = ()
    task_time_s: int | None = None
    retries: int = 0
    fail_fast: bool = False
    compact: bool = False


@dataclass(frozen=True)
class Run:
    path: Path

    @classmethod
    def create(cls, path: Path | None, tasks: Sequence[Task], compact: bool = False) -> "Run":
        try:
            if path is None:
                DEFAULT_PARENT.mkdir(exist_ok=True)
                (DEFAULT_PARENT / ".gitignore").write_text("*\n")
                stamp = time.strftime("%Y%m%d-%H%M%S-")
                path = Path(tempfile.mkdtemp(dir=DEFAULT_PARENT, prefix=stamp))
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise BotError(
                    f"`{path}` is not empty.",
                    "Name a new directory. `--rerun DIRECTORY` continues an earlier run.",
                )
            run = cls(path.resolve())
            (run.path / "tasks").mkdir()
            (run.path / "submissions").mkdir()
            write_tasks(run.path, tasks)
            version = COMPACT_FORMAT if compact else FORMAT
            safe_files.write(run.path / "run.json", b'{"format": %d}\n' % version)
        except OSError as error:
            raise BotError(
                f"`{path or DEFAULT_PARENT}` can't be written: {error.strerror}.",
                "Give `--directory` a place that you and the compute nodes can write to.",
            ) from error
        return run

    @classmethod
    def open(cls, path: Path) -> "Run":
        if not (path / "run.json").is_file():
            raise BotError(
                f"`{path}` is not the directory of a run.", "`eessi-bot run` prints its name."
            )
        with _readable(path / "run.json"):
            found = json.loads((path / "run.json").read_bytes())["format"]
        if found not in (FORMAT, COMPACT_FORMAT):
            raise BotError(
                f"The run in `{path}` has format {found}; this eessi-bot reads 1 and 2.",
                "Use the version that made it, or a later one.",
            )
        return cls(path.resolve())

    @classmethod
    def of_job(cls, work_dir: str | None) -> "Run | None":
        """The run that a job with this working directory belongs to, if we can see it."""
        path = Path(work_dir or "")
        with contextlib.suppress(OSError):
            if path.parent.name == "submissions" and (path.parents[1] / "run.json").is_file():
                return cls.open(path.parents[1])
        return None

    def remove_unused(self) -> None:
        """Undo `create`. A directory that the user named stays, since it may be theirs."""
        with contextlib.suppress(OSError):
            for name in ("tasks", "submissions"):
                (self.path / name).rmdir()
            for name in ("run.json", "tasks.jsonl"):
                (self.path / name).unlink()
            if self.path.parent == DEFAULT_PARENT.resolve():
                self.path.rmdir()

    def timeline(self, submission: int) -> Path:
        return self.path / ("timeline.png" if submission == 1 else f"timeline.{submission}.png")

    def task_directory(self, number: int) -> Path:
        return self.path / "tasks" / str(number)

    def submission_directory(self, number: int) -> Path:
        return self.path / "submissions" / str(number)

    def tasks(self) -> list[Task]:
        return read_tasks(self.path)

    def submission(self) -> Submission:
        """The latest."""
        names = (path.parent.name for path in self.path.glob("submissions/*/submission.json"))
        number = max((int(name) for name in names if name.isdecimal()), default=1)
        path = self.submission_directory(number) / "submission.json"
        with _readable(path):
            return Submission(**known_fields(Submission, json.loads(path.read_bytes())))

    def save(self, submission: Submission) -> None:
        path = self.submission_directory(submission.number) / "submission.json"
        safe_files.write(path, json.dumps(asdict(submission), indent=2).encode() + b"\n")

    @contextlib.contextmanager
    def running_locally(self) -> Iterator[None]:
        """Local processes have no Slurm to ask, so a lock says that they are at work."""
        with (self.path / "lock").open("a") as file:
            with contextlib.suppress(OSError):  # some file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def is_running_locally(self) -> bool:
        try:
            with (self.path / "lock").open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno == errno.EWOULDBLOCK
        return False


def write_tasks(directory: Path, tasks: Sequence[Task]) -> None:
    with (directory / "tasks.jsonl").open("w") as file:
        for task in tasks:
            # The scripts on the nodes rely on `number` coming first.
            values = {each.name: getattr(task, each.name) for each in fields(Task)}
            print(json.dumps({name: value for name, value in values.items() if value}), file=file)


def read_tasks(directory: Path) -> list[Task]:
    path = directory / "tasks.jsonl"
    with _readable(path), path.open() as lines:
        return [_task(json.loads(line)) for line in lines]


def _task(stored: dict[str, Any]) -> Task:
    """A hundred thousand tasks repeat the same few words, which need to be in memory only once."""
    parameters = {sys.intern(k): sys.intern(v) for k, v in stored.get("parameters", {}).items()}
    argv = tuple(map(sys.intern, stored.get("argv", ())))
    return Task(stored["number"], argv, stored.get("line", ""), parameters)


def known_fields(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """A later release may add fields without a new format."""
    return {each.name: stored[each.name] for each in fields(kind) if each.name in stored}


@contextlib.contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, KeyError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is damaged"
        raise BotError(f"`{path}` can't be read: {cause}.", "Start a new run.") from error
