"""What can happen on a pull request. The inbox stores these events, from a webhook or a poll."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from tools.model import PullRef

DEPLOY_LABEL = "bot:deploy"


@dataclass(frozen=True)
class Commented:
    pr: PullRef
    sender: str
    comment_id: int
    body: str
    at: float
    # A poll found the comment after an edit, which someone other than its author may have made.
    edited: bool = False
    # A poll found the comment, so the bot may have missed pushes just before or after it.
    polled: bool = False
    # With these two, the forge can be asked whether a polled comment was really edited.
    node_id: str = ""
    updated_at: float = 0
    kind: Literal["commented"] = "commented"


@dataclass(frozen=True)
class Reviewed:
    """A review, or a comment in one, seems to hold a command."""

    pr: PullRef
    sender: str
    body: str
    kind: Literal["reviewed"] = "reviewed"


@dataclass(frozen=True)
class HeadArrived:
    """The pull request was opened, or got a new head or another base branch."""

    pr: PullRef
    sender: str
    head_sha: str
    at: float
    opened: bool
    # The exact time is unknown, as after a poll: the head arrived at `at` or earlier.
    polled: bool = False
    # Empty in the events of an earlier release.
    base_branch: str = ""
    kind: Literal["head_arrived"] = "head_arrived"


@dataclass(frozen=True)
class Labeled:
    pr: PullRef
    sender: str
    label: str
    head_sha: str
    at: float = 0
    # `head_sha` was read later, as by a poll, so the sender may have labelled an earlier head.
    polled: bool = False
    # The time is unknown, or all that is known is that the sender changed some label.
    unconfirmed: bool = False
    base_branch: str = ""
    # The bot has made this event itself, for a rebuild that the sender's label had started.
    build_id: int = 0
    # The label may have had another name when the sender set it.
    may_be_renamed: bool = False
    kind: Literal["labeled"] = "labeled"


@dataclass(frozen=True)
class Closed:
    pr: PullRef
    sender: str
    kind: Literal["closed"] = "closed"


Event = Annotated[
    Commented | Reviewed | HeadArrived | Labeled | Closed, Field(discriminator="kind")
]


def may_hold_command(body: str) -> bool:
    return any(line.lstrip("\ufeff").lstrip().startswith("bot:") for line in body.splitlines())
