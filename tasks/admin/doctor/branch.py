"""A repository's default branch, in a clone that is gone afterwards. Nothing in it is run."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tools.easybuild.revision import Revision
from tools.easybuild.trees import RobotPaths
from tools.forge.checks import GitAccess
from tools.git.run import BARE, git, git_text, with_authorization


@contextmanager
def default_branch(remote: GitAccess, globs: Sequence[str]) -> Iterator[Revision | None]:
    """None if it has no commit. Not in the bot's mirror, since `doctor` changes nothing."""
    with tempfile.TemporaryDirectory(prefix="eessi-bot-") as scratch:
        clone, env = Path(scratch), with_authorization(remote.url, remote.authorization)
        options = "--bare", "--depth=1", "--no-tags", "--template=", "--progress"
        git("clone", *options, "--", remote.url, ".", cwd=clone, env=env)
        commit = git_text("rev-list", "--ignore-missing", "-1", "HEAD", "--", cwd=clone, env=BARE)
        yield Revision.between(clone, commit, commit, globs, RobotPaths()) if commit else None
