"""Free disk space: delete old job directories, and what idle pull requests left in the state."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from pathlib import Path

from tasks.cleanup.needed import Needed
from tools.common import trees
from tools.config.model import Config
from tools.git.mirror import Mirror
from tools.jobdir import job_links
from tools.model import Source, repository_at
from tools.store import pruning
from tools.store.store import Store

_DAY = f"{job_links.MONTH}.[0-9][0-9]"
_ORIGINS = "pr_[0-9]*", "branch_*"
# Its place, its path, the job-id links that lead into it, and when it was last used.
_Candidate = tuple[str, Path, set[Path], float]


@dataclass(frozen=True)
class Purged:
    path: Path
    # `trash`, `jobs`, `staging`, `sources`, `replaced` or `failed`.
    place: str
    age_days: int
    bytes: int
    error: str | None = None


def purge(config: Config, older_than_s: float, *, dry_run: bool) -> Iterator[Purged]:
    """It writes nothing, so it works on a full disk."""
    now, store = time.time(), config.state_dir.resolve()
    roots = {"trash": config.trash_bin_dir, "jobs": config.buildenv.jobs_base_dir}
    roots |= {"staging": config.staging_dir, "sources": config.sources_dir}
    roots |= {"replaced": config.replaced_dir, "failed": config.failed_builds_dir}
    top = config.buildenv.jobs_base_dir
    events = [e for name in _ORIGINS for e in _directories(top, job_links.MONTH, name, "event_*")]
    needed = Needed(config, events)
    candidates = _in_bin(config), _job_events(events, needed), _staged(config)
    caches = (_by_age(place, roots[place]) for place in ("sources", "replaced", "failed"))
    for place, path, links, used_at in chain(*candidates, *caches):
        age_s = max(0, now - used_at)
        if age_s < older_than_s or store.is_relative_to(path.resolve()) or needed.has(place, path):
            continue
        size, error = trees.disk_usage(path), None
        # Measuring a large tree takes minutes.
        if needed.has(place, path):
            continue
        if not dry_run:
            # A build that starts from now on finds nothing half deleted to reuse.
            doomed = path.with_suffix(".deleted") if place == "staging" else path
            try:
                if doomed != path:
                    trees.move(path, doomed)
                _delete(doomed, links, roots[place], config.job_manager.job_ids_dir)
            except OSError as failure:
                size, error = size - trees.disk_usage(doomed), str(failure)
        yield Purged(path, place, int(age_s // 86400), size, error)


def prune_state(config: Config, older_than_s: float) -> tuple[int, int, int]:
    """How many events, posts and bytes of the git mirrors went."""
    # Within an hour, polls have found what no webhook brought.
    store, before = Store(config.state_dir), time.time() - max(older_than_s, 3600)

    def in_use(repo: str) -> tuple[list[int], list[Source]]:
        numbers = [
            pr.number for pr in pruning.active_since(store.database, before) if pr.repo == repo
        ]
        builds = (each for each in store.builds.open() if each.origin.repo == repo)
        return numbers, [each.source for each in builds if each.source]

    freed, (events, posts) = 0, pruning.prune(store.database, before)
    for head in store.directory.glob("mirrors/*/*.git/HEAD"):
        repo = repository_at(head.parts[-3], head.parent.stem)
        size = trees.disk_usage(head.parent)
        Mirror(store.directory, repo).prune(partial(in_use, repo))
        freed += max(0, size - trees.disk_usage(head.parent))
    return events, posts, freed


def _in_bin(config: Config) -> Iterator[_Candidate]:
    for path in _directories(config.trash_bin_dir, "*", "*", _DAY, job_links.MONTH, "pr_[0-9]*"):
        with contextlib.suppress(ValueError):
            day = datetime.strptime(path.parent.parent.name, "%Y.%m.%d").replace(tzinfo=UTC)
            links = set(chain(*job_links.links_by_event([path]).values()))
            # The name gives only the day, so count from its end.
            yield "trash", path, links, day.timestamp() + 86400


def _job_events(events: list[Path], needed: Needed) -> Iterator[_Candidate]:
    for event in events:
        links = needed.links[event]
        times = [path.stat().st_mtime for path in (event, *links) if path.exists()]
        yield "jobs", event, links, max([needed.ended_at(event), *times])


def _staged(config: Config) -> Iterator[_Candidate]:
    """A pull request's builds rest on each other, so they go together."""
    for pull in (e for name in _ORIGINS for e in _directories(config.staging_dir, "*", "*", name)):
        with contextlib.suppress(FileNotFoundError):  # a build is starting there
            yield "staging", pull, set(), max(p.lstat().st_mtime for p in (pull, *pull.iterdir()))


def _by_age(place: str, directory: Path) -> Iterator[_Candidate]:
    for path in sorted(directory.glob("*")):
        with contextlib.suppress(FileNotFoundError):
            yield place, path, set(), path.lstat().st_mtime


def _directories(top: Path, *patterns: str) -> list[Path]:
    """Those that match a pattern on each level, with no link on the way."""
    found = [top]
    for pattern in patterns:
        matches = (path for parent in found for path in sorted(parent.glob(pattern)))
        found = [path for path in matches if not path.is_symlink() and path.is_dir()]
    return found


def _delete(path: Path, links: set[Path], root: Path, job_ids_dir: Path | None) -> None:
    for link in links:
        for listed in job_links.listings(job_ids_dir, link.name, path):
            listed.unlink()
        link.unlink()
    trees.remove(path)
    with contextlib.suppress(OSError):
        for parent in path.parents:
            if parent == root:
                break
            parent.rmdir()
