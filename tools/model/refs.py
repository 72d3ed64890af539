"""How pull requests, branches and jobs are named."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote


@dataclass(frozen=True)
class PullRef:
    repo: str
    number: int

    @property
    def directory_name(self) -> str:
        return f"pr_{self.number}"

    @property
    def git_ref(self) -> str:
        return f"pull/{self.number}/head"

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


@dataclass(frozen=True)
class BranchRef:
    repo: str
    branch: str

    @property
    def directory_name(self) -> str:
        return f"branch_{quote(self.branch, safe='')}"

    @property
    def git_ref(self) -> str:
        return self.branch

    def __str__(self) -> str:
        return f"{self.repo}@{self.branch}"


# Where a build comes from. Work keeps its order within an origin, and its builds share a directory.
# Only a pull request gets comments and statuses.
Origin = PullRef | BranchRef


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
    # None unless it is merged. Empty if the account is gone.
    merged_by: str | None = None
    merge_commit: str = ""


@dataclass(frozen=True)
class Remote:
    """A repository, as git needs it."""

    default_branch: str
    clone_url: str
    ssh_url: str


@dataclass(frozen=True)
class JobRef:
    """Ids are reused, so only an id together with its directory names a job."""

    id: str
    directory: Path
    # Empty for the cluster that the bot's host belongs to.
    cluster: str = ""
