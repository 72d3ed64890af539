"""Ask the site's EasyBuild about itself, on the bot's host."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tools.common import process
from tools.common.environment import job_environment
from tools.common.errors import BotError

_NAMES_FILES = re.compile(r"--(configfiles|hooks|include-[a-z-]+|robot)(=|$)")
# Where EasyBuild looks for each, as words for a shell.
_MODULES_TOOLS = {
    "Lmod": 'lmod "$LMOD_CMD"',
    "EnvironmentModules": '"$MODULESHOME/libexec/modulecmd.tcl" "$MODULES_CMD"',
    "EnvironmentModulesC": "modulecmd",
    "EnvironmentModulesTcl": "modulecmd.tcl",
}


def version(command: Sequence[str], before: Sequence[str] = ()) -> tuple[int, ...]:
    """`before` is a command that sets up the environment and runs its arguments."""
    said = _ask(command, "--version", before)
    found = re.search(r"This is EasyBuild (\d+)\.(\d+)\.(\d+)", said)
    if not found:
        raise BotError(f"`{command[0]} --version` does not answer as EasyBuild does.", detail=said)
    return tuple(map(int, found.groups()))


def settings(command: Sequence[str], before: Sequence[str] = ()) -> dict[str, str]:
    """By the name of the option, as text. One that is not set is empty."""
    said = _ask(command, "--show-full-config", before)
    found = re.findall(r"^(\S+) +\(\w\) = (.*)$", said, re.MULTILINE)
    return {name: "" if value == "None" else value for name, value in found}


def split_off_files(options: Sequence[str]) -> tuple[tuple[str, ...], dict[str, list[str]]]:
    """The options that work without a checkout, and by option the files that the others name."""
    kept, words = [], list(options)
    files: dict[str, list[str]] = {}
    while words:
        word = words.pop(0)
        if not _NAMES_FILES.match(word):
            kept.append(word)
            continue
        name, has_value, value = word.partition("=")
        if not has_value and words and not words[0].startswith("-"):
            value = words.pop(0)
        files[name[2:]] = list(filter(None, value.split(",")))
    if own := [each for each in files.get("configfiles", ()) if each.startswith("/")]:
        kept.append(f"--configfiles={','.join(own)}")
    return tuple(kept), files


def lacks_modules_tool(name: str, before: Sequence[str]) -> bool:
    if name not in _MODULES_TOOLS:
        return False
    script = f'for each in {_MODULES_TOOLS[name]}; do type -P "$each" && exit; done; exit 1'
    done = process.run([*before, "bash", "-c", script], env=job_environment(), timeout_s=60)
    return bool(done.returncode)


def _ask(command: Sequence[str], option: str, before: Sequence[str]) -> str:
    env = job_environment() | {"EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": "1"}
    # As in a job: the Python of its own environment comes first.
    if program := shutil.which(command[0]):
        env.setdefault("EB_PYTHON", str(Path(os.path.realpath(program)).with_name("python")))
    # The current directory may be a checkout, from which a relative path would load code.
    with tempfile.TemporaryDirectory() as empty:
        done = process.run([*before, *command, option], cwd=Path(empty), env=env, timeout_s=60)
    said = process.text(done.stdout + done.stderr)
    if done.returncode:
        raise BotError(f"`{command[0]} {option}` fails.", detail=said[-500:])
    return said.replace(f"{empty}/", "")
