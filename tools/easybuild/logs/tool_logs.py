"""The logs that build tools write for themselves, and point to when they fail."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from tools.easybuild.logs import locate
from tools.easybuild.logs.locate import Places

# The line that begins each check or test in that file, and the one that shows its failure.
# `scripts/job/builder/logs.py` keeps the files of these names.
_PARTS = {
    "config.log": (r"configure:\d+: checking ", r"configure:\d+: error: "),
    "test-suite.log": (r"(X?FAIL|ERROR|SKIP|XPASS): \S+$", r"(FAIL|ERROR) \S+ \(exit status"),
    "LastTest.log": (r"\d+/\d+ Testing: ", r"Test Fail"),
    "testlog.txt": (r"=+ \d+/\d+ =+$", r"result: +(?!exit status (0|77)$)"),
}
_NAMED = re.compile(rf"([^\s`'\"]{{0,1000}}?)({'|'.join(map(re.escape, _PARTS))})")
_BOILERPLATE = re.compile(
    r"\| |configure: failed program was|[=-]{5,}$|(Command|Directory|Output):|\".*\" (start|end) t"
    r"|(start time|duration|command): |<end of output>|\d+/\d+ Test: "
)
_LAST_LINES = 40
_MAX_PARTS = 30


def failed_parts(
    places: Places, output: Sequence[str], before: Sequence[str], log: Path | None
) -> tuple[str, list[list[str]]]:
    """The name of the file that the output points to, and its checks or tests that failed."""
    said = (line for line in output[-_LAST_LINES:] if any(name in line for name in _PARTS))
    named = next(filter(None, map(_NAMED.search, said)), None)
    if not named:
        return "", []
    worked_in = re.findall(r"^ +working directory +-> +(.*)", "\n".join(before), re.M)[-1:]
    paths = [Path(*worked_in, named[0]), *([log.with_name(named[2])] if log else [])]
    found = (locate.tail(real) for path in paths for real in locate.readable(places, str(path)))
    lines = next(filter(None, found), [])
    begins, fails = map(re.compile, _PARTS[named[2]])
    starts = [at for at, line in enumerate(lines) if begins.match(line)]
    parts = []
    for start, stop in itertools.pairwise([*starts, len(lines)]):
        part = [line for line in lines[start:stop] if not _BOILERPLATE.match(line)]
        if ends := [at for at, line in enumerate(part) if fails.match(line)]:
            # Meson has the result above the output. `configure` goes on with all its variables.
            parts.append(part if named[2] == "testlog.txt" else part[: ends[-1] + 1])
    return named[2], parts[:_MAX_PARTS]
