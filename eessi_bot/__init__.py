"""The programs and the public Python API: the names in `__all__`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from tools.easystack.diff import EasystackDiff, diff_work_tree
from tools.easystack.selection import GLOBS_VARIABLE
from tools.errors import BotError
from tools.hook.job import Job

__all__ = ["BotError", "EasystackDiff", "Job", "easystack_diff"]


def easystack_diff(
    repo: str | Path, base: str = "HEAD", globs: Sequence[str] | None = None
) -> EasystackDiff:
    """The easyconfigs that the work tree adds, removes or changes, compared with `base`.

    In a hook, `easystack_diff(job.working_dir)` is what the pull request does, and `globs`
    defaults to the site's `easystacks`. A broken easystack is listed in `problems`; `BotError`
    is raised only if the repository or `base` can't be read.
    """
    if globs is None:
        globs = json.loads(os.environ.get(GLOBS_VARIABLE, "[]"))
    return diff_work_tree(Path(repo), base, [globs] if isinstance(globs, str) else globs)
