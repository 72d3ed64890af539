"""What the bot needs from a forge."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Literal, Protocol

from tools.common.errors import BotError, TemporaryError
from tools.model import PullRef, PullRequest, Remote

PLOT, LOG = ".png", ".log.gz"
Reaction = Literal["eyes", "confused"]
StatusState = Literal["pending", "success", "failure", "error"]


class RefusedError(BotError):
    """The forge refused a request. `eessi-bot doctor` can usually find out why."""

    hints_at_doctor = True


class FinalRefusalError(RefusedError):
    """Asking again won't help, and GitHub may suspend an App that keeps asking."""


class ForbiddenError(BotError):
    """The bot lacks a permission, and the hint names it."""


class NotFoundError(BotError):
    pass


class CredentialsError(TemporaryError):
    """They may work again by themselves, or once an admin has replaced them."""


class RateLimitError(TemporaryError):
    # The forge has said when the limit ends, and not only when to try again.
    is_exact = False


class Notes:
    """Renames and rate-limit pauses, which all requests must respect. The store has a subclass that
    shares them between processes."""

    def __init__(self) -> None:
        self._pauses: dict[str, float] = {}

    def present_name(self, repo: str) -> str:
        """The repository's name on the forge now. After a rename, the bot still uses the first
        name."""
        return repo

    def id_of(self, repo: str) -> int | None:
        return None

    def paused_until(self, installation: str) -> float:
        return self._pauses.get(installation, 0)

    def pause(self, installation: str, until: float) -> None:
        self._pauses[installation] = until


@dataclass(frozen=True)
class Repository:
    id: int
    name: str


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    url: str
    author: str
    by_bot: bool


@dataclass(frozen=True)
class PolledComment:
    pr: PullRef
    id: int
    author: str
    body: str
    created_at: float
    updated_at: float
    node_id: str = ""


@dataclass(frozen=True)
class PolledPull:
    pr: PullRef
    author: str
    head_sha: str
    base_branch: str
    labels: tuple[str, ...]
    created_at: float
    updated_at: float
    # None while it is open.
    closed_at: float | None


@dataclass(frozen=True)
class Labelling:
    actor: str
    at: float
    # These two are not in the `repr`, from which the event gets its name.
    # The forge says that the label itself was edited later, so it may have had another name.
    label_changed: bool = field(default=False, repr=False)
    # Only where the forge can't say that. It is a key of `label_names`.
    label_id: int = field(default=0, repr=False)


@dataclass(frozen=True)
class Review:
    """Its summary, or one of its comments."""

    author: str
    body: str
    at: float


@dataclass(frozen=True)
class PullHistory:
    """When these last happened; 0 for never."""

    retargeted_at: float = 0
    # Whatever can bring back an earlier head.
    rewritten_at: float = 0


class PolledForge(Protocol):
    """What it takes to do without webhooks. All times are the forge's. Asking the same again
    while nothing has changed should cost next to nothing."""

    # For this long after a pull request's `updated_at`, a further change may not move that time.
    settles_s: float

    def owners(self) -> list[str]:
        """The accounts that each have their own list of repositories and their own rate limit."""

    def repositories(self, owner: str) -> list[Repository]:
        """All that the bot has been given access to."""

    def repository(self, name: str) -> Repository:
        """Also by an earlier name."""

    def clock_offset_s(self) -> float:
        """How far the forge's clock was ahead of ours in its last answer."""

    def comments_since(self, repo: str, since: float) -> list[PolledComment]:
        """Those on pull requests that were made or edited at that time or later."""

    def pulls_since(self, repo: str, since: float) -> list[PolledPull]:
        """Those, open or closed, that changed at that time or later."""

    def last_labelling(self, pr: PullRef, label: str) -> Labelling | None:
        """None if the label has been removed since."""

    def label_names(self, repo: str) -> Mapping[int, str] | None:
        """By id. None if the forge's history does not hide that a label was renamed."""

    def reviews(self, pr: PullRef) -> list[Review]: ...

    def was_edited(self, repo: str, node_id: str) -> bool | None:
        """None if nothing but a comment's times can tell."""

    def history(self, pull: PullRequest) -> PullHistory: ...

    def branch_pushed_at(self, pull: PullRequest) -> float | None:
        """When the head was pushed to its own branch; None if the forge doesn't say."""


class Forge(Protocol):
    """Every call may raise TemporaryError, after which a write may or may not have happened."""

    def pull_request(self, pr: PullRef) -> PullRequest: ...

    def remote(self, repo: str) -> Remote: ...

    def git_authorization(self, repo: str) -> str:
        """The `Authorization` header for fetching over HTTP; empty to use the account's own."""

    def own_login(self) -> str: ...

    def comments(self, pr: PullRef) -> list[Comment]: ...

    def comment(self, pr: PullRef, comment_id: int) -> Comment:
        """One of the bot's own. NotFoundError if it is gone, or no longer the bot's to edit."""

    def create_comment(self, pr: PullRef, body: str) -> Comment: ...

    def edit_comment(self, pr: PullRef, comment_id: int, body: str) -> None: ...

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None: ...

    def set_status(
        self, pr: PullRef, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        """False, and nothing is sent, where the bot may not set statuses."""

    def publish_files(
        self, pr: PullRef, comment_id: int, job: str, files: Mapping[str, bytes], repo: str
    ) -> dict[str, str]:
        """Attach the files to the comment, or else store them in `repo`. Both the files and the
        returned addresses have the suffix as their key."""


def clock_offset_s(date_header: str | None) -> float:
    """How far a server's clock is ahead. The header has whole seconds, so a few mean nothing."""
    try:
        offset_s = parsedate_to_datetime(date_header or "").timestamp() - time.time()
    except ValueError:
        return 0
    return offset_s if abs(offset_s) > 3 else 0
