"""What a build keeps of a change. Its size is limited, however large the change is."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from tools.common.errors import TemporaryError
from tools.common.isolated import call_in_child
from tools.common.text import first_of
from tools.easybuild.easystack import selection
from tools.easybuild.easystack.changes import Change, between_trees
from tools.easybuild.easystack.diff import EasystackDiff, compare, is_rebuild
from tools.easybuild.easystack.parse import Entry, entries_if_readable
from tools.easybuild.easystack.scope import Scope, concerning
from tools.easybuild.easystack.wanted import Wanted, entries_of, wanted
from tools.graph.easyconfigs import MISSING
from tools.graph.resolve import NO_COLLECTION, Stack, graph_of, resolve
from tools.graph.search import Search
from tools.model import Estimate, Reason, Source
from tools.slurm.rules import matches

MAX_EASYCONFIGS = 1000
_MAX_EDGES = 20_000
_MAX_PROBLEMS = 10
_MAX_UNRESOLVED = 4


@dataclass(frozen=True)
class Question:
    git_dir: Path
    source: Source
    globs: tuple[str, ...]
    rules: tuple[str, ...]
    scopes: tuple[Scope, ...]
    # None to leave dependencies out.
    search: Search | None


@dataclass(frozen=True)
class Changes:
    # Added or changed. Beyond the limit, only one for each rule that they match.
    easyconfigs: tuple[str, ...] = ()
    more: int = 0
    # Plain text.
    warnings: tuple[str, ...] = ()
    estimate: Estimate = Estimate()  # noqa: RUF009
    is_concerned: bool = True
    # The rest is for the bot's own builder.
    entries: tuple[Wanted, ...] = ()
    # The names of the easyconfig files that are new or changed.
    edited: tuple[str, ...] = ()
    is_readable: bool = True


def changes_of(question: Question) -> dict[str, Changes]:
    """By repository id. In a child, since parsing megabytes would slow down every other thread."""
    try:
        return _remembered(question)
    except TemporaryError:
        if question.search is None:
            slow = Changes(
                warnings=("The easystacks took too long to read, so no rule applies.",),
                is_readable=False,
            )
            return {scope.repo_id: slow for scope in question.scopes}
    estimate = Estimate(note="Dependencies are unknown, since it took too long to read them.")
    without = changes_of(replace(question, search=None))
    return {repo_id: replace(each, estimate=estimate) for repo_id, each in without.items()}


@lru_cache(maxsize=32)
def _remembered(question: Question) -> dict[str, Changes]:
    return call_in_child(_summarise, question)


def _summarise(question: Question) -> dict[str, Changes]:
    source, globs, search = question.source, question.globs, question.search

    def is_read(path: str) -> bool:
        return selection.is_candidate(path, globs) or bool(search and search.holds(path))

    changed = between_trees(question.git_dir, source.base_sha, source.tree, is_read)
    easystacks = selection.easystacks_among(changed, globs)
    diff = compare(easystacks)
    warnings, stacks = list(_broken_easystacks(diff)), []
    if search and len(diff.added) + len(diff.changed) <= MAX_EASYCONFIGS:
        try:
            stacks = resolve(question.git_dir, source.base_sha, changed, globs, search)
        except Exception as error:  # an estimate must not stop a build
            cause = traceback.format_exception_only(error)[-1].strip()[:200]
            warnings.append(f"Dependencies are unknown, since the bot failed on them: {cause}")
    files = (each.path for each in changed if search and search.holds(each.path))
    edited = tuple(path.rpartition("/")[2] for path in files)[:MAX_EASYCONFIGS]
    paths, summaries = {each.path for each in easystacks}, {}
    for scope in question.scopes:
        own = concerning(scope, question.scopes, paths)
        own_stacks = [each for each in stacks if concerning(scope, question.scopes, each.files)]
        is_concerned = own or own_stacks or not paths
        if not is_concerned:
            # If it is built all the same, the site's script may take any of the files.
            own, own_stacks = paths, stacks
        its_files = [each for each in easystacks if each.path in own]
        names = _named(diff, its_files, own != paths)
        summary = replace(
            _limited(names, own_stacks, question.rules, warnings),
            entries=_entries(diff, its_files, names[:MAX_EASYCONFIGS], own_stacks),
            edited=edited,
            is_readable=not diff.problems,
        )
        summaries[scope.repo_id] = summary if is_concerned else _misplaced(summary, scope, paths)
    return summaries


def _entries(
    diff: EasystackDiff, easystacks: Sequence[Change], names: Sequence[str], stacks: Sequence[Stack]
) -> tuple[Wanted, ...]:
    """In the order in which `eb --easystack` would take them."""
    found: dict[str, tuple[str, Entry, Reason]] = {}
    listed, changed = entries_of(easystacks if names else ()), set(diff.changed)
    for stack in stacks:
        found |= {name: (*listing, "edited") for name, listing in stack.entries.items()}
    for name in names:
        file, entry = listed[name]
        reason: Reason = "changed" if name in changed else "added"
        is_forced = is_rebuild(file) or entry.has_option("rebuild", "force")
        found[name] = file, entry, "rebuild" if is_forced else reason
    return tuple(wanted(*each) for each in sorted(found.values(), key=lambda e: (e[0], e[1].line)))


def _named(diff: EasystackDiff, easystacks: Sequence[Change], is_part: bool) -> list[str]:
    names = [*diff.added, *diff.changed]
    if not is_part:
        return names
    listed = {entry.name for each in easystacks for entry in entries_if_readable(each.after)}
    return [name for name in names if name in listed]


def _limited(
    named: list[str], stacks: Sequence[Stack], rules: Sequence[str], warnings: Sequence[str]
) -> Changes:
    graph = graph_of(stacks)
    names = list(dict.fromkeys([*named, *(each.easyconfig for each in graph.builds)]))
    if sum(len(each.needs) for each in graph.builds) > _MAX_EDGES:
        graph = replace(graph, builds=tuple(replace(each, needs=()) for each in graph.builds))
    if len(names) <= MAX_EASYCONFIGS:
        return Changes(tuple(named), 0, (*warnings, *_unknown(graph, stacks)), graph)
    ruled = (next((name for name in names if matches(rule, name)), None) for rule in rules)
    kept = tuple(dict.fromkeys([*names[:MAX_EASYCONFIGS], *filter(None, ruled)]))
    too_many = f"With over {MAX_EASYCONFIGS:,} easyconfigs, the job is not sized."
    return Changes(kept, len(names) - len(kept), (too_many, *warnings))


def _broken_easystacks(diff: EasystackDiff) -> list[str]:
    lines = []
    for problem in diff.problems[:_MAX_PROBLEMS]:
        place = problem.file + (f":{problem.line}" if problem.line else "")
        lines.append(f"Broken easystack: {_code(place)}: {problem.cause}")
    return lines


def _unknown(graph: Estimate, stacks: Sequence[Stack]) -> list[str]:
    told = ("", MISSING) if graph.note == NO_COLLECTION else ("",)
    unresolved = [each for each in graph.builds if each.problem not in told]
    lines = [
        f"The dependencies of {_code(each.easyconfig)} are unknown: {each.problem.rstrip('.')}"
        + ("" if each.may_be_misspelt else ".")
        for each in sorted(unresolved, key=lambda each: not each.may_be_misspelt)
    ]
    if len(lines) > _MAX_UNRESOLVED + 1:
        more = len(lines) - _MAX_UNRESOLVED
        lines[_MAX_UNRESOLVED:] = [f"The dependencies of {more} more easyconfigs are unknown."]
    for cycle in [cycle for stack in stacks for cycle in stack.cycles][:1]:
        circle = " → ".join(map(_code, cycle))
        lines.append(f"These need each other, so EasyBuild can't build them: {circle}.")
    return lines


def _misplaced(summary: Changes, scope: Scope, paths: set[str]) -> Changes:
    warning = (
        f"The change does not seem to concern {_code(scope.repo_id)}: it is to "
        f"{first_of([_code(min(paths))], 1, len(paths))}. Choose another repository with `repo:`."
    )
    return replace(summary, warnings=(warning, *summary.warnings), is_concerned=False)


def _code(text: str) -> str:
    return "`{}`".format(text.encode(errors="replace").decode().replace("`", "'")[:300])
