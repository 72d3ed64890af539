"""What each target would build from a repository, and what stands in the way."""

import os
import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from tasks.admin.doctor import layout
from tasks.admin.doctor.alike import all_targets, label_of
from tasks.admin.doctor.branch import default_branch
from tasks.admin.doctor.builder import SiteEb
from tasks.admin.doctor.layout import EASYBLOCKS, HOOKS
from tasks.site.changes import robot_paths_for
from tools.builder.site_eb import split_off_files
from tools.common.errors import BotError
from tools.common.finding import Finding, finding_for
from tools.common.text import first_of, visible
from tools.common.units import count
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.easybuild import trees
from tools.easybuild.easystack.diff import compare
from tools.easybuild.easystack.parse import Entry, entries_if_readable
from tools.easybuild.easystack.scope import Scope, concerning
from tools.easybuild.easystack.wanted import wanted
from tools.easybuild.revision import Revision
from tools.forge.checks import GitAccess
from tools.graph.changes import code
from tools.model import Target

_MAX_NAMED = 3
_FINDS_IT_ELSEWHERE = "from-pr", "from-commit", "robot", "robot-paths"


def findings(config: Config, eb: SiteEb, remotes: Iterable[GitAccess]) -> Iterator[Finding]:
    for remote in remotes:
        try:
            with default_branch(remote, config.buildenv.easystacks) as branch:
                yield from Repository(remote.name, branch).findings(config, eb)
        except (BotError, OSError) as error:
            yield finding_for(f"builds {remote.name}", error, "Check git's access, and try again.")


