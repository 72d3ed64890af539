"""Why a job failed, from its output: for each easyconfig that failed, and for its test step."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tools.common.scrub import scrubbed
from tools.common.text import clipped, visible
from tools.common.units import KIB, MIB
from tools.easybuild.logs import diagnostics, locate, messages, reading
from tools.easybuild.logs.diagnostics import MAX_LINES, Weight
from tools.easybuild.logs.failure import of_easyconfig
from tools.easybuild.logs.locate import Places
from tools.easybuild.logs.output import read
from tools.model import Cause, Excerpt, Kind

MAX_CAUSES = 5
_MAX_LINE_LENGTH = 240
_MAX_CHARACTERS = 3500
_WINDOW_BYTES = 64 * KIB
_SCRIPT_BYTES = MIB
# In the words of our batch script, and of the original bot's.
_BUILD_ENDED = b"eessi-bot: bot/build.sh ended", b"bot/build.sh finished"
_TEST_BEGAN = b"eessi-bot: running bot/test.sh", b"bot/test.sh script found"
_TEST_ENDED = b"eessi-bot: bot/test.sh ended", b"bot/test.sh finished"


def causes(log: Path, places: Places, *, was_killed: bool = False) -> list[Cause]:
    """Of a build that failed. Empty only if its log is."""
    file = reading.open_log(log, places.job_directory)
    if file is None:
        return []
    with file:
        size = reading.size_of(file)
        end = _last_of(file, _BUILD_ENDED, size) or _last_of(file, _TEST_BEGAN, size) or size
        if was_killed:
            lines = reading.lines_before(file, size, _WINDOW_BYTES)
            return list(_of_output(places, lines, is_searched=False))
        failed = reading.places(file, messages.FAILED.encode(), end)
        found = [
            _of_easyconfig(file, at, end, places) for at in itertools.islice(failed, MAX_CAUSES)
        ]
        # A script may print the same failure again.
        once = {(each.easyconfig, each.line): each for each in reversed(found)}
        return list(
            once.values() or _of_output(places, reading.lines_before(file, end, _SCRIPT_BYTES))
        )


def test_cause(log: Path, places: Places) -> list[Cause]:
    """Of a test step that failed."""
    file = reading.open_log(log, places.job_directory)
    if file is None:
        return []
    with file:
        size = reading.size_of(file)
        end = _last_of(file, _TEST_ENDED, size) or size
        start = _last_of(file, _TEST_BEGAN, end) or _last_of(file, _BUILD_ENDED, end) or 0
        lines = reading.lines(
            file, max(start + 1, end - _SCRIPT_BYTES) if start else end - _SCRIPT_BYTES, end
        )
    found = read(lines, is_test=True)
    excerpts = _excerpts(places, ("The test step's output", found.excerpt))
    line = _shown(places, found.line)
    return [Cause("", Kind.TEST_STEP, line, excerpts)] if excerpts else []


def running_command(log: Path, places: Places) -> str:
    file = reading.open_log(log, places.job_directory)
    if file is None:
        return ""
    with file:
        lines = reading.lines_before(file, reading.size_of(file), _WINDOW_BYTES)
    return _shown(places, messages.running_command(lines))


def running_log(log: Path, places: Places) -> Path | None:
    """EasyBuild's, of a job that has not ended."""
    file = reading.open_log(log, places.job_directory)
    if file is None:
        return None
    with file:
        at = reading.last(file, b"== Temporary log file in case of crash", reading.size_of(file))
        said = [] if at is None else reading.lines(file, at, at + KIB)[:3]
    return locate.easybuild_log(places, said, "") if said else None


def _last_of(file: BinaryIO, needles: Sequence[bytes], end: int) -> int | None:
    return next(filter(None, (reading.last(file, each, end) for each in needles)), None)


def _of_easyconfig(file: BinaryIO, at: int, end: int, places: Places) -> Cause:
    before = reading.lines_before(file, at, _WINDOW_BYTES)
    # Earlier easyconfigs may have left failures of commands that were allowed to fail.
    starts = [
        n for n, line in enumerate(before) if line.startswith(("== processing E", "== FAILED"))
    ]
    before = messages.unwrapped(before[starts[-1] if starts else 0 :])
    file.seek(at)
    head = file.readline(4 * KIB).decode(errors="replace").rstrip("\r\n")
    after = messages.unwrapped(
        [visible(head), *reading.lines(file, at + 1, min(end, at + _WINDOW_BYTES))]
    )
    message = messages.message(after)
    after = after[: len(message) + 12]
    after = list(itertools.takewhile(lambda line: not line.startswith("== processing E"), after))
    log = locate.easybuild_log(places, [*before, *after], messages.plain(message[0]))
    found = of_easyconfig(places, before, message, log)
    return Cause(
        messages.easyconfig(before, after),
        found.kind,
        "\n".join(_shown(places, each) for each in found.lines),
        _excerpts(places, *found.excerpts),
        log,
        extensions=found.extensions,
    )


def _of_output(places: Places, lines: list[str], *, is_searched: bool = True) -> Iterator[Cause]:
    """Without a `== FAILED` line: EasyBuild stopped before a build, or was not used."""
    lines = messages.unwrapped(lines) if any(line.startswith("== ") for line in lines) else lines
    found = read(lines, _easybuilds_error(lines)) if is_searched else None
    if found and found.weight >= Weight.VAGUE:
        excerpts = _excerpts(places, ("The error in the build's output", found.excerpt))
        yield Cause("", found.kind, _shown(places, found.line), excerpts)
    elif end := diagnostics.excerpt(lines, None):
        yield Cause("", None, "", _excerpts(places, ("The end of the build's output", end)))


def _easybuilds_error(lines: Sequence[str]) -> diagnostics.Diagnostic | None:
    """What a script says after EasyBuild has given up is only a consequence."""
    last = max((n for n, line in enumerate(lines) if line.startswith("== ")), default=None)
    if last is None or lines[last].startswith(("== Temporary log file(s)", "== Temporary dir")):
        return None
    for index in range(last + 1, min(len(lines), last + 20)):
        if lines[index].startswith("ERROR: "):
            kind = messages.kind_of(" ".join(lines[index : index + 3]))
            return diagnostics.Diagnostic(index, Weight.CAUSE, kind)
    return None


def _shown(places: Places, line: str) -> str:
    return clipped(scrubbed(line).replace(f"{places.job_directory}/", ""), _MAX_LINE_LENGTH)


def _excerpts(places: Places, *found: tuple[str, list[str]]) -> tuple[Excerpt, ...]:
    excerpts = []
    for title, lines in found:
        text = scrubbed("\n".join(lines)).replace(f"{places.job_directory}/", "")
        # Long lines are cut shorter until all fit: an error may be the first line or the last.
        for length in (4 * _MAX_LINE_LENGTH, _MAX_LINE_LENGTH, _MAX_CHARACTERS // MAX_LINES - 1):
            shown = "\n".join(_without_middle(line, length) for line in text.split("\n"))
            if len(shown) <= _MAX_CHARACTERS:
                break
        if shown:
            excerpts.append(Excerpt(title, shown))
    return tuple(excerpts)


def _without_middle(line: str, length: int) -> str:
    """A message often follows a long path."""
    return (
        line if len(line) <= length else f"{line[: length // 3]}…{line[length // 3 + 1 - length :]}"
    )
