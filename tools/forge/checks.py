"""What `doctor`'s checks of the forges share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tools.common import process
from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, finding_for, tried
from tools.forge.base import PolledForge
from tools.git.run import git_environment, with_authorization

REPOSITORIES_TRIED = 5
_GIT_TIMEOUT_S = 60


@dataclass(frozen=True)
class GitAccess:
    name: str
    url: str
    authorization: str = field(repr=False)


def check_private(path: Path | None) -> None:
    if path and path.stat().st_mode & 0o044:
        raise CheckWarning(f"Other users may read `{path}`.", f"Run `chmod 600 {path}`.")


def each_repository(
    named: Sequence[str], polling: PolledForge, probe: Callable[[str], str], fix: str, if_none: str
) -> Iterator[Finding]:
    """Tries those that are named, or else the first few of the bot's account."""
    try:
        names = named or [each.name for each in polling.repositories("")[:REPOSITORIES_TRIED]]
    except BotError as error:
        yield finding_for("repositories", error, fix)
        return
    if not names:
        yield Finding("repositories", "failed", "The account has none.", if_none)
    for name in names:
        yield tried(f"repository {name}", partial(probe, name), fix)


def can_fetch(url: str, authorization: str, hint: str) -> str:
    # Not through tools.git, which waits long enough for a first fetch.
    done = process.run(
        ["git", "ls-remote", "--", url, "HEAD"],
        env={**git_environment(), **with_authorization(url, authorization)},
        timeout_s=_GIT_TIMEOUT_S,
    )
    if done.returncode:
        raise BotError("git can't read the repository.", hint, process.text(done.stderr))
    return "git can read the repository."
