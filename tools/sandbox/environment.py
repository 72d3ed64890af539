"""What confined code inherits from the bot: its Python, and variables that hold no secrets."""

import os
import sys
from pathlib import Path

PACKAGES_DIR = Path(__file__).resolve().parents[2]

# Isolated, so that neither the current directory nor the program's own is on the path.
PYTHON = (sys.executable, "-I", "-B", "-u", "-X", "utf8")

# Tells a hook's `easystack_diff` the site's robot paths and its cache, as a JSON object.
SEARCH_VARIABLE = "EESSI_BOT_EASYCONFIGS"

_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")

# Each thread reserves address space, which is what the memory limit counts.
_FEW_THREADS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}


def variables() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    paths = {name: os.pathsep.join(map(str, search_path(name))) for name in _SEARCH_PATHS}
    return inherited | {name: value for name, value in paths.items() if value} | _FEW_THREADS


def search_path(name: str) -> list[Path]:
    """Without relative entries: in a hook they would point into the pull request's files."""
    entries = map(Path, os.environ.get(name, "").split(os.pathsep))
    return [entry for entry in entries if entry.is_absolute()]


def python_path() -> list[Path]:
    entries = [*map(Path, sys.path), PACKAGES_DIR]
    return list(dict.fromkeys(entry for entry in entries if entry.is_absolute()))
