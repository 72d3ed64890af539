"""What a build keeps of a change. Its size is limited, however large the change is."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from tools.common.errors import TemporaryError
from tools.common.isolated import call_in_child
from tools.common.text import first_of
from tools.easybuild.easystack.diff import EasystackDiff, Problem, compare
from tools.easybuild.easystack.scope import Scope, concerning
from tools.easybuild.revision import Revision
from tools.easybuild.trees import RobotPaths
from tools.graph.easyconfigs import MISSING
from tools.graph.resolve import NO_COLLECTION, Resolved, Stack, graph_of, resolve
from tools.graph.search import Search
from tools.model import Estimate, Source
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
    robot_paths: RobotPaths
    # None to leave dependencies out.
    search: Search | None

    def revision(self) -> Revision:
        base, tree = self.source.base_sha, self.source.tree
        return Revision.between(self.git_dir, base, tree, self.globs, self.robot_paths)


@dataclass(frozen=True)
class Changes:
    # Added or changed. Beyond the limit, only one for each rule that they match.
    easyconfigs: tuple[str, ...] = ()
    more: int = 0
    # Plain text.
    warnings: tuple[str, ...] = ()
    estimate: Estimate = Estimate()  # noqa: RUF009
    is_concerned: bool = True


def changes_of(question: Question) -> dict[str, Changes]:
    """By repository id. In a child, since parsing megabytes would slow down every other thread."""
    if known := _remembered(question):
        return known
    try:
        found, is_lasting = call_in_child(_summarise, question)
    except TemporaryError:
        if question.search is None:
            slow = Changes(warnings=("The easystacks took too long to read, so no rule applies.",))
            return {scope.repo_id: slow for scope in question.scopes}
        estimate = Estimate(note="Dependencies are unknown, since it took too long to read them.")
        without = changes_of(replace(question, search=None))
        return {repo_id: replace(each, estimate=estimate) for repo_id, each in without.items()}
    known.update(found if is_lasting else {})
    return found


@lru_cache(maxsize=32)
def _remembered(_: Question) -> dict[str, Changes]:
    """Empty until the caller fills it."""
    return {}


def _summarise(question: Question) -> tuple[dict[str, Changes], bool]:
    """And whether another try would give the same."""
    revision = question.revision()
    easystacks, diff, resolved = revision.changed_easystacks, revision.diff, Resolved()
    warnings = [*broken_easystacks(diff), *map(at_its_place, diff.warnings[:_MAX_PROBLEMS])]
    if question.search and len(diff.added) + len(diff.changed) <= MAX_EASYCONFIGS:
        try:
            resolved = resolve(revision, question.search)
        except Exception as error:  # an estimate must not stop a build
            cause = traceback.format_exception_only(error)[-1].strip()[:200]
            warnings.append(f"Dependencies are unknown, since the bot failed on them: {cause}")
            resolved = Resolved(has_lost_answers=True)
    paths, stacks, summaries = {each.path for each in easystacks}, resolved.stacks, {}
    for scope in question.scopes:
        own = concerning(scope, question.scopes, paths)
        own_stacks: Sequence[Stack] = [
            e for e in stacks if not e.files or concerning(scope, question.scopes, e.files)
        ]
        is_concerned = own or own_stacks or not paths
        if not is_concerned:
            # If it is built all the same, the site's script may take any of the files.
            own, own_stacks = paths, stacks
        its = diff if own == paths else compare([e for e in easystacks if e.path in own])
        names = [*its.added, *its.changed]
        summary = _limited(names, own_stacks, question.rules, warnings)
        summaries[scope.repo_id] = summary if is_concerned else _misplaced(summary, scope, paths)
    return summaries, not resolved.has_lost_answers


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


def broken_easystacks(diff: EasystackDiff) -> list[str]:
    return [f"Broken easystack: {at_its_place(each)}" for each in diff.problems[:_MAX_PROBLEMS]]


def at_its_place(problem: Problem) -> str:
    place = problem.file + (f":{problem.line}" if problem.line else "")
    return f"{code(place)}: {problem.cause}"


def _unknown(graph: Estimate, stacks: Sequence[Stack]) -> list[str]:
    told = ("", MISSING) if graph.note == NO_COLLECTION else ("",)
    unresolved = [each for each in graph.builds if each.problem not in told]
    lines = [
        f"The dependencies of {code(each.easyconfig)} are unknown: {each.problem.rstrip('.')}"
        + ("" if each.may_be_misspelt else ".")
        for each in sorted(unresolved, key=lambda each: not each.may_be_misspelt)
    ]
    if len(lines) > _MAX_UNRESOLVED + 1:
        more = len(lines) - _MAX_UNRESOLVED
        lines[_MAX_UNRESOLVED:] = [f"The dependencies of {more} more easyconfigs are unknown."]
    for cycle in [cycle for stack in stacks for cycle in stack.cycles][:1]:
        circle = " → ".join(map(code, cycle))
        lines.append(f"These need each other, so EasyBuild can't build them: {circle}.")
    return lines


def _misplaced(summary: Changes, scope: Scope, paths: set[str]) -> Changes:
    warning = (
        f"The change does not seem to concern {code(scope.repo_id)}: it is to "
        f"{first_of([code(min(paths))], 1, len(paths))}. Choose another repository with `repo:`."
    )
    return replace(summary, warnings=(warning, *summary.warnings), is_concerned=False)


def code(text: str) -> str:
    return "`{}`".format(text.encode(errors="replace").decode().replace("`", "'")[:300])
