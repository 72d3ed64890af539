"""The diff of a checkout, for the public API: in a hook, or at a user's terminal."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tools.common.errors import BotError
from tools.easybuild.easystack import changes, selection
from tools.easybuild.easystack.diff import EasystackDiff, compare
from tools.graph.search import DEFAULT_ROBOT_PATHS, Search, robot_paths_of
from tools.sandbox.environment import SEARCH_VARIABLE


def diff_work_tree(
    repo: Path, base: str = "HEAD", globs: Sequence[str] = (), search: Search | None = None
) -> EasystackDiff:
    """With `search`, dependencies are resolved."""

    def wanted(path: str) -> bool:
        return selection.is_candidate(path, globs) or bool(search and search.holds(path))

    changed = changes.in_work_tree(repo, base, wanted)
    diff = compare(selection.easystacks_among(changed, globs))
    if search is None:
        return diff
    # Not at the top, since most hooks do without it.
    from tools.graph.resolve import graph_of, resolve

    builds = graph_of(resolve(changes.top_of(repo), base, changed, globs, search)).builds
    unresolved = sorted(each.easyconfig for each in builds if each.problem)
    return replace(diff, builds=builds, unresolved=tuple(unresolved))


def search_here(robot_paths: str | Sequence[str | Path] | None) -> Search:
    """Where to look for easyconfigs. In a hook, the defaults are the site's paths and cache."""
    of_site = json.loads(os.environ.get(SEARCH_VARIABLE, "{}"))
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    search = Search(
        robot_paths_of(robot_paths or of_site.get("robot_paths", DEFAULT_ROBOT_PATHS)),
        Path(of_site.get("cache") or caches / "eessi-bot" / "easyconfigs.json"),
        may_run_unconfined=of_site.get("may_run_unconfined", False),
    )
    hint = "Give directories of easyconfigs: absolute ones, or relative ones inside the checkout."
    for path in map(Path, search.robot_paths if robot_paths else ()):
        if ".." in path.parts or (path.is_absolute() and not path.is_dir()):
            raise BotError(f"The robot path `{path}` can't be used.", hint)
    return search
