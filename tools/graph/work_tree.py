"""The diff of a checkout, for the public API: in a hook, or at a user's terminal."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tools.common.errors import BotError
from tools.easybuild.easystack.diff import EasystackDiff
from tools.easybuild.revision import Revision
from tools.easybuild.trees import RobotPaths
from tools.graph.search import Search
from tools.sandbox.environment import SEARCH_VARIABLE


def diff_work_tree(
    repo: Path,
    base: str = "HEAD",
    globs: Sequence[str] = (),
    search: Search | None = None,
    robot_paths: RobotPaths = RobotPaths(),  # noqa: B008
) -> EasystackDiff:
    """With `search`, dependencies are resolved."""
    revision = Revision.of_work_tree(repo, base, globs, robot_paths)
    if search is None:
        return revision.diff
    # Not at the top, since most hooks do without it.
    from tools.graph.resolve import graph_of, resolve

    builds = graph_of(resolve(revision, search).stacks).builds
    unresolved = sorted(each.easyconfig for each in builds if each.problem)
    return replace(revision.diff, builds=builds, unresolved=tuple(unresolved))


def diff_of_sync() -> EasystackDiff | None:
    """In a hook that is asked about a job of a sync, where the work tree has no change."""
    added = json.loads(os.environ.get(SEARCH_VARIABLE, "{}")).get("added")
    if added is None:
        return None
    from tools.model import Expected

    builds = tuple(Expected(name, reason="added") for name in added)
    return EasystackDiff(added=tuple(sorted(added)), builds=builds)


def search_here() -> Search:
    """In a hook, it has the site's cache."""
    of_site = json.loads(os.environ.get(SEARCH_VARIABLE, "{}"))
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Search(
        Path(of_site.get("cache") or caches / "eessi-bot" / "easyconfigs.json"),
        may_run_unconfined=of_site.get("may_run_unconfined", False),
    )


def robot_paths_here(given: str | Sequence[str | Path] | None) -> RobotPaths:
    """In a hook, the default is the target's."""
    if not given:
        of_site = json.loads(os.environ.get(SEARCH_VARIABLE, "{}"))
        return RobotPaths(of_site.get("robot_paths", ""), tuple(of_site.get("of_others", ())))
    entries = given.split(":") if isinstance(given, str) else given
    paths = [os.path.expanduser(str(each).strip()) for each in entries]  # noqa: PTH111
    hint = "Give directories of easyconfigs: absolute ones, or relative ones inside the checkout."
    for path in map(Path, paths):
        if ".." in path.parts or (path.is_absolute() and not path.is_dir()):
            raise BotError(f"The robot path `{path}` can't be used.", hint)
    return RobotPaths(":".join(paths))
