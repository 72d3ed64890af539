"""Where easyconfigs are looked for, and how those of a checkout may be run."""

import os
import posixpath
import site
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_ROBOT_PATHS = "easyconfigs"


@dataclass(frozen=True)
class Search:
    # In order. Absolute ones are the site's collection, and the others lie in the checkout.
    robot_paths: tuple[str, ...]
    cache: Path
    tries_sandbox: bool = True
    may_run_unconfined: bool = False
    hidden: tuple[Path, ...] = ()
    # For all of one commit's own easyconfigs together.
    timeout_s: float = 30

    @property
    def collection(self) -> list[Path]:
        return [Path(each) for each in self.robot_paths if each.startswith("/")]

    def holds(self, path: str) -> bool:
        """Whether this file of the checkout is an easyconfig that can be found."""
        return path.endswith(".eb") and any(lies_in(path, each) for each in self.robot_paths)


def lies_in(path: str, directory: str) -> bool:
    return directory == "." or path.startswith(f"{directory}/")


def robot_paths_of(written: str | Sequence[str | Path]) -> tuple[str, ...]:
    """The installed collection fills an empty entry, as in EasyBuild, or stands in for none."""
    entries = written.split(":") if isinstance(written, str) else written
    paths = [os.path.expanduser(str(each).strip()) for each in entries]  # noqa: PTH111
    if not any(each.startswith("/") for each in paths):
        paths.append("")
    found = (posixpath.normpath(each) if each else _installed() for each in paths)
    return tuple(dict.fromkeys(filter(None, found)))


def _installed() -> str:
    prefixes = filter(os.path.isabs, (sys.prefix, site.getuserbase(), *sys.path))
    places = (Path(prefix, "easybuild", "easyconfigs") for prefix in prefixes)
    return next((str(place) for place in places if os.access(place, os.X_OK)), "")
