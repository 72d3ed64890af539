"""What a change's entries need, less what the base's easystacks of the same stack need."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from tools.common.text import did_you_mean
from tools.common.units import count
from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.diff import EasystackDiff, compare, is_rebuild
from tools.easybuild.easystack.parse import entries_if_readable
from tools.easybuild.revision import Revision
from tools.graph.easyconfigs import MISSING, Easyconfigs, Site
from tools.graph.search import Search
from tools.model import Estimate, Expected, Reason

NO_COLLECTION = "Dependencies are unknown, since the bot has no collection of easyconfigs here."
_RESTING = ("accel", "rebuilds")
_MAX_SUGGESTIONS = 5

# By name: why it is asked for, and whether EasyBuild would download it.
_Wanted = dict[str, tuple[Reason, bool]]
# Names with all that they need, dependencies first; and the cycles that had to be cut.
_Order = tuple[dict[str, None], list[tuple[str, ...]]]


@dataclass(frozen=True)
class Stack:
    """A directory of easystacks, and what the change does to it."""

    # The changed easystacks, or all if only an easyconfig that they need has changed.
    files: tuple[str, ...]
    # Their `needs` include what is installed.
    builds: tuple[Expected, ...]
    cycles: tuple[tuple[str, ...], ...]
    unknown_in_base: frozenset[str]
    has_collection: bool


@dataclass(frozen=True)
class Resolved:
    stacks: Sequence[Stack] = ()
    # An easyconfig could not be read this time.
    has_lost_answers: bool = False


def resolve(revision: Revision, search: Search) -> Resolved:
    easystacks = _by_directory(revision.changed_easystacks)
    diffs = {directory: compare(its) for directory, its in easystacks.items()}
    roots = {each: found for each in diffs if (found := _roots(easystacks[each], diffs[each]))}
    if not (roots or revision.edited):
        return Resolved()
    with Site(search, revision.robot_paths) as site:
        files, changed = revision.base_files, revision.changed_easyconfigs.values()
        before = after = Easyconfigs(site, revision.repo, revision.easyconfigs_before, files)
        if changed:
            new = {each.path: each.after for each in changed if each.after is not None}
            after = Easyconfigs(site, revision.repo, revision.easyconfigs, files | new)
        has_collection = any(site.files.values())
        # An earlier robot path may hide the repository's file.
        edited = {e for e in revision.edited if before.files.get(e) != after.files.get(e)}
        if not revision.has_easystacks:
            stack = _without_easystacks(revision, before, after, edited, has_collection)
            return Resolved([stack], site.has_lost_answers)

        listed, stacks = defaultdict(list), []
        for each in revision.easystacks:
            listed[posixpath.dirname(each.path)].append(each)

        @cache
        def in_base(directory: str) -> list[str]:
            return [e.name for its in listed[directory] for e in entries_if_readable(its.before)]

        for directory in sorted({*roots, *(listed if edited else ())}):
            present = _walk(before, [n for e in _with_those_below(directory) for n in in_base(e)])[
                0
            ]
            kept = set(in_base(directory)) - set(diffs.get(directory, EasystackDiff()).removed)
            own = _walk(after, kept)[0] if edited else {}
            wanted: _Wanted = dict.fromkeys(sorted(edited & own.keys()), ("edited", False))
            builds, cycles = _builds(
                after, wanted | roots.get(directory, {}), _installed(before, present), edited
            )
            unknown = frozenset(name for name in present if before.read(name).problem)
            if builds or directory in roots:
                paths = tuple(each.path for each in easystacks.get(directory) or listed[directory])
                stacks.append(Stack(paths, builds, cycles, unknown, has_collection))
        return Resolved(stacks, site.has_lost_answers)


def _without_easystacks(
    revision: Revision,
    before: Easyconfigs,
    after: Easyconfigs,
    edited: set[str],
    has_collection: bool,
) -> Stack:
    """The base's own easyconfigs count as installed. Only those that are needed are read."""
    wanted: _Wanted = dict.fromkeys(revision.diff.added, ("added", False))
    wanted |= dict.fromkeys(revision.diff.changed, ("edited", False))
    needed = (name for name in _walk(after, wanted)[0] if name in revision.easyconfigs_before)
    present = _installed(before, _walk(before, needed)[0])
    return Stack((), *_builds(after, wanted, present, edited), frozenset(), has_collection)


