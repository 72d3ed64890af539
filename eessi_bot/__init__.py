"""The programs and the public Python API: the names in `__all__`."""

import importlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tools.common.errors import BotError
from tools.hook.job import Job

if TYPE_CHECKING:
    from eessi_bot.api.listing import list_jobs, list_records
    from eessi_bot.api.slurm_job import SlurmJob
    from tools.easybuild.easystack.diff import EasystackDiff
    from tools.history.filters import Filters
    from tools.profile.model import Profile
    from tools.slurm.job_cache import UnknownJobError, watcher
    from tools.slurm.record import JobRecord
    from tools.slurm.totals import Efficiency, Usage

__all__ = [
    "BotError",
    "EasystackDiff",
    "Efficiency",
    "Filters",
    "Job",
    "JobRecord",
    "Profile",
    "SlurmJob",
    "UnknownJobError",
    "Usage",
    "easystack_diff",
    "list_jobs",
    "list_records",
    "watcher",
]

# Imported on first use, since every hook and every command imports this package.
_HOMES = {
    "EasystackDiff": "tools.easybuild.easystack.diff",
    "Efficiency": "tools.slurm.totals",
    "Filters": "tools.history.filters",
    "JobRecord": "tools.slurm.record",
    "Profile": "tools.profile.model",
    "SlurmJob": "eessi_bot.api.slurm_job",
    "UnknownJobError": "tools.slurm.job_cache",
    "Usage": "tools.slurm.totals",
    "list_jobs": "eessi_bot.api.listing",
    "list_records": "eessi_bot.api.listing",
    "watcher": "tools.slurm.job_cache",
}

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


def easystack_diff(
    repo: str | Path,
    base: str = "HEAD",
    globs: Sequence[str] | None = None,
    *,
    dependencies: bool = False,
    robot_paths: str | Sequence[str | Path] | None = None,
) -> "EasystackDiff":
    """The easyconfigs that the work tree adds, removes or changes, compared with `base`: the
    entries of its easystacks, or without any, its own easyconfigs.

    In a hook, `easystack_diff(job.working_dir)` is what the pull request does, and `globs`
    defaults to the site's `easystacks`. A broken easystack is listed in `problems`; `BotError`
    is raised only if the repository or `base` can't be read.

    With `dependencies`, the result also has `builds` and `unresolved`. In a hook, `robot_paths`
    defaults to the target's.
    """
    from tools.easybuild.easystack.selection import GLOBS_VARIABLE
    from tools.graph.work_tree import diff_of_sync, diff_work_tree, robot_paths_here, search_here

    if base == "HEAD" and (of_sync := diff_of_sync()):
        return of_sync
    if globs is None:
        globs = json.loads(os.environ.get(GLOBS_VARIABLE, "[]"))
    globs = [globs] if isinstance(globs, str) else globs
    search = search_here() if dependencies else None
    return diff_work_tree(Path(repo), base, globs, search, robot_paths_here(robot_paths))
