"""How pull requests, branches and jobs are named."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

# With any subgroups. It becomes a path, so no part may be dots alone.
REPOSITORY_NAME = r"^\w[\w.-]*(/\.*[\w-][\w.-]*)+$"


def repository_path(repo: str) -> Path:
    """Always two levels, so that a project in a subgroup can't be taken for something inside
    another project's directory. No forge allows a plus in a name."""
    owner, _, name = repo.partition("/")
    return Path(owner, name.replace("/", "+"))


def repository_at(owner: str, directory: str) -> str:
    """The reverse of `repository_path`."""
    return f"{owner}/{directory.replace('+', '/')}"


@dataclass(frozen=True)
class PullRef:
    repo: str
    number: int

    @property
    def directory_name(self) -> str:
        return f"pr_{self.number}"

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


@dataclass(frozen=True)
class BranchRef:
    repo: str
    branch: str

    @property
    def directory_name(self) -> str:
        return f"branch_{quote(self.branch, safe='')}"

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
    # Where the head left its base, if the forge says so. After a fast-forward, git can't tell.
    fork_point: str = ""
    # The forge records exactly when the head and the base branch changed, and only that counts.
    has_exact_history: bool = False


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
