"""A repository before and after a change, as far as EasyBuild is concerned."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from tools.easybuild import trees
from tools.easybuild.easystack import changes, selection
from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.diff import EasystackDiff, compare
from tools.easybuild.trees import RobotPaths


@dataclass(frozen=True)
class Revision:
    """It reads only what is asked for."""

    # The top of a work tree, or a mirror.
    repo: Path
    base: str
    # Gives the changed files among those whose path is wanted.
    read: Callable[[Callable[[str], bool]], list[Change]]
    globs: Sequence[str]
    configured: RobotPaths

    @staticmethod
    def between(
        mirror: Path, base: str, tree: str, globs: Sequence[str], robot_paths: RobotPaths
    ) -> "Revision":
        read = partial(changes.between_trees, mirror, base, tree)
        return Revision(mirror, base, read, globs, robot_paths)

    @staticmethod
    def of_work_tree(
        repo: Path, base: str, globs: Sequence[str], robot_paths: RobotPaths
    ) -> "Revision":
        read = partial(changes.in_work_tree, repo, base)
        return Revision(changes.top_of(repo), base, read, globs, robot_paths)

    @cached_property
    def base_files(self) -> dict[str, str]:
        """The id of each one's blob."""
        return changes.files_at(self.repo, self.base)

    @cached_property
    def changed_easystacks(self) -> list[Change]:
        changed = self.read(partial(selection.is_candidate, globs=self.globs))
        return selection.easystacks_among(changed, self.globs)

    @cached_property
    def easystacks(self) -> list[Change]:
        """Also those that are unchanged, in the order of their paths."""
        changed = {each.path for each in self.changed_easystacks}
        others = {
            path: blob
            for path, blob in self.base_files.items()
            if path not in changed and selection.is_candidate(path, self.globs)
        }
        blobs = changes.read_blobs(self.repo, others.values())
        same = (Change(path, blobs[blob], blobs[blob]) for path, blob in others.items())
        found = [*self.changed_easystacks, *selection.easystacks_among(same, self.globs)]
        return sorted(found, key=lambda each: each.path)

    @property
    def has_easystacks(self) -> bool:
        return bool(self.changed_easystacks or self.easystacks)

    @cached_property
    def changed_easyconfigs(self) -> dict[str, Change]:
        """By path, wherever they lie."""
        return {each.path: each for each in self.read(trees.is_easyconfig)}

    @cached_property
    def robot_paths(self) -> RobotPaths:
        """Unless the site names directories of the repository, they are found."""
        if self.configured.in_repository:
            return self.configured
        if self.has_easystacks:
            return self.configured.with_trees([trees.DEFAULT_TREE] * (not self.configured.written))
        changed = self.changed_easyconfigs
        return self.configured.with_trees(trees.trees_of({*self.base_files, *changed}, changed))

    @cached_property
    def easyconfigs_before(self) -> dict[str, str]:
        return self.robot_paths.visible(self.base_files)

    @cached_property
    def easyconfigs(self) -> dict[str, str]:
        """By name, the path of each that the target sees after the change."""
        changed = self.changed_easyconfigs
        new = (path for path in changed if changed[path].after is not None)
        return self.robot_paths.visible([*new, *(e for e in self.base_files if e not in changed)])

    @cached_property
    def twins(self) -> dict[str, list[str]]:
        """The paths of each name that several trees have. Unless the site has ordered the trees,
        their order differs from change to change, so it must not make anything outdated."""
        if self.configured.in_repository or self.has_easystacks:
            return {}
        paths = defaultdict(list)
        for path in filter(trees.is_easyconfig, self.base_files):
            paths[posixpath.basename(path)].append(path)
        return {name: its for name, its in paths.items() if its[1:]}

    @cached_property
    def edited(self) -> list[str]:
        """The names that lead to other content than before, or to none. A move changes nothing."""
        names = sorted({posixpath.basename(path) for path in self.changed_easyconfigs})
        return [name for name in names if not self._is_unchanged(name)]

    def _is_unchanged(self, name: str) -> bool:
        old = self.base_files.get(self.easyconfigs_before.get(name, ""), "")
        path = self.easyconfigs.get(name, "")
        if path in self.changed_easyconfigs:
            return changes.is_blob(self.changed_easyconfigs[path].after or b"", old)
        return self.base_files.get(path, "") == old

    @cached_property
    def diff(self) -> EasystackDiff:
        """Without easystacks, the repository's easyconfigs are its list."""
        if self.has_easystacks:
            return compare(self.changed_easystacks)
        before, after = self.easyconfigs_before, self.easyconfigs
        return EasystackDiff(
            added=tuple(name for name in self.edited if name not in before),
            removed=tuple(name for name in self.edited if name not in after),
            changed=tuple(name for name in self.edited if name in before and name in after),
        )
