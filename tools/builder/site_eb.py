"""Ask the site's EasyBuild about itself, on the bot's host."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from tools.common import process
from tools.common.environment import job_environment
from tools.common.errors import BotError


def version(command: Sequence[str], before: Sequence[str] = ()) -> tuple[int, ...]:
    """`before` is a command that sets up the environment and runs its arguments."""
    said = _ask(command, "--version", before)
    found = re.search(r"This is EasyBuild (\d+)\.(\d+)\.(\d+)", said)
    if not found:
        raise BotError(f"`{command[0]} --version` does not answer as EasyBuild does.", detail=said)
    return tuple(map(int, found.groups()))


def installpath(command: Sequence[str]) -> str:
    found = re.search(r"^installpath +\(\w\) = (/.*)$", _ask(command, "--show-config", ()), re.M)
    return found[1] if found else ""


def _ask(command: Sequence[str], option: str, before: Sequence[str]) -> str:
    env = job_environment() | {"EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": "1"}
    # As in a job: the Python of its own environment comes first.
    if program := shutil.which(command[0]):
        env.setdefault("EB_PYTHON", str(Path(os.path.realpath(program)).with_name("python")))
    done = process.run([*before, *command, option], env=env, timeout_s=60)
    said = process.text(done.stdout + done.stderr)
    if done.returncode:
        raise BotError(f"`{command[0]} {option}` fails.", detail=said[-500:])
    return said
