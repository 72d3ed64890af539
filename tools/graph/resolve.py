"""What a change's entries need, less what the base's easystacks of the same stack need."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tools.common.text import did_you_mean
from tools.common.units import count
from tools.easybuild.easystack import changes, selection
from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.diff import EasystackDiff, compare, is_rebuild
from tools.easybuild.easystack.parse import Entry, entries_if_readable
from tools.easybuild.easystack.wanted import entries_of
from tools.graph.easyconfigs import MISSING, Easyconfigs, Site
from tools.graph.search import Search
from tools.model import Estimate, Expected, Reason

NO_COLLECTION = "Dependencies are unknown, since the bot has no collection of easyconfigs here."
_RESTING = ("accel", "rebuilds")
_ABOUT_ONE_ENTRY = ("rebuild", "force", "f", "skip", "k", "module-only", "hidden")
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
    # For each build that was edited: its entry, and the file that lists that.
    entries: dict[str, tuple[str, Entry]]


def resolve(
    repo: Path, base: str, changed: Sequence[Change], globs: Sequence[str], search: Search
) -> list[Stack]:
    """`changed` has both the easystacks and the easyconfigs that differ from `base`."""
    easystacks = _by_directory(selection.easystacks_among(changed, globs))
    diffs = {directory: compare(its) for directory, its in easystacks.items()}
    roots = {each: found for each in diffs if (found := _roots(easystacks[each], diffs[each]))}
    edits = {each.path: each.after for each in changed if search.holds(each.path)}
    if not (roots or edits):
        return []
    files = changes.files_at(repo, base)
    listed = defaultdict(list)
    for path in files:
        if selection.is_candidate(path, globs):
            listed[posixpath.dirname(path)].append(path)

    @cache
    def entries_in(directory: str) -> dict[str, tuple[str, Entry]]:
        blobs = changes.read_blobs(repo, (files[path] for path in listed[directory]))
        contents = [Change(path, None, blobs[files[path]]) for path in listed[directory]]
        found = selection.easystacks_among(contents, globs)
        listed[directory] = [each.path for each in found]
        return entries_of(found)

    stacks = []
    with Site(search) as site:
        before = Easyconfigs(site, repo, {p: blob for p, blob in files.items() if search.holds(p)})
        after = before.after(edits)
        edited = after.edited_since(before)
        for directory in sorted({*roots, *(listed if edited else ())}):
            in_base = [name for each in _with_those_below(directory) for name in entries_in(each)]
            present = _walk(before, in_base)[0]
            kept = set(entries_in(directory)) - set(diffs.get(directory, EasystackDiff()).removed)
            own = _walk(after, kept)[0] if edited else {}
            wanted: _Wanted = dict.fromkeys(sorted(edited & own.keys()), ("edited", False))
            builds, cycles = _builds(
                after, wanted | roots.get(directory, {}), _installed(before, present), edited
            )
            paths = [each.path for each in easystacks.get(directory, ())]
            unknown = frozenset(name for name in present if before.read(name).problem)
            if builds or directory in roots:
                stack_files = tuple(paths or listed[directory])
                listing = entries_in(directory) | entries_of(easystacks.get(directory, ()))
                names = [each.easyconfig for each in builds if each.reason == "edited"]
                entries = {name: _entry_for(after, name, listing) for name in names}
                has_collection = any(site.files.values())
                stacks.append(Stack(stack_files, builds, cycles, unknown, has_collection, entries))
    return stacks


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


def _entry_for(
    easyconfigs: Easyconfigs, name: str, listing: dict[str, tuple[str, Entry]]
) -> tuple[str, Entry]:
    """A dependency was built with the options of the first entry that needed it."""
    if name in listing:
        return listing[name]
    users = (pair for user, pair in listing.items() if name in _walk(easyconfigs, [user])[0])
    file, user = next(users, ("", Entry(name, frozenset(), 0)))
    options = frozenset(pair for pair in user.options if pair[0] not in _ABOUT_ONE_ENTRY)
    return file, Entry(name, options, user.line, name)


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
