"""Checks the signature of a webhook from GitHub or Gitea, and turns its payload into an event."""

import hashlib
import hmac
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from tools.common.errors import BotError
from tools.forge.base import Repository
from tools.forge.events import (
    DEPLOY_LABEL,
    Closed,
    Commented,
    Event,
    HeadArrived,
    Labeled,
    Reviewed,
    may_hold_command,
)
from tools.model import PullRef

# GitHub's, then Gitea's words for a push and for a change of labels.
_PULL_ACTIONS = ("opened", "closed", "synchronize", "labeled", "synchronized", "label_updated")
_GITEA_REVIEWS = ("pull_request_comment", "pull_request_approved", "pull_request_rejected")


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return bool(secret) and hmac.compare_digest(
        expected.encode(), signature.encode(errors="replace")
    )


def parse_webhook(
    name: str, body: bytes, key_of: Callable[[Repository], str] = lambda each: each.name
) -> Event | None:
    """The event, or None for one that is of no interest to the bot."""
    if body.startswith(b"payload="):
        raise BotError(
            "The webhook is form-encoded.",
            "Set its content type to `application/json` in the forge's settings.",
        )
    try:
        action = _Payload.model_validate_json(body).action
        if kind := _payload_kind(name, action):
            payload = kind.model_validate_json(body)
            forge_id, repo = payload.repository.id, payload.repository.full_name
            return payload.event(key_of(Repository(forge_id, repo)) if forge_id else repo)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the body"
        raise BotError(f"The webhook is malformed at `{where}`: {error['msg']}.") from invalid
    return None


def _payload_kind(name: str, action: str | None) -> "type[_RepositoryPayload] | None":
    if (name, action) == ("issue_comment", "created"):
        return _CommentPayload
    if name == "pull_request" and action in (*_PULL_ACTIONS, "edited"):
        return _PullPayload
    reviews = ("pull_request_review", "submitted"), ("pull_request_review_comment", "created")
    if (name, action) in reviews or (name in _GITEA_REVIEWS and action == "reviewed"):
        return _ReviewPayload
    return None


_Id = Annotated[int, Field(gt=0, lt=2**63)]


class _Payload(BaseModel):
    action: str | None = None


class _User(BaseModel):
    login: str


class _Repository(BaseModel):
    id: _Id | None = None
    # It becomes a path, so neither part may be dots alone.
    full_name: Annotated[str, Field(pattern=r"^\w[\w.-]*/\.*[\w-][\w.-]*$")]


class _RepositoryPayload(_Payload):
    repository: _Repository
    sender: _User

    @abstractmethod
    def event(self, repo: str) -> Event | None: ...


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

    def event(self, repo: str) -> Event | None:
        if self.issue.pull_request is None or not may_hold_command(self.comment.body):
            return None
        return Commented(
            PullRef(repo, self.issue.number),
            self.sender.login,
            self.comment.id,
            self.comment.body,
            self.comment.created_at.timestamp(),
        )


class _Text(BaseModel):
    # GitHub's name, and Gitea's.
    body: str | None = None
    content: str | None = None


class _ReviewPayload(_RepositoryPayload):
    pull_request: _Issue
    review: _Text = _Text()
    comment: _Text = _Text()

    def event(self, repo: str) -> Event | None:
        body = self.comment.body or self.review.body or self.review.content or ""
        pr = PullRef(repo, self.pull_request.number)
        return Reviewed(pr, self.sender.login, body) if may_hold_command(body) else None


class _Base(BaseModel):
    ref: str = ""


class _Head(BaseModel):
    sha: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class _Label(BaseModel):
    name: str


class _Pull(BaseModel):
    number: _Id
    head: _Head
    base: _Base = _Base()
    updated_at: AwareDatetime
    labels: list[_Label] | None = None


class _PullPayload(_RepositoryPayload):
    pull_request: _Pull
    label: _Label | None = None
    changes: dict[str, object] | None = None

    def event(self, repo: str) -> Event | None:
        pull, sender = self.pull_request, self.sender.login
        pr, at = PullRef(repo, pull.number), pull.updated_at.timestamp()
        labeled = partial(
            Labeled, pr, sender, head_sha=pull.head.sha, at=at, base_branch=pull.base.ref
        )
        if self.action == "closed":
            return Closed(pr, sender)
        if self.action == "labeled":
            return labeled(self.label.name) if self.label else None
        if self.action == "label_updated":
            is_set = DEPLOY_LABEL in (label.name for label in pull.labels or ())
            return labeled(DEPLOY_LABEL, polled=True, unconfirmed=True) if is_set else None
        changed = (self.changes or {}).keys()
        if self.action == "edited" and not changed & {"base", "ref"}:
            return None
        # Gitea sends a push some time later, with whatever head and time it finds then.
        is_vague = self.action == "synchronized" or "ref" in changed
        is_new = self.action == "opened"
        return HeadArrived(pr, sender, pull.head.sha, at, is_new, is_vague, pull.base.ref)