def graph_of(stacks: Sequence[Stack]) -> Estimate:
    merged: dict[str, Expected] = {}
    for each in (build for stack in stacks for build in stack.builds):
        if merged.setdefault(each.easyconfig, each).reason == "dependency":
            merged[each.easyconfig] = each
    # What one directory builds again, another may need.
    builds: dict[str, Expected] = {}
    for name in _in_order(merged, lambda name: (n for n in merged[name].needs if n in merged))[0]:
        builds[name] = replace(
            merged[name], needs=tuple(n for n in merged[name].needs if n in builds)
        )
    unknown = {name for stack in stacks for name in stack.unknown_in_base}
    note = ""
    is_lacking = any(each.problem == MISSING for each in builds.values())
    if is_lacking and not all(stack.has_collection for stack in stacks):
        note = NO_COLLECTION
    elif unknown and len(builds) > 1:
        note = (
            f"Some may be installed already: the base has {count(len(unknown), 'easyconfig')} "
            "with unknown dependencies."
        )
    is_complete = bool(stacks) and not any(each.problem for each in builds.values())
    return Estimate(tuple(builds.values()), is_complete, note)


def _by_directory(easystacks: Sequence[Change]) -> dict[str, list[Change]]:
    """Without the files that only moved, as in a tidying up, unless into `rebuilds/`."""
    gone = {each.before: each.path for each in easystacks if each.after is None}
    moved = set()
    for path, before, after in easystacks:
        if before is None and after in gone and is_rebuild(gone[after]) >= is_rebuild(path):
            moved |= {path, gone[after]}
    found = defaultdict(list)
    for each in easystacks:
        if each.path not in moved:
            found[posixpath.dirname(each.path)].append(each)
    return found


def _roots(easystacks: Sequence[Change], diff: EasystackDiff) -> _Wanted:
    """The easyconfigs that one directory's easystacks add or change, each with its reason."""
    reasons: dict[str, Reason] = dict.fromkeys(diff.added, "added")
    reasons |= dict.fromkeys(diff.changed, "changed")
    roots: _Wanted = {}
    for path, _, content in easystacks:
        for entry in entries_if_readable(content):
            if reason := reasons.get(entry.name):
                if is_rebuild(path) or entry.has_option("rebuild", "force"):
                    reason = reasons[entry.name] = "rebuild"
                roots[entry.name] = reason, entry.has_option("from-commit", "from-pr")
    return roots


def _with_those_below(directory: str) -> Iterator[str]:
    """The stack's directory, and those that it rests on, which lie above it in the repository."""
    yield directory
    while any(part in _RESTING for part in directory.split("/")):
        directory = posixpath.dirname(directory)
        yield directory


def _installed(easyconfigs: Easyconfigs, names: Iterable[str]) -> set[str]:
    """A dependency is known by its fields, whatever the file that installed it was called."""
    found = {name: easyconfigs.read(name).software for name in names}
    return {*found, *(f"{software}.eb" for software in found.values() if software)}


def _walk(easyconfigs: Easyconfigs, names: Iterable[str]) -> _Order:
    return _in_order(names, lambda name: easyconfigs.read(name).needs)


def _in_order(names: Iterable[str], needs_of: Callable[[str], Iterable[str]]) -> _Order:
    done: dict[str, None] = {}
    cycles = []
    path = {"": iter(names)}
    while path:
        last = next(reversed(path))
        name = next(path[last], None)
        if name is None:
            done[path.popitem()[0]] = None
        elif name in path:
            cycles.append((*list(path)[list(path).index(name) :], name))
        elif name not in done:
            path[name] = iter(needs_of(name))
    del done[""]
    return done, cycles


def _builds(
    easyconfigs: Easyconfigs,
    wanted: _Wanted,
    installed: set[str],
    edited: set[str],
) -> tuple[tuple[Expected, ...], tuple[tuple[str, ...], ...]]:
    builds: dict[str, Expected] = {}
    order, cycles = _walk(easyconfigs, wanted)
    cut = {cycle[-2:] for cycle in cycles}
    for name in order:
        reason, is_downloaded = wanted.get(name, ("dependency", False))
        if name in installed and reason in ("added", "dependency"):
            if name not in edited:
                continue
            reason = "edited"
        found = easyconfigs.read(name)
        problem = found.problem
        if problem == MISSING and is_downloaded:
            problem = "only `from-commit` or `from-pr` brings it"
        needs = tuple(each for each in found.needs if (name, each) not in cut)
        builds[name] = Expected(name, needs, reason, found.software, problem)
    missing = [each for each in builds.values() if each.problem == MISSING]
    for each in missing[:_MAX_SUGGESTIONS]:
        # File names share their toolchain and `.eb`, so they must be closer than other words.
        guess = did_you_mean(each.easyconfig, _candidates(each.easyconfig, easyconfigs.files), 0.85)
        builds[each.easyconfig] = replace(
            each, problem=MISSING + guess, may_be_misspelt=bool(guess)
        )
    return tuple(builds.values()), tuple(each for each in cycles if builds.keys() & set(each))


def _candidates(name: str, known: Iterable[str]) -> list[str]:
    # Comparing with a whole collection would take a second. A typo leaves one end or the other.
    lower = name.lower()
    return [
        each
        for each in known
        if abs(len(each) - len(name)) <= 3
        and each.isprintable()
        and (each[:2].lower() == lower[:2] or each.lower().endswith(lower[4:]))
    ]
