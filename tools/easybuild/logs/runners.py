"""What a test runner has printed about each failed test. Its summary has only their names."""

import re
from collections.abc import Sequence

from tools.easybuild.logs import diagnostics
from tools.easybuild.logs.diagnostics import MAX_LINES, Diagnostic

# For each runner, the line that begins the part of a failed test, and the one that follows it.
# Those that run other runners come first.
_RUNNERS = [
    (re.compile(begins), re.compile(ends))
    for begins, ends in (
        # CTest
        (
            r"\s*\d+/\d+ Test +#\d+: .*\*\*\*(?!Skipped|Not Run \(Disabled)",
            r"\s*(\d+/\d+ Test +#|Start +\d+: |\d+% tests passed)",
        ),
        # Meson
        (r"\s*\d+/\d+ .* (FAIL|TIMEOUT|ERROR) +\d", r"\s*\d+/\d+ \S.* \d+\.\d+s|Summary of F|Ok: "),
        # pytest
        (r"_+ (?!summary)[^_ ].* _+$", r"_+ [^_ ].* _+$|=+ .* =+$"),
        # unittest
        (r"(FAIL|ERROR): \w+ \([\w.]+\)", r"={20}|Ran \d+ test"),
        # GoogleTest
        (r"\S+:\d+: Failure$", r"\[ +(FAILED|RUN) +\] "),
        # Cargo
        (r"---- \S.* stdout ----", r"---- \S.* stdout ----|failures:"),
    )
]
_REASON = re.compile(
    r"^E  |(?i:assert|expected|mismatch|differ|toleran|error\b|fail|abort|fault|exception|panick)"
)
_REFRAME_FACT = re.compile(r" +\* (?!Reason:)|--- \S+ ---$|-{20}|Log file\(s\) saved")
_SHOWN, _BEFORE_REASON = 14, 3


def failures(lines: Sequence[str]) -> list[range]:
    for begins, ends in _RUNNERS:
        # Meson repeats the lines in its summary.
        starts = {line: at for at, line in reversed(list(enumerate(lines))) if begins.match(line)}
        found = []
        for start in sorted(starts.values()):
            later = range(start + 1, len(lines))
            ended = (at for at in later if ends.match(lines[at]) or begins.match(lines[at]))
            found.append(range(start, next(ended, len(lines))))
        if found:
            return found
    return []


def excerpt(lines: Sequence[str], summary: Diagnostic, reason: Diagnostic | None) -> list[str]:
    """Why the first test failed, and then which did. `reason` is known for a fault of the site."""
    if not reason and (told := _of_reframe(lines, summary)):
        return told
    section = next((each for each in failures(lines) if len(each) > 1), range(0))
    at = reason.index if reason else _reason_in(lines, section)
    if at is None or at >= summary.index or (not reason and summary.index in section):
        return diagnostics.excerpt(lines, summary)
    section = section if at in section else range(at, summary.index)
    end = min(section.stop, summary.index)
    start = max(section.start + 1, min(at - _BEFORE_REASON, end - _SHOWN))
    stop = min(end, start + _SHOWN)
    above = [lines[section.start], *["…"] * (start > section.start + 1), *lines[start:stop]]
    heading = max(stop, summary.index - 1)
    above += [*["…"] * (heading > stop), *lines[heading : summary.index]]
    rest = lines[summary.index :]
    room = MAX_LINES - len(above)
    return [*above, *(rest if len(rest) <= room else [*rest[: room - 3], "…", *rest[-2:]])]


def _of_reframe(lines: Sequence[str], summary: Diagnostic) -> list[str]:
    """Its reasons come after the list of tests, each below a dozen facts that do not matter."""
    start = next(
        (at for at, line in enumerate(lines) if line.startswith("FAILURE INFO for ")), None
    )
    if start is None:
        return []
    told = [lines[summary.index]] if summary.index < start else []
    told += [line for line in lines[start:] if not _REFRAME_FACT.match(line)]
    return told if len(told) <= MAX_LINES else [*told[: MAX_LINES - 1], "…"]


def _reason_in(lines: Sequence[str], section: range) -> int | None:
    body = section[1:]
    if raised := [at for at in body if lines[at].startswith("E  ")]:
        # Of chained exceptions, the last is the one that ended the test.
        return next(at for at in reversed(raised) if at - 1 not in raised)
    error = diagnostics.find(lines[body.start : body.stop])
    if error and error.weight >= diagnostics.Weight.CAUSE:
        return body.start + error.index
    said = [at for at in body if _REASON.search(lines[at])]
    return next(iter(said[-1:] or body[-1:]), None)