class Repository:
    def __init__(self, name: str, branch: Revision | None) -> None:
        self.name, self._branch = name, branch
        self._names_in = cache(_easyconfigs_in)

    def findings(self, config: Config, eb: SiteEb) -> Iterator[Finding]:
        for finding, targets in self._by_finding(config, eb).items():
            check = f"{finding.check} {self.name}{label_of(config, targets)}"
            yield replace(
                finding, check=check, found=visible(finding.found), mend=visible(finding.mend)
            )

    def clear_settings(self, config: Config, eb: SiteEb) -> dict[str, str]:
        """The keys of `[easybuild]` that leave no choice, for a site that has set neither."""
        if self._other_way(config):
            return {}
        found, entries = {}, [each for its in self._entries.values() for each in its]
        if self._revision.has_easystacks and not layout.overlaid(self._revision):
            outside = layout.out_of_reach(self._revision, entries)
            found["robot_paths"] = layout.robot_paths_with(self._revision, outside) * bool(outside)
        named = self._named(config, eb, all_targets(config)[0])
        unused = layout.unused(self._code, self._with_entries(named, entries))
        # The option would replace the easyblocks that EasyBuild's own configuration names.
        if unused.is_clear and not (unused.easyblocks and named[EASYBLOCKS]):
            found["options"] = " ".join(map(_quoted, unused.options))
        return {key: value for key, value in found.items() if value and value.isprintable()}

    @property
    def _revision(self) -> Revision:
        assert self._branch
        return self._branch

    @cached_property
    def _entries(self) -> dict[str, list[Entry]]:
        return {each.path: entries_if_readable(each.after) for each in self._revision.easystacks}

    @cached_property
    def _code(self) -> layout.Code:
        return layout.code_in(self._revision)

    def _other_way(self, config: Config) -> Finding | None:
        """None if the bot's own builder has something to build from."""
        files = self._branch.base_files if self._branch else {}
        if config.buildenv.build_job_script:
            return Finding("builds", "ok", "It is built by `build_job_script`.")
        if "bot/build.sh" in files:
            return Finding("builds", "ok", "It is built by its own `bot/build.sh`.")
        if files and (self._revision.has_easystacks or any(map(trees.is_easyconfig, files))):
            return None
        found = "Its default branch has no easyconfig, no easystack and no `bot/build.sh`."
        return Finding("builds", "warning", found, "A pull request can add the first.")

    def _by_finding(self, config: Config, eb: SiteEb) -> dict[Finding, list[Target]]:
        targets = all_targets(config)
        if other := self._other_way(config):
            return {other: targets}
        found: dict[Finding, list[Target]] = {}
        seen_with = cache(lambda paths: replace(self._revision, configured=paths))
        for target in targets:
            revision = seen_with(robot_paths_for(config, target))
            for finding in self._for_target(config, eb, target, revision):
                found.setdefault(finding, []).append(target)
        found |= dict.fromkeys(self._easystack_faults(), targets)
        return dict(sorted(found.items(), key=lambda pair: pair[0].check != "builds"))

    def _for_target(
        self, config: Config, eb: SiteEb, target: Target, revision: Revision
    ) -> Iterator[Finding]:
        repositories = read_repositories(config)
        scope, *scopes = (
            Scope(each, *repositories.claims(each))
            for each in (target.repo_id, *(repositories.sections or ()))
        )
        easystacks = concerning(scope, scopes, self._entries)
        entries = [each for path in sorted(easystacks) for each in self._entries[path]]
        settings = eb.answer_for(config, target).settings
        yield _source(revision, len(easystacks), entries)
        if not settings and not config.sets_up_builder:
            found = "It has no `bot/build.sh`, so it needs `eb`, which does not work on this host."
            yield Finding("builder", "warning", found, "Set `[easybuild] command`.")
        yield from _absent_robot_paths(revision)
        yield from _trees(revision, entries)
        yield from self._unknown_entries(revision, entries, settings)
        yield from self._unused_code(revision, self._named(config, eb, target), entries)

    def _easystack_faults(self) -> Iterator[Finding]:
        diff = compare([each._replace(before=None) for each in self._revision.easystacks])
        if diff.problems:
            mend = "Correct the file. Until then, none of its entries is built."
            yield Finding("easystacks", "warning", _some(list(map(str, diff.problems))), mend)
        if diff.warnings:
            found = _some(list(map(str, diff.warnings)))
            yield Finding("easystack keys", "warning", found, "Move the key, or remove it.")
        entries = ((path, each) for path, its in self._entries.items() for each in its)
        if refused := [why for each in entries if (why := wanted(*each, "listed").problem)]:
            yield Finding("entry options", "warning", _some(refused), "Correct those entries.")

    def _unknown_entries(
        self, revision: Revision, entries: Sequence[Entry], settings: dict[str, str]
    ) -> Iterator[Finding]:
        own = set(map(posixpath.basename, filter(trees.is_easyconfig, revision.base_files)))
        local = (e for e in entries if not (e.has_option(*_FINDS_IT_ELSEWHERE) or e.path[0] == "/"))
        unknown = {each.name for each in local} - own
        paths = list(map(str, revision.robot_paths.collection))
        written = revision.configured.written.split(":")
        if "" in written or not any(each.startswith("/") for each in written):
            paths += [
                each for each in settings.get("robot-paths", "").split(", ") if each[:1] == "/"
            ]
        for path in paths:
            unknown -= self._names_in(path) if unknown else set()
        if unknown:
            yield Finding(
                "entries",
                "warning",
                f"No robot path that this host can see has {_named(sorted(unknown))}.",
                "Unless the nodes have it, add the easyconfig to the repository, or its directory "
                "to `[easybuild] robot_paths`.",
            )

    def _named(self, config: Config, eb: SiteEb, target: Target) -> dict[str, list[str]]:
        """By option, the files that the site names."""
        settings = eb.answer_for(config, target).settings
        named = {
            e: list(filter(None, settings.get(e, "").split(", "))) for e in (HOOKS, EASYBLOCKS)
        }
        return named | split_off_files(config.easybuild_for(target).options)[1]

    def _with_entries(
        self, named: dict[str, list[str]], entries: Sequence[Entry]
    ) -> dict[str, list[str]]:
        found = {name: list(paths) for name, paths in named.items()}
        for name, value in {pair for each in entries for pair in each.options if pair[0] in found}:
            found[name] += map(str, value if isinstance(value, tuple) else str(value).split(","))
        return found

    def _unused_code(
        self, revision: Revision, named: dict[str, list[str]], entries: Sequence[Entry]
    ) -> Iterator[Finding]:
        files = [path for path in revision.base_files if path.endswith(".py")]
        relative = (e for e in (*named[HOOKS], *named[EASYBLOCKS]) if not e.startswith("/"))
        if absent := [e for e in relative if not any(layout.is_named(path, [e]) for path in files)]:
            found = f"`eb` will not start, since the repository has no {_named(absent)}."
            yield Finding("options", "failed", found, "Correct `[easybuild] options`.")
        unused = layout.unused(self._code, self._with_entries(named, entries))
        if not unused.options:
            return
        kinds = ("easyblocks", unused.easyblocks), ("hooks", unused.hooks)
        what = ", or ".join(f"the {kind} in {_named(paths)}" for kind, paths in kinds if paths)
        # The option replaces what is named already.
        kept = "".join(f"{each}," for each in named[EASYBLOCKS] if each not in absent)
        words = (e.replace(f"--{EASYBLOCKS}=", f"--{EASYBLOCKS}={kept}") for e in unused.options)
        mend = f"To use them, add to `[easybuild]`: `options = {' '.join(map(_quoted, words))}`."
        if not unused.is_clear:
            mend += " EasyBuild takes only one hooks file, and one easyblock of each name."
        yield Finding("easyblocks and hooks", "warning", f"No setting names {what}.", mend)


