"""Which easyconfigs a change adds, removes or gives other options."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.document import Malformed
from tools.easybuild.easystack.parse import Entry, entries_if_readable, ignored_keys, parse

if TYPE_CHECKING:  # it would take each hook a tenth of a second
    from tools.model import Expected

_WHERE_OPTIONS_GO = "an option belongs under the `options:` of an entry"
# For each name, how many files list it with a given set of option mappings.
_Listings = defaultdict[str, Counter[Hashable]]


@dataclass(frozen=True)
class Problem:
    """Why an easystack can't be read, or what is wrong with one that can."""

    file: str
    line: int | None
    cause: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}"


@dataclass(frozen=True)
class EasystackDiff:
    """Sorted easyconfig file names. A file with a problem contributes none."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    # Only if dependencies were asked for: all that has to be built, dependencies first, and the
    # names among those whose own dependencies are unknown.
    builds: tuple["Expected", ...] = ()
    unresolved: tuple[str, ...] = ()
    warnings: tuple[Problem, ...] = ()


def compare(easystacks: Sequence[Change]) -> EasystackDiff:
    """Counting the files that list a name makes a rename or a move cancel out, while a name
    that one more file lists, as for a rebuild, is added."""
    old: _Listings = defaultdict(Counter)
    new: _Listings = defaultdict(Counter)
    problems, warnings = [], []
    renewed, rebuilt = _renewed_rebuilds(easystacks), set[str]()
    for path, before, after in easystacks:
        shown = os.fsencode(path).decode(errors="replace")
        try:
            entries = [] if after is None else parse(after)
        except Malformed as error:
            problems.append(Problem(shown, error.line, error.cause[:400]))
            continue
        for key, line in ignored_keys(after).items() if after else ():
            cause = f"EasyBuild ignores the top-level key `{key[:100]}`; {_WHERE_OPTIONS_GO}"
            warnings.append(Problem(shown, line, cause))
        _tally(new, entries)
        _tally(old, entries_if_readable(before))
        rebuilt.update(entry.name for entry in entries if path in renewed)
    differing = [name for name in sorted(old.keys() | new.keys()) if old[name] != new[name]]
    growth = {name: new[name].total() - old[name].total() for name in differing}
    growth |= {name: 1 for name in rebuilt if growth.get(name, -1) < 0}
    return EasystackDiff(
        added=tuple(sorted(name for name in growth if growth[name] > 0)),
        removed=tuple(name for name in differing if growth[name] < 0),
        changed=tuple(name for name in differing if growth[name] == 0),
        problems=tuple(problems),
        warnings=tuple(warnings),
    )


def is_rebuild(path: str) -> bool:
    return "rebuilds" in path.split("/")[:-1]


def _renewed_rebuilds(easystacks: Sequence[Change]) -> set[str]:
    """The new files under `rebuilds/`, apart from those that only moved. Each is built in full."""
    gone = {each.before for each in easystacks if each.after is None and is_rebuild(each.path)}
    new = (each for each in easystacks if each.before is None and each.after not in gone)
    return {each.path for each in new if is_rebuild(each.path)}


def _tally(listings: _Listings, entries: list[Entry]) -> None:
    options = defaultdict(set)
    for entry in entries:
        options[entry.name].add(entry.options)
    for name, distinct in options.items():
        listings[name][frozenset(distinct)] += 1
