"""Runs inside the site's own `eb`, for survey.py: keep what it has fetched from GitHub.

A pull request there can change at any time. So the build's other jobs do not get `from-pr` and its
like, but the copies that are made here.
"""

import glob
import os
import shutil
import sys
import tempfile
from typing import Iterable, List

from easybuild.framework.easyconfig import easyconfig as easyconfigs


def is_fetched(path: str) -> bool:
    return path.startswith(tempfile.gettempdir() + "/")


class Pins:
    """The copies are made in `draft`, and the first job moves them to `final`."""

    def __init__(self, draft: str, final: str) -> None:
        self.draft, self.final = draft, final

    def place_of(self, path: str) -> str:
        return self.final + path[len(tempfile.gettempdir()) :] if is_fetched(path) else path

    def keep(self, paths: Iterable[str]) -> None:
        for path in filter(is_fetched, filter(None, paths)):
            copy = self.draft + path[len(tempfile.gettempdir()) :]
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copyfile(path, copy)

    def keep_what_was_looked_up(self) -> None:
        """A build also reads the easyconfigs of its installed dependencies and toolchains."""
        self.keep(easyconfigs._easyconfig_files_cache.values())

    def easyblocks(self) -> List[str]:
        """All that are included, if any was fetched. As in `include-easyblocks`, the first wins."""
        tops = [each for each in sys.path if "/included-easyblocks" in each]
        links = (
            path
            for top in tops
            for path in sorted(glob.glob(glob.escape(top) + "/**/*.py", recursive=True))
        )
        paths = [os.path.realpath(each) for each in links if os.path.islink(each)]
        found = []
        for number, path in enumerate(paths):
            if is_fetched(path):
                # Its own directory has a random name, which must not get into the build's key.
                name = "easyblocks/%d/%s" % (number, os.path.basename(path))
                os.makedirs(os.path.dirname(os.path.join(self.draft, name)))
                shutil.copyfile(path, os.path.join(self.draft, name))
                path = os.path.join(self.final, name)
            found.append(path)
        return found if found != paths else []
