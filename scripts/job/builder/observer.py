"""Runs inside the site's `eb` during a build, and notes what that really uses.

`eb` imports it as if it were a module naming scheme. Unlike a hooks file, that replaces nothing of
the site's and leaves no trace in the installation. It writes `used.json` and
`commands.json` beside itself.
"""

import atexit
import collections
import contextlib
import json
import os
import runpy
import sys
import sysconfig
from typing import Any, Dict, Iterator

from easybuild.tools import run
from easybuild.tools.modules import ModulesTool

HERE = os.path.dirname(os.path.realpath(__file__))
state_of = runpy.run_path(os.path.join(HERE, "live.py"))["state_of"]
# By path, each with its state when it was first used.
loaded: Dict[str, str] = {}
read_by_hooks = set()
# One of the last shell commands that have not succeeded has made a build fail.
commands = collections.deque(maxlen=20)
latest = collections.deque(maxlen=1)
run_module, run_hook = ModulesTool.run_module, run.run_hook


def note_command(*arguments: Any, **options: Any) -> Any:
    """EasyBuild calls this around each shell command, and a site's hook may return another."""
    changed = run_hook(*arguments, **options)
    is_before, facts = options.get("pre_step_hook"), options.get("kwargs", {})
    words = (is_before and changed) or options["args"][0]
    command = words if isinstance(words, str) else " ".join(map(str, words))
    if is_before:
        directory = str(facts.get("work_dir") or "")
        latest.append({"command": command, "directory": directory, "environment": dict(os.environ)})
        commands.append(latest[0])
    elif facts.get("exit_code") == 0:
        for each in [each for each in list(commands) if each["command"] == command][-1:]:
            with contextlib.suppress(ValueError, IndexError):  # extensions are built in threads
                commands.remove(each)
    return changed


def run_module_and_note(*arguments: Any, **options: Any) -> Any:
    result = run_module(*arguments, **options)
    roots = [value for name, value in os.environ.items() if name.startswith("EBROOT")]
    modules = set(os.environ.get("_LMFILES_", "").split(":")) - set(loaded)
    aliases = [path for module in modules for path in files_with_an_alias_for(module)]
    paths = {*modules, *aliases, *roots} - set(loaded)
    news = {path: state_of(path) for path in paths if path.startswith("/")}
    if news:
        loaded.update(news)
        save({})
    return result


def files_with_an_alias_for(module: str) -> Iterator[str]:
    """The modules tool does not say whether it came by way of one."""
    directory, name = os.path.split(module)
    version = os.fsencode(name[: -len(".lua")] if name.endswith(".lua") else name)
    for each in ".modulerc", ".modulerc.lua", ".version":
        with contextlib.suppress(OSError), open(os.path.join(directory, each), "rb") as file:
            if version in file.read():
                yield file.name


def note_what_hooks_open(event: str, arguments: tuple) -> None:
    if event == "open" and isinstance(arguments[0], str) and not arguments[2] & os.O_ACCMODE:
        frame = sys._getframe()
        while frame and frame.f_code.co_name not in ("load_hooks", "run_hook"):
            frame = frame.f_back
        if frame:
            read_by_hooks.add(os.path.abspath(arguments[0]))


def save_with_code(pid: int) -> None:
    files = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
    python = sysconfig.get_path("stdlib")
    ignored = "/proc/", "/sys/", "/dev/"
    paths = {
        os.path.realpath(path)
        for path in filter(os.path.isfile, files | read_by_hooks)
        if not (path.startswith(python) and "-packages/" not in path)
        and not (path.startswith(ignored) or path.endswith(".pyc"))
    }
    if os.getpid() == pid:
        save({path: state_of(path) for path in paths})
        with open(os.path.join(HERE, "commands.json"), "w") as file:
            json.dump({"commands": [*(dict(e, command="") for e in latest), *commands]}, file)


def save(read: Dict[str, str]) -> None:
    with open(os.path.join(HERE, "used.draft"), "w") as file:
        json.dump({"loaded": loaded, "read": read}, file)
    os.replace(file.name, os.path.join(HERE, "used.json"))


ModulesTool.run_module, run.run_hook = run_module_and_note, note_command
atexit.register(save_with_code, os.getpid())
if hasattr(sys, "addaudithook"):
    sys.addaudithook(note_what_hooks_open)
