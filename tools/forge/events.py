"""What can happen on a pull request, and how a webhook says so."""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from tools.common.errors import BotError
from tools.model import PullRef

DEPLOY_LABEL = "bot:deploy"
# GitHub's, then Gitea's words for a push and for a change of labels.
_PULL_ACTIONS = ("opened", "closed", "synchronize", "labeled", "synchronized", "label_updated")


@dataclass(frozen=True)
class Commented:
    pr: PullRef
    sender: str
    comment_id: int
    body: str
    at: float
    # Found by a poll after someone, who need not be its author, had changed it.
    edited: bool = False
    # Then pushes around it may have gone unseen.
    polled: bool = False
    kind: Literal["commented"] = "commented"


@dataclass(frozen=True)
class HeadArrived:
    """The pull request was opened, or got a new head."""

    pr: PullRef
    sender: str
    head_sha: str
    at: float
    opened: bool
    # Then all that is known is that it arrived no later than `at`.
    polled: bool = False
    kind: Literal["head_arrived"] = "head_arrived"


@dataclass(frozen=True)
class Labeled:
    pr: PullRef
    sender: str
    label: str
    head_sha: str
    at: float = 0
    # Then `head_sha` is the head at the poll, which the sender may not have seen.
    polled: bool = False
    # Gitea's webhook: the sender changed some label, and this one is there now.
    unconfirmed: bool = False
    kind: Literal["labeled"] = "labeled"


@dataclass(frozen=True)
class Closed:
    pr: PullRef
    sender: str
    kind: Literal["closed"] = "closed"


Event = Annotated[Commented | HeadArrived | Labeled | Closed, Field(discriminator="kind")]


def may_hold_command(body: str) -> bool:
    return any(line.lstrip("\ufeff").lstrip().startswith("bot:") for line in body.splitlines())


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return bool(secret) and hmac.compare_digest(
        expected.encode(), signature.encode(errors="replace")
    )


def parse_webhook(name: str, body: bytes) -> Event | None:
    """The event, or None for one that is of no interest to the bot."""
    try:
        action = _Payload.model_validate_json(body).action
        if name == "issue_comment" and action == "created":
            return _CommentPayload.model_validate_json(body).event()
        if name == "pull_request" and action in _PULL_ACTIONS:
            return _PullPayload.model_validate_json(body).event()
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the body"
        raise BotError(f"The webhook is malformed at `{where}`: {error['msg']}.") from invalid
    return None


_Id = Annotated[int, Field(gt=0, lt=2**63)]


class _Payload(BaseModel):
    action: str | None = None


class _User(BaseModel):
    login: str


class _Repository(BaseModel):
    # It becomes a path, so neither part may be dots alone.
    full_name: Annotated[str, Field(pattern=r"^\w[\w.-]*/\.*[\w-][\w.-]*$")]


class _RepositoryPayload(_Payload):
    repository: _Repository
    sender: _User


class _Issue(BaseModel):
    number: _Id
    pull_request: dict[str, object] | None = None


class _Comment(BaseModel):
    id: _Id
    body: str
    created_at: AwareDatetime


class _CommentPayload(_RepositoryPayload):
    issue: _Issue
    comment: _Comment

    def event(self) -> Event | None:
        if self.issue.pull_request is None or not may_hold_command(self.comment.body):
            return None
        return Commented(
            PullRef(self.repository.full_name, self.issue.number),
            self.sender.login,
            self.comment.id,
            self.comment.body,
            self.comment.created_at.timestamp(),
        )


class _Head(BaseModel):
    sha: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class _Label(BaseModel):
    name: str


class _Pull(BaseModel):
    number: _Id
    head: _Head
    updated_at: AwareDatetime
    labels: list[_Label] | None = None


class _PullPayload(_RepositoryPayload):
    pull_request: _Pull
    label: _Label | None = None

    def event(self) -> Event | None:
        pull, sender = self.pull_request, self.sender.login
        pr = PullRef(self.repository.full_name, pull.number)
        if self.action == "closed":
            return Closed(pr, sender)
        at = pull.updated_at.timestamp()
        if self.action == "labeled":
            return Labeled(pr, sender, self.label.name, pull.head.sha, at) if self.label else None
        if self.action == "label_updated":
            if DEPLOY_LABEL not in (label.name for label in pull.labels or ()):
                return None
            return Labeled(pr, sender, DEPLOY_LABEL, pull.head.sha, at, True, unconfirmed=True)
        # Gitea sends a push some time later, with whatever head and time it finds then.
        is_vague = self.action == "synchronized"
        return HeadArrived(pr, sender, pull.head.sha, at, self.action == "opened", is_vague)
