"""The metadata file and the links by which people and scripts find a job. All can be made again."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tools.common import safe_files
from tools.jobdir.config import ini_text
from tools.model import Build

# A glob for the directories in `jobs_base_dir` that hold a month's jobs.
MONTH = "[0-9][0-9][0-9][0-9].[0-9][0-9]"


def pull_directory(job_directory: Path, pr_number: int) -> Path:
    """The `pr_N` directory that a job directory lies in."""
    return next(
        event.parent
        for event in reversed(job_directory.parents)
        if event.name.startswith("event_") and event.parent.name == f"pr_{pr_number}"
    )


def event_directory(build: Build) -> Path:
    pull = pull_directory(build.directory, build.pr.number)
    return pull / build.directory.relative_to(pull).parts[0]


def write_metadata(build: Build, git_host: str) -> None:
    values = {
        "repo": build.pr.repo,
        "pr_number": str(build.pr.number),
        # The original bot's value for a job without a comment.
        "pr_comment_id": str(build.comment_id or -1),
        "job_owner": build.owner,
        "git_host": git_host,
    }
    safe_files.write(build.files.metadata, ini_text({"PR": values}).encode())


def link(path: Path, directory: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(directory)


def list_as_submitted(job_ids_dir: Path | None, build: Build) -> None:
    if job_ids_dir:
        link(job_ids_dir / "submitted" / build.job_name, build.directory)


def list_as_finished(job_ids_dir: Path | None, build: Build) -> None:
    if job_ids_dir:
        link(job_ids_dir / "finished" / build.job_name, build.directory)
        (job_ids_dir / "submitted" / build.job_name).unlink(missing_ok=True)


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
