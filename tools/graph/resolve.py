"""What a change's entries need, less what the base's easystacks of the same stack need."""

import difflib
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tools.common.units import count
from tools.easybuild.easystack import changes, selection
from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.diff import EasystackDiff, is_rebuild, renewed_rebuilds
from tools.easybuild.easystack.parse import Entry, entries_if_readable
from tools.graph.easyconfigs import MISSING, Easyconfigs, Site
from tools.graph.search import Search
from tools.model import Graph, PlannedBuild, Reason

NO_COLLECTION = "Dependencies are unknown, since the bot has no collection of easyconfigs here."
_RESTING = ("accel", "rebuilds")
_MAX_SUGGESTIONS = 5

# By name: why it is asked for, and whether EasyBuild would download it.
_Wanted = dict[str, tuple[Reason, bool]]


@dataclass(frozen=True)
class Stack:
    """A directory of easystacks, and what the change does to it."""

    # The changed easystacks, or all if only an easyconfig that they need has changed.
    files: tuple[str, ...]
    builds: tuple[PlannedBuild, ...]
    cycles: tuple[tuple[str, ...], ...]
    unknown_in_base: frozenset[str]
    has_collection: bool


def resolve(
    repo: Path,
    base: str,
    changed: Sequence[Change],
    diff: EasystackDiff,
    globs: Sequence[str],
    search: Search,
) -> list[Stack]:
    """`changed` has both the easystacks and the easyconfigs that differ from `base`."""
    easystacks = selection.easystacks_among(changed, globs)
    roots = _roots(easystacks, diff)
    edits = {each.path: each.after for each in changed if search.holds(each.path)}
    edited = {posixpath.basename(path) for path, after in edits.items() if after is not None}
    if not (roots or edited):
        return []
    files = changes.files_at(repo, base)
    listed = defaultdict(list)
    for path in files:
        if selection.is_candidate(path, globs):
            listed[posixpath.dirname(path)].append(path)

    @cache
    def entries_in(directory: str) -> list[str]:
        blobs = changes.read_blobs(repo, (files[path] for path in listed[directory]))
        contents = [Change(path, None, blobs[files[path]]) for path in listed[directory]]
        found = selection.easystacks_among(contents, globs)
        listed[directory] = [each.path for each in found]
        return [entry.name for each in found for entry in entries_if_readable(each.after)]

    stacks = []
    with Site(search) as site:
        before = Easyconfigs(site, repo, {p: blob for p, blob in files.items() if search.holds(p)})
        after = before.after(edits)
        for directory in sorted({*roots, *(listed if edited else ())}):
            in_base = [name for each in _with_those_below(directory) for name in entries_in(each)]
            present = _walk(before, in_base)[0]
            own = _walk(after, set(entries_in(directory)) - set(diff.removed))[0] if edited else {}
            wanted: _Wanted = dict.fromkeys(sorted(edited & own.keys()), ("edited", False))
            builds, cycles = _builds(
                after, wanted | roots.get(directory, {}), _installed(before, present), edited
            )
            paths = [each.path for each in easystacks if posixpath.dirname(each.path) == directory]
            unknown = frozenset(name for name in present if before.read(name).problem)
            if builds or directory in roots:
                stack_files = tuple(paths or listed[directory])
                stacks.append(Stack(stack_files, builds, cycles, unknown, any(site.files.values())))
    return stacks


def graph_of(stacks: Sequence[Stack]) -> Graph:
    builds: dict[str, PlannedBuild] = {}
    for each in (build for stack in stacks for build in stack.builds):
        builds.setdefault(each.easyconfig, each)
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
    return Graph(tuple(builds.values()), is_complete, note)


def _roots(easystacks: Sequence[Change], diff: EasystackDiff) -> dict[str, _Wanted]:
    """By directory."""
    broken = {problem.file for problem in diff.problems}
    old = {
        (posixpath.dirname(each.path), entry.name, entry.options)
        for each in easystacks
        for entry in entries_if_readable(each.before)
    }
    added, changed, renewed = set(diff.added), set(diff.changed), renewed_rebuilds(easystacks)
    roots: dict[str, _Wanted] = defaultdict(dict)
    for path, _, content in easystacks:
        directory = posixpath.dirname(path)
        for entry in () if path in broken else entries_if_readable(content):
            is_new = path in renewed or (directory, entry.name, entry.options) not in old
            if is_new and (entry.name in added or entry.name in changed):
                reason: Reason = "changed" if entry.name in changed else "added"
                if is_rebuild(path) or _has_option(entry, "rebuild", "force"):
                    reason = "rebuild"
                roots[directory][entry.name] = reason, _has_option(entry, "from-commit", "from-pr")
    return dict(roots)


def _has_option(entry: Entry, *names: str) -> bool:
    return any(name in names and value != "false" for name, value in entry.options)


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


def _walk(
    easyconfigs: Easyconfigs, names: Iterable[str]
) -> tuple[dict[str, None], list[tuple[str, ...]]]:
    """These and all that they need, dependencies first; and the cycles that had to be cut."""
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
            path[name] = iter(easyconfigs.read(name).needs)
    del done[""]
    return done, cycles


def _builds(
    easyconfigs: Easyconfigs,
    wanted: _Wanted,
    installed: set[str],
    edited: set[str],
) -> tuple[tuple[PlannedBuild, ...], tuple[tuple[str, ...], ...]]:
    builds: dict[str, PlannedBuild] = {}
    order, cycles = _walk(easyconfigs, wanted)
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
        needs = tuple(each for each in found.needs if each in builds)
        builds[name] = PlannedBuild(name, needs, reason, found.software, problem)
    missing = [each for each in builds.values() if each.problem == MISSING]
    for each in missing[:_MAX_SUGGESTIONS]:
        if similar := _meant(each.easyconfig, easyconfigs.files):
            problem = f"{MISSING}; did you mean `{similar}`?"
            builds[each.easyconfig] = replace(each, problem=problem)
    return tuple(builds.values()), tuple(each for each in cycles if builds.keys() & set(each))


def _meant(name: str, known: Iterable[str]) -> str | None:
    # Comparing with a whole collection would take a second. A typo leaves one end or the other.
    lower = name.lower()
    near = {
        each.lower(): each
        for each in known
        if abs(len(each) - len(name)) <= 3
        and (each[:2].lower() == lower[:2] or each.lower().endswith(lower[4:]))
    }
    return next((near[each] for each in difflib.get_close_matches(lower, near, 1, 0.85)), None)
