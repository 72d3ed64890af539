"""What one command's output says about its failure."""

from collections.abc import Sequence
from dataclasses import dataclass

from tools.easybuild.logs import diagnostics, runners, site_faults
from tools.easybuild.logs.diagnostics import MAX_LINES, Diagnostic, Weight
from tools.model import Kind

_AROUND_FAULT = 5


@dataclass(frozen=True)
class Finding:
    excerpt: list[str]
    line: str = ""
    weight: Weight = Weight.ECHO
    kind: Kind | None = None
    # Then it does not matter in which step the command ran.
    is_of_surroundings: bool = False


def read(
    lines: Sequence[str], error: Diagnostic | None = None, *, is_test: bool = False
) -> Finding:
    """Give `error` where it is known which line that is."""
    error = error or diagnostics.find(lines)
    is_explained = error is not None and error.kind in (Kind.OS_PACKAGE, Kind.LOCK, Kind.DISK)
    fault = None if is_explained else site_faults.find(lines, error, is_test=is_test)
    if error and error.kind is Kind.TESTS:
        excerpt = runners.excerpt(lines, error, fault)
    else:
        excerpt = diagnostics.excerpt(lines, error or fault)
    if fault and lines[fault.index] not in excerpt:
        excerpt = _with_fault(lines, fault, error or fault)
    if not (found := fault or error):
        return Finding(excerpt)
    is_of_surroundings = bool(fault) or found.kind in (Kind.MEMORY, Kind.DISK, Kind.RATE_LIMIT)
    line = diagnostics.key_line(lines, found)
    return Finding(excerpt, line, found.weight, found.kind, is_of_surroundings)


def _with_fault(lines: Sequence[str], fault: Diagnostic, error: Diagnostic) -> list[str]:
    """The two are too far apart for one piece."""
    first, second = sorted((fault.index, error.index))
    start = max(0, first - 2)
    stop = min(first + _AROUND_FAULT, second)
    again = max(stop, second - _AROUND_FAULT)
    shown = [*lines[start:stop], *["…"] * (again > stop), *lines[again:]]
    return shown if len(shown) <= MAX_LINES else [*shown[: MAX_LINES - 3], "…", *shown[-2:]]
