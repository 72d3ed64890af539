"""How pull requests and jobs are named."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PullRef:
    repo: str
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


@dataclass(frozen=True)
class PullRequest:
    ref: PullRef
    is_open: bool
    head_sha: str
    # What to fetch from the base repository for each side, also for a fork.
    head_ref: str
    base_ref: str
    base_branch: str
    clone_url: str
    ssh_url: str
    # The head arrived no later than this. None if its repository, which would know, is gone.
    head_pushed_at: float | None
    updated_at: float = 0
    # Empty if it is gone.
    head_repo: str = ""
    head_branch: str = ""


@dataclass(frozen=True)
class JobRef:
    """Ids are reused, so only an id together with its directory names a job."""

    id: str
    directory: Path
    # Empty for the cluster that the bot's host belongs to.
    cluster: str = ""
