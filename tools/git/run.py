"""Run git."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tools.common import process
from tools.common.errors import BotError

_TIMEOUT_S = 1800  # a first fetch of a large repository
_SILENCE_S = 60
_PROGRESS = re.compile(rb"(?m)^(remote: )?(\w+ (objects|deltas):|Total \d|Cloning into).*\n?")
# Inherited from a git hook or alias, these would point every call at another repository.
_REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}
# `safe.bareRepository=explicit` keeps git from finding a mirror by itself.
BARE = {"GIT_DIR": "."}
# Before that, git ignores the variables by which it gets the token.
OLDEST = 2, 31


class GitError(BotError):
    pass


def git(
    *args: str, cwd: Path, stdin: bytes | None = None, env: Mapping[str, str] | None = None
) -> bytes:
    """Give `--progress` to a command that talks to a server, so that silence is noticed."""
    done = process.run(
        ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", *args],
        cwd=cwd,
        stdin=stdin,
        env={**git_environment(), **(env or {})},
        timeout_s=_TIMEOUT_S,
        silence_s=_SILENCE_S if "--progress" in args else None,
    )
    if done.returncode:
        command = next(word for word in args if word.replace("-", "").isalpha() and word[0] != "-")
        raise GitError(
            f"`git {command}` failed.", detail=process.text(_PROGRESS.sub(b"", done.stderr))
        )
    return done.stdout


def git_environment() -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    # Debian's git does not use OpenSSL, and so ignores that variable.
    if authorities := os.environ.get("SSL_CERT_FILE"):
        inherited.setdefault("GIT_SSL_CAINFO", authorities)
    return {**inherited, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def check_git_version() -> str:
    said = git_text("version", cwd=Path("/"))
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST:
        raise BotError(
            f"This is {said}, and the bot needs {OLDEST[0]}.{OLDEST[1]} or later.",
            "Put a newer one first on `PATH`, from a module or from conda-forge.",
        )
    return f"This is {said}."


def git_text(*args: str, cwd: Path, env: Mapping[str, str] | None = None) -> str:
    return process.text(git(*args, cwd=cwd, env=env))


def with_authorization(url: str, header: str) -> dict[str, str]:
    """The environment in which git sends this header to this address alone. Unlike a URL or an
    option, it shows neither in a process list nor in a file, nor in git's messages."""
    if not header or not url.startswith(("http://", "https://")):
        return {}
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(count + 1),
        f"GIT_CONFIG_KEY_{count}": f"http.{url}.extraHeader",
        f"GIT_CONFIG_VALUE_{count}": f"Authorization: {header}",
    }
