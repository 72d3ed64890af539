"""Joins the modules of scripts/job/sampler into the one file that a job runs or imports."""

from pathlib import Path

from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS

# Each module may import only those before it.
_MODULES = (
    *("proc", "budget", "cgroup", "processes", "pages", "gpus"),
    *("output", "record", "meter", "main"),
)
# A zip archive would need no loader, but Python takes a fifth longer to start the sampler from one.
_LOADER = """
import sys

for name, source in SOURCES:
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), vars(module))
if __name__ == "__main__":
    module.main()
"""


def write_sampler(path: Path) -> None:
    """If the file is named `sampler.py`, a script beside it can also import from its modules."""
    lines = ["# The modules of scripts/job/sampler in eessi-bot, as one file.", "SOURCES = ["]
    for name in _MODULES:
        source = (JOB_SCRIPTS / "sampler" / f"{name}.py").read_text()
        lines.append(f"    ('sampler.{name}', {source!a}),")
    safe_files.write(path, "\n".join([*lines, "]", _LOADER]).encode())