def _source(revision: Revision, easystacks: int, entries: Sequence[Entry]) -> Finding:
    if revision.has_easystacks:
        listed = len({each.name for each in entries})
        paths = [e for e in revision.robot_paths.in_order if e[0] == "/" or _has(revision, e)]
        where = f"the robot paths {_named(paths, 6)}" if paths else "EasyBuild's own robot paths"
        what = (
            f"{count(easystacks, 'easystack')} with {listed:,} entr{'y' if listed == 1 else 'ies'}"
        )
        return Finding("builds", "ok", f"It is built from {what}, and {where}.")
    paths = [each for each in revision.robot_paths.in_repository if _has(revision, each)]
    what = count(len(revision.easyconfigs), "easyconfig") + f" in {_named(paths, 6)}" * bool(paths)
    found = f"It has {what}, and no easystack, so each that a pull request changes is built."
    return Finding("builds", "ok", found)


def _absent_robot_paths(revision: Revision) -> Iterator[Finding]:
    if absent := [each for each in revision.configured.in_repository if not _has(revision, each)]:
        found = f"The repository has no directory {_named(absent)}."
        yield Finding(
            "robot paths", "warning", found, "Correct `robot_paths`, unless it is to come."
        )


def _trees(revision: Revision, entries: Sequence[Entry]) -> Iterator[Finding]:
    if not revision.configured.in_repository and (overlaid := layout.overlaid(revision)):
        name, its = next(iter(overlaid.items()))
        more = f" {count(len(overlaid) - 1, 'other name')} too." if len(overlaid) > 1 else ""
        line = ":".join(filter(None, [its[0], its[-1], revision.configured.written]))
        yield Finding(
            "overlays",
            "warning",
            f"{code(name)} is in several trees: {_named(its)}.{more} Nothing says which to use.",
            "Name the trees in `[easybuild]` or for each node type, the overlay first, such as "
            f"`robot_paths = {line}`.",
        )
    elif revision.has_easystacks and (outside := layout.out_of_reach(revision, entries)):
        yield Finding(
            "trees",
            "warning",
            f"No robot path has the {count(len(outside), 'easyconfig')} in "
            f"{_named(trees.trees_of(outside))}.",
            f"Set in `[easybuild]`: `robot_paths = {layout.robot_paths_with(revision, outside)}`.",
        )


def _has(revision: Revision, directory: str) -> bool:
    return directory == "." or any(path.startswith(f"{directory}/") for path in revision.base_files)


def _easyconfigs_in(directory: str) -> set[str]:
    found = set()
    for _, directories, names in os.walk(directory):
        directories[:] = set(directories) - {".git", "__archive__"}
        found.update(names)
    return found


def _quoted(option: str) -> str:
    """No shell reads app.cfg, so a `*` needs no quotes."""
    plain = option.replace("*", "")
    return option if shlex.quote(plain) == plain else shlex.quote(option)


def _named(names: Sequence[str], most: int = _MAX_NAMED) -> str:
    return first_of([code(each) for each in names[:most]], most, len(names))


def _some(faults: Sequence[str]) -> str:
    shown = " ".join(f"{each.rstrip('.')}." for each in faults[:_MAX_NAMED])
    return shown + (f" And {len(faults) - _MAX_NAMED:,} more." if faults[_MAX_NAMED:] else "")
