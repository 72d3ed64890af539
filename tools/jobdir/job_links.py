"""The metadata file and the links by which people and scripts find a job. All can be made again."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tools.common import safe_files
from tools.jobdir.config import ini_text
from tools.model import Build, Job, PullRef

# A glob for the directories in `jobs_base_dir` that hold a month's jobs.
MONTH = "[0-9][0-9][0-9][0-9].[0-9][0-9]"
# It tells a job of the bot's own builder what to do.
ORDER = "_bot_order.json"


def origin_directory(build: Build) -> Path:
    """The `pr_N` directory that a build lies in, or that of its branch."""
    return event_directory(build).parent


def event_directory(build: Build) -> Path:
    """It has all the builds of one command."""
    return next(
        event
        for event in reversed(build.directory.parents)
        if event.name.startswith("event_") and event.parent.name == build.origin.directory_name
    )


def write_metadata(build: Build, job: Job, git_host: str) -> None:
    if not isinstance(build.origin, PullRef):
        return
    values = {
        "repo": build.origin.repo,
        "pr_number": str(build.origin.number),
        # The original bot's value for a job without a comment.
        "pr_comment_id": str(build.comment.id or -1),
        "job_owner": build.owner,
        "git_host": git_host,
    }
    safe_files.write(job.files.metadata, ini_text({"PR": values}).encode())


def is_whole_build(link: Path) -> bool:
    """Whether a job's files say all about its build. A packed job's or a graph's do not."""
    return link.name.isdecimal() and not os.path.lexists(link / ORDER)


def link(path: Path, directory: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(directory)


def list_as_submitted(job_ids_dir: Path | None, job: Job) -> None:
    if job_ids_dir:
        link(job_ids_dir / "submitted" / job.name, job.directory)


def list_as_finished(job_ids_dir: Path | None, job: Job) -> None:
    if job_ids_dir:
        link(job_ids_dir / "finished" / job.name, job.directory)
        (job_ids_dir / "submitted" / job.name).unlink(missing_ok=True)


def points_into(path: Path, directory: Path) -> bool:
    """Whether this is a link to the directory or to something in it, which need not exist."""
    real = os.path.realpath
    return path.is_symlink() and Path(real(path)).is_relative_to(real(directory))


def links_by_event(pulls: Iterable[Path]) -> defaultdict[Path, set[Path]]:
    """The job-id links in these `pr_N` directories, by the `event_` directory that they lead to."""
    found = defaultdict(set)
    for pull in pulls:
        real_pull = Path(os.path.realpath(pull))
        for path in filter(Path.is_symlink, pull.glob("[0-9]*")):
            real = Path(os.path.realpath(path))
            if real.parent.is_relative_to(real_pull):
                found[pull / real.parts[len(real_pull.parts)]].add(path)
    return found


def listings(job_ids_dir: Path | None, job_id: str, directory: Path) -> list[Path]:
    """The job's links in `job_ids_dir`. Ids are reused, so they must lead into its directory."""
    if job_ids_dir is None:
        return []
    paths = (job_ids_dir / under / job_id for under in ("submitted", "finished"))
    return [path for path in paths if points_into(path, directory)]
