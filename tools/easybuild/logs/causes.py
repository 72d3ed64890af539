"""Why a job failed, from its output: for each easyconfig that failed, and for its test step."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tools.common.scrub import scrubbed
from tools.common.text import clipped, visible
from tools.common.units import KIB, MIB
from tools.easybuild.logs import diagnostics, locate, messages, reading
from tools.easybuild.logs.diagnostics import MAX_LINES, Weight
from tools.easybuild.logs.locate import Places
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
_COMMAND_SUMMARY = re.compile(r"ERROR: Shell| +(full command|exit code) +->")
_RESOURCES = Kind.MEMORY, Kind.DISK, Kind.RATE_LIMIT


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
    found = diagnostics.find(lines)
    excerpts = _excerpts(places, ("The test step's output", diagnostics.excerpt(lines, found)))
    line = _shown(places, diagnostics.key_line(lines, found)) if found else ""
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
    text = messages.plain(message[0])
    log = locate.easybuild_log(places, [*before, *after], text)
    kind = messages.kind_of(text)

    # 5.x also prints this summary for a command whose failure it then explains itself.
    summary = [line for line in before if _COMMAND_SUMMARY.match(line)][-3:]
    is_command = bool(summary) or re.search(
        r"shell command|cmd .*(exit code|$)|[Tt]ests? fail", text
    )
    is_explained = kind not in (None, Kind.PATCH)
    output = locate.command_output(places, before, log) if is_command and not is_explained else []
    # A sanity check's message, and that of 4.9, has the output itself.
    searched = output or message[1:]
    found = diagnostics.find(searched)
    line = diagnostics.key_line(searched, found) if found and found.weight else text
    if found and found.kind in _RESOURCES:
        kind = found.kind
    elif re.search(r"exit code 137 in (build|extensions) step", text):
        kind = Kind.MEMORY
    kind = kind or messages.kind_of_step(before, text) or (found.kind if found else None)
    wants_details = kind in (Kind.DOWNLOAD, Kind.CHECKSUM)
    details = messages.details(
        kind, text, [*before, *locate.tail(log)] if log and wants_details else before
    )
    if kind is Kind.DOWNLOAD and any(messages.kind_of(each) is Kind.RATE_LIMIT for each in details):
        kind = Kind.RATE_LIMIT
    if kind is Kind.PATCH and "patch file" in text:
        line = text
    if kind is Kind.SANITY and line != text and not (found and found.weight >= Weight.CAUSE):
        line = text
    own = [*summary, re.sub(r"\.* Paths attempted.*", "", message[0]), *details]
    if message[1:] and not output:
        own += diagnostics.excerpt(message[1:], found)[len(own) - MAX_LINES :]
    excerpts = _excerpts(
        places,
        ("The failed command's output", diagnostics.excerpt(output, found) if output else []),
        ("EasyBuild's message", own),
    )
    line = "\n".join(_shown(places, each) for each in [line, *details[:2]])
    return Cause(messages.easyconfig(before, after), kind, line, excerpts, log)


def _of_output(places: Places, lines: list[str], *, is_searched: bool = True) -> Iterator[Cause]:
    """Without a `== FAILED` line: EasyBuild stopped before a build, or was not used."""
    lines = messages.unwrapped(lines) if any(line.startswith("== ") for line in lines) else lines
    found = diagnostics.find(lines) if is_searched else None
    kind = found.kind if found else None
    # What a script says after EasyBuild has given up is only a consequence.
    ours = [n for n, line in enumerate(lines) if line.startswith("== ")] if is_searched else []
    for index in range(ours[-1] + 1, min(len(lines), ours[-1] + 20)) if ours else ():
        if lines[index].startswith("ERROR: ") and not lines[ours[-1]].startswith(
            ("== Temporary log file(s)", "== Temporary dir")
        ):
            kind = messages.kind_of(" ".join(lines[index : index + 3]))
            found = diagnostics.Diagnostic(index, Weight.CAUSE, kind)
            break
    is_named = found is not None and found.weight >= Weight.VAGUE
    title = "The error in the build's output" if is_named else "The end of the build's output"
    if excerpts := _excerpts(
        places, (title, diagnostics.excerpt(lines, found if is_named else None))
    ):
        line = _shown(places, diagnostics.key_line(lines, found)) if found and is_named else ""
        yield Cause("", kind, line, excerpts)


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
