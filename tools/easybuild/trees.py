"""Where a repository keeps its easyconfigs, and which of them a target can see."""

import os
import posixpath
import site
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

DEFAULT_TREE = "easyconfigs"
_ARCHIVES = {"archive", "archived", "deprecated", "deprecated_easyconfigs"}
# Each is a robot path, and EasyBuild looks in all of them for every dependency.
_MAX_TREES = 200


@dataclass(frozen=True)
class RobotPaths:
    # As in app.cfg.
    written: str = ""
    # The repository's directories that only the site's other targets have as robot paths.
    of_others: tuple[str, ...] = ()

    @cached_property
    def in_repository(self) -> list[str]:
        relative = (each for each in self.written.split(":") if each and each[0] != "/")
        return [posixpath.normpath(each) for each in relative]

    @cached_property
    def in_order(self) -> tuple[str, ...]:
        """The installed collection fills an empty one, as in EasyBuild, or stands in for none."""
        paths = self.written.split(":")
        if not any(each.startswith("/") for each in paths):
            paths.append("")
        found = (posixpath.normpath(each) if each else _installed() for each in paths)
        return tuple(dict.fromkeys(filter(None, found)))

    @property
    def collection(self) -> list[Path]:
        """Those outside the repository."""
        return [Path(each) for each in self.in_order if each.startswith("/")]

    def with_trees(self, trees: Iterable[str]) -> "RobotPaths":
        return RobotPaths(":".join([*trees, *filter(None, [self.written])]), self.of_others)

    def rank(self, path: str) -> int | None:
        """The number of the robot path that has this file. The deepest of all decides."""
        while path:
            path = posixpath.dirname(path)
            if (top := path or ".") in self.in_repository:
                return self.in_repository.index(top)
            if top in self.of_others:
                break
        return None

    def visible(self, paths: Iterable[str]) -> dict[str, str]:
        """By name, the easyconfig that no earlier robot path hides. On a tie, the first wins."""
        ranked = ((self.rank(path), path) for path in paths if is_easyconfig(path))
        found: dict[str, str] = {}
        for _, path in sorted((e for e in ranked if e[0] is not None), key=lambda e: e[0] or 0):
            found.setdefault(posixpath.basename(path), path)
        return found


def _installed() -> str:
    prefixes = filter(os.path.isabs, (sys.prefix, site.getuserbase(), *sys.path))
    places = (Path(prefix, "easybuild", "easyconfigs") for prefix in prefixes)
    return next((str(place) for place in places if os.access(place, os.X_OK)), "")


def is_easyconfig(path: str) -> bool:
    return path.endswith(".eb") and not is_archived(path)


def is_archived(path: str) -> bool:
    """Only the tree counts, since some software is called `archive`."""
    directories = (tree_of(path) if path.endswith(".eb") else posixpath.dirname(path)).split("/")
    return any(each.strip("_").lower().replace("-", "_") in _ARCHIVES for each in directories)


def tree_of(easyconfig: str) -> str:
    """The robot path from which EasyBuild finds it: it looks in `n/Name`, in `Name` and on top."""
    *directories, name = easyconfig.split("/")
    if directories and name.startswith(f"{directories[-1]}-"):
        directories.pop()
        if directories and directories[-1] == (name[0].lower() if name[0].isalpha() else "0"):
            directories.pop()
    return "/".join(directories) or "."


def trees_of(paths: Iterable[str], changed: Collection[str] = ()) -> list[str]:
    """Those with a changed easyconfig come first, so that it finds its dependencies there. Then
    come the largest."""
    sizes = Counter(map(tree_of, filter(is_easyconfig, paths)))
    first = set(map(tree_of, filter(is_easyconfig, changed)))
    usable = (each for each in sizes if ":" not in each and "," not in each)
    return sorted(usable, key=lambda each: (each not in first, -sizes[each], each))[:_MAX_TREES]
