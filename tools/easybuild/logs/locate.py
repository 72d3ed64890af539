"""Find a failed command's output and EasyBuild's log, wherever the job has left them.

The job chose the paths in its output, so only those are read that can't hold anything else.
"""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.common import safe_files
from tools.common.units import MIB
from tools.easybuild.logs import reading
from tools.model import JobFiles

_OUTPUT_BYTES = 2 * MIB
_MAX_FILES = 5000
_MAX_COPIES = 20
_NAMED_OUTPUT = re.compile(
    r"(?:(?:output \(stdout \+ stderr\)|error/warnings \(stderr\)) +->|\[output logged in) *+"
    r"(.{0,1000}?(?:out\.txt|err\.txt|\.log))"
)
_NAMED_LOG = re.compile(
    r"(?:found in the log file\(s\)|log file in case of crash) *+(.{0,1000}?\.log)\b"
)
_EASYBUILDS_OWN = re.compile(
    r"/eb-\w+/(run-shell-cmd-output/[^/]+/(out|err)\.txt|easybuild-[^/]+\.log)$"
)
RECORD = re.compile(r"== \d{4}-\d\d-\d\d [\d:,]+ \S+ [A-Z]+ ")
_WITH_OUTPUT = re.compile(
    r"Shell command FAILED|Output of '.*' shell command|exited with exit code"
)
_NOT_LOGS = (".eb", ".yml", ".yaml", ".patch", ".py", ".sh", ".md", ".diff")


@dataclass(frozen=True)
class Places:
    job_directory: Path
    # `build_logs_dir`, and the job's own directory in it.
    kept_logs: Path | None = None
    job_id: str = ""
    # Only a job without a sandbox can have a log elsewhere. Otherwise that log is another job's.
    is_unconfined: bool = False


def command_output(places: Places, said: Sequence[str], log: Path | None) -> list[str]:
    """`said` has the job's lines about the failure, and `log` is EasyBuild's."""
    # Joined, since a broken line may not have been recognised as one.
    names = _NAMED_OUTPUT.findall("".join(said))
    is_split = len(names) > 1 and names[-1].endswith("err.txt")
    for name in reversed(names[-1 - is_split :]):
        copies = (p for p in _files(places) if p.parts[-2:] == Path(name).parts[-2:])
        for path in itertools.chain(readable(places, name), copies):
            if found := tail(path):
                return found
    return _output_in(log, names[-1] if names else "") if log else []


def easybuild_log(places: Places, said: Sequence[str], message: str) -> Path | None:
    """A copy may have any name, so it is known by the temporary directory that it mentions."""
    names = _NAMED_LOG.findall("".join(said))[-1:]
    for path in (path for name in names for path in readable(places, name)):
        if path.is_file():
            return path
    signs = [*re.findall(r"\beb-\w{8}\b", "".join(names)), *filter(None, [message[:80]])]
    copies = list(itertools.islice(filter(_is_log, _files(places)), _MAX_COPIES))
    same_name = [path for path in _files(places) if names and path.name == Path(names[0]).name]
    alike = (path for sign in signs for path in copies if reading.mentions(path, sign.encode()))
    return next(itertools.chain(same_name, alike), None)


def tail(path: Path) -> list[str]:
    file = safe_files.open_regular(path)
    if file is None:
        return []
    with file:
        return reading.lines_before(file, reading.size_of(file), _OUTPUT_BYTES)


def readable(places: Places, name: str) -> Iterator[Path]:
    path = places.job_directory / name.strip()[:4000]
    real = Path(os.path.realpath(path))
    if path.is_relative_to(places.job_directory):
        if not reading.is_led_out(path, places.job_directory):
            yield real
    elif places.is_unconfined and _EASYBUILDS_OWN.search(str(real)):
        yield real


def _files(places: Places) -> Iterator[Path]:
    """The job's own, nearest to the top first. No link is followed."""
    waiting, seen = [places.job_directory], 0
    saved = JobFiles(places.job_directory, places.job_id).kept_logs
    if saved.is_dir() and not saved.is_symlink():
        waiting.insert(0, saved)  # first, since a large checkout would use up the limit
    elif places.kept_logs:
        # These two levels are the job's to make.
        own = places.kept_logs / "jobs" / places.job_id
        waiting = [own, *waiting] if not (own.is_symlink() or own.parent.is_symlink()) else waiting
    while waiting and seen < _MAX_FILES:
        for entry in _entries(waiting.pop(0)):
            seen += 1
            if entry.is_dir(follow_symlinks=False) and entry.name != ".git":
                waiting.append(Path(entry.path))
            elif entry.is_file(follow_symlinks=False) and not entry.name.endswith(_NOT_LOGS):
                yield Path(entry.path)


def _entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(itertools.islice(entries, _MAX_FILES))
    except OSError:
        return []


def _is_log(path: Path) -> bool:
    file = safe_files.open_regular(path)
    if file is None:
        return False
    with file:
        return RECORD.match(file.read(200).decode(errors="replace")) is not None


def _output_in(log: Path, output_name: str) -> list[str]:
    """From the record that has it. One log can hold several easyconfigs' failures."""
    file = safe_files.open_regular(log)
    if file is None:
        return []
    with file:
        end = size = reading.size_of(file)
        command = "/".join(Path(output_name).parts[-2:]).encode()
        if command and (began := reading.last(file, command, size)) is not None:
            ends = reading.places(file, b" INFO Closing log for ", size)
            end = min(itertools.takewhile(began.__lt__, ends), default=size)
        lines = reading.lines_before(file, end, 2 * _OUTPUT_BYTES)
    starts = [at for at, line in enumerate(lines) if RECORD.match(line)]
    for start, stop in reversed(list(itertools.pairwise([*starts, len(lines)]))):
        is_cut = "first 300 chars" in lines[start]
        if _WITH_OUTPUT.search(lines[start]) and stop - start > 1 and not is_cut:
            left_out = "Output (std", " (at easybuild/"
            return [line for line in lines[start + 1 : stop] if not line.startswith(left_out)]
    # Its record is longer than what was read.
    return lines[: starts[0]] if starts else lines
