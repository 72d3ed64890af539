"""Which easyconfigs a change adds, removes or gives other options."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools.easybuild.easystack import changes, selection
from tools.easybuild.easystack.document import Malformed
from tools.easybuild.easystack.parse import Entry, parse

# For each name, how many files list it with a given set of option mappings.
_Listings = defaultdict[str, Counter[Hashable]]


@dataclass(frozen=True)
class Problem:
    """Why an easystack can't be read."""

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


def diff_trees(git_dir: Path, before: str, after: str, globs: Sequence[str] = ()) -> EasystackDiff:
    wanted = partial(selection.is_candidate, globs=globs)
    return _compare(changes.between_trees(git_dir, before, after, wanted), globs)


def diff_work_tree(repo: Path, base: str = "HEAD", globs: Sequence[str] = ()) -> EasystackDiff:
    wanted = partial(selection.is_candidate, globs=globs)
    return _compare(changes.in_work_tree(repo, base, wanted), globs)


def _compare(files: Iterable[changes.Change], globs: Sequence[str]) -> EasystackDiff:
    """Counting the files that list a name makes a rename or a move cancel out, while a name
    that one more file lists, as for a rebuild, is added."""
    old: _Listings = defaultdict(Counter)
    new: _Listings = defaultdict(Counter)
    problems = []
    for path, before, after in files:
        if not selection.is_easystack(path, (before, after), globs):
            continue
        try:
            _tally(new, [] if after is None else parse(after))
        except Malformed as error:
            shown = os.fsencode(path).decode(errors="replace")
            problems.append(Problem(shown, error.line, error.cause[:400]))
            continue
        with suppress(Malformed):
            _tally(old, [] if before is None else parse(before))
    differing = [name for name in sorted(old.keys() | new.keys()) if old[name] != new[name]]
    growth = {name: new[name].total() - old[name].total() for name in differing}
    return EasystackDiff(
        added=tuple(name for name in differing if growth[name] > 0),
        removed=tuple(name for name in differing if growth[name] < 0),
        changed=tuple(name for name in differing if growth[name] == 0),
        problems=tuple(problems),
    )


def _tally(listings: _Listings, entries: list[Entry]) -> None:
    options = defaultdict(set)
    for entry in entries:
        options[entry.name].add(entry.options)
    for name, distinct in options.items():
        listings[name][frozenset(distinct)] += 1
