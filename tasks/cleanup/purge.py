"""Free disk space: delete what has lain long in the trash bin or among the job directories."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tasks.legacy import original_jobs
from tools.common import trees
from tools.config.model import Config
from tools.jobdir import job_links
from tools.model import UNFINISHED
from tools.store.builds import Builds

_DAY = f"{job_links.MONTH}.[0-9][0-9]"


@dataclass(frozen=True)
class Purged:
    path: Path
    # `trash` or `jobs`.
    place: str
    age_days: int
    bytes: int
    error: str | None = None


def purge(
    config: Config, builds: Builds | None, older_than_s: float, *, dry_run: bool
) -> Iterator[Purged]:
    """`builds` is None at a site that has no store yet."""
    now = time.time()
    roots = {"trash": config.trash_bin_dir, "jobs": config.buildenv.jobs_base_dir}
    for place, path, used_at in (*_in_bin(config), *_job_events(config, builds)):
        holds_store = config.state_dir.resolve().is_relative_to(path.resolve())
        age_s = max(0, now - used_at)
        if age_s < older_than_s or holds_store:
            continue
        size, error = trees.disk_usage(path), None
        if not dry_run:
            try:
                _delete(path, roots[place], config.job_manager.job_ids_dir)
            except OSError as failure:
                size, error = size - trees.disk_usage(path), str(failure)
        yield Purged(path, place, int(age_s // 86400), size, error)


def _in_bin(config: Config) -> Iterator[tuple[str, Path, float]]:
    for path in _directories(config.trash_bin_dir, "*", "*", _DAY, job_links.MONTH, "pr_[0-9]*"):
        with contextlib.suppress(ValueError):
            day = datetime.strptime(path.parent.parent.name, "%Y.%m.%d").replace(tzinfo=UTC)
            # The name gives only the day, so count from its end.
            yield "trash", path, day.timestamp() + 86400


def _job_events(config: Config, builds: Builds | None) -> Iterator[tuple[str, Path, float]]:
    """The `event_` directories that hold no live job, and when each was last used."""
    for pull in _directories(config.buildenv.jobs_base_dir, job_links.MONTH, "pr_[0-9]*"):
        # Before the store is asked, which has every build before its directory exists.
        events = _directories(pull, "event_*")
        number = pull.name.removeprefix("pr_")
        stored = builds.of_number(int(number)) if builds and number.isdecimal() else []
        for event in events:
            ours = [b for b in stored if b.directory.resolve().is_relative_to(event.resolve())]
            links = [link for link in pull.glob("[0-9]*") if job_links.points_into(link, event)]
            unknown = set(links) - {build.link for build in ours}
            if any(build.state in UNFINISHED for build in ours) or any(
                original_jobs.may_be_unreported(config, link) for link in unknown
            ):
                continue
            changes = [path.stat().st_mtime for path in (event, *links) if path.exists()]
            yield "jobs", event, max([*changes, *(build.over_since or 0 for build in ours)])


def _directories(top: Path, *patterns: str) -> list[Path]:
    """Those that match a pattern on each level, with no link on the way."""
    found = [top]
    for pattern in patterns:
        matches = (path for parent in found for path in sorted(parent.glob(pattern)))
        found = [path for path in matches if not path.is_symlink() and path.is_dir()]
    return found


def _delete(path: Path, root: Path, job_ids_dir: Path | None) -> None:
    # Job-id links lie in `pr_N`, which is the directory itself or its parent.
    for link in (*path.glob("[0-9]*"), *path.parent.glob("[0-9]*")):
        if job_links.points_into(link, path):
            for listed in job_links.listings(job_ids_dir, link.name, path):
                listed.unlink()
            link.unlink()
    trees.remove(path)
    with contextlib.suppress(OSError):
        for parent in path.parents:
            if parent == root:
                break
            parent.rmdir()
