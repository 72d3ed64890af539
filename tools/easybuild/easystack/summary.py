"""What a build keeps of an easystack diff. Its size is limited, however large the change is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tools.common.errors import TemporaryError
from tools.common.isolated import call_in_child
from tools.easybuild.easystack.diff import diff_trees
from tools.model import Source
from tools.slurm.rules import matches

MAX_EASYCONFIGS = 1000
_MAX_PROBLEMS = 10


@dataclass(frozen=True)
class Changes:
    # Added or changed. Beyond the limit, only one for each rule that they match.
    easyconfigs: tuple[str, ...] = ()
    more: int = 0
    # Plain text.
    warnings: tuple[str, ...] = ()


def changes_of(
    git_dir: Path, source: Source, globs: Sequence[str], rules: Sequence[str]
) -> Changes:
    """In a child, since parsing megabytes here would slow down every other thread."""
    try:
        return _remembered(git_dir, source, globs, rules)
    except TemporaryError:
        return Changes(warnings=("The easystacks took too long to read, so no rule applies.",))


@lru_cache(maxsize=32)
def _remembered(
    git_dir: Path, source: Source, globs: Sequence[str], rules: Sequence[str]
) -> Changes:
    return call_in_child(_summarise, git_dir, source, globs, rules)


def _summarise(
    git_dir: Path, source: Source, globs: Sequence[str], rules: Sequence[str]
) -> Changes:
    diff = diff_trees(git_dir, source.base_sha, source.tree, globs)
    names = [*diff.added, *diff.changed]
    ruled = (next((name for name in names if matches(rule, name)), None) for rule in rules)
    kept = tuple(dict.fromkeys([*names[:MAX_EASYCONFIGS], *filter(None, ruled)]))
    warnings = []
    for problem in diff.problems[:_MAX_PROBLEMS]:
        place = problem.file.replace("`", "'") + (f":{problem.line}" if problem.line else "")
        warnings.append(f"Broken easystack: `{place}`: {problem.cause}")
    if len(names) > len(kept):
        warnings.insert(0, f"With over {MAX_EASYCONFIGS:,} easyconfigs, the job is not sized.")
    return Changes(kept, len(names) - len(kept), tuple(warnings))
