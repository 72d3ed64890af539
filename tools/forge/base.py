"""What the bot needs from a forge."""

from dataclasses import dataclass
from typing import Literal, Protocol

from tools.errors import BotError

Reaction = Literal["eyes", "confused"]
StatusState = Literal["pending", "success", "failure", "error"]


class NotFoundError(BotError):
    pass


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
    # When anything was last pushed to the head's repository; None if that is gone.
    head_pushed_at: float | None


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    url: str
    author: str
    by_bot: bool


class Forge(Protocol):
    """Every call may raise TemporaryError, after which a write may or may not have happened."""

    def pull_request(self, pr: PullRef) -> PullRequest: ...

    def own_login(self) -> str: ...

    def comments(self, pr: PullRef) -> list[Comment]: ...

    def comment(self, pr: PullRef, comment_id: int) -> Comment: ...

    def create_comment(self, pr: PullRef, body: str) -> Comment: ...

    def edit_comment(self, pr: PullRef, comment_id: int, body: str) -> None: ...

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None: ...

    def set_status(
        self, repo: str, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        """False, and nothing is sent, where the bot may not set statuses."""

    def publish_image(self, pr: PullRef, name: str, png: bytes, repo: str) -> str:
        """Keep the picture in `repo`, and return an address that a comment can show."""
