"""The webhooks of GitHub, and of Gitea, which has the same headers and nearly the same bodies."""

import hashlib
import hmac
from abc import abstractmethod
from functools import partial
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field

from tools.common.environment import ForgeSecret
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
from tools.forge.webhooks import Headers, Id, KeyOf, Sha, Webhooks, is_same, validated
from tools.model import REPOSITORY_NAME, PullRef

# GitHub's, then Gitea's words for a push and for a change of labels.
_PULL_ACTIONS = ("opened", "closed", "synchronize", "labeled", "synchronized", "label_updated")
_GITEA_REVIEWS = ("pull_request_comment", "pull_request_approved", "pull_request_rejected")


class RestWebhooks(Webhooks):
    secret_variable = ForgeSecret.GITHUB_APP_SECRET_TOKEN
    event_header = "X-GitHub-Event"
    delivery_headers = ("X-GitHub-Delivery",)

    def fault_of(self, headers: Headers, body: bytes, secret: str) -> str:
        expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        is_signed = is_same(expected, headers.get("x-hub-signature-256", ""))
        return "" if is_signed else "X-Hub-Signature-256 is missing or wrong."

    def parse(self, name: str, body: bytes, key_of: KeyOf) -> Event | None:
        if body.startswith(b"payload="):
            raise BotError(
                "The webhook is form-encoded.",
                "Set its content type to `application/json` in the forge's settings.",
            )
        if not (kind := _payload_kind(name, validated(_Payload, body).action)):
            return None
        payload = validated(kind, body)
        forge_id, repo = payload.repository.id, payload.repository.full_name
        return payload.event(key_of(Repository(forge_id, repo)) if forge_id else repo)


def _payload_kind(name: str, action: str | None) -> "type[_RepositoryPayload] | None":
    if (name, action) == ("issue_comment", "created"):
        return _CommentPayload
    if name == "pull_request" and action in (*_PULL_ACTIONS, "edited"):
        return _PullPayload
    reviews = ("pull_request_review", "submitted"), ("pull_request_review_comment", "created")
    if (name, action) in reviews or (name in _GITEA_REVIEWS and action == "reviewed"):
        return _ReviewPayload
    return None


class _Payload(BaseModel):
    action: str | None = None


class _User(BaseModel):
    login: str


class _Repository(BaseModel):
    id: Id | None = None
    full_name: Annotated[str, Field(pattern=REPOSITORY_NAME)]


class _RepositoryPayload(_Payload):
    repository: _Repository
    sender: _User

    @abstractmethod
    def event(self, repo: str) -> Event | None: ...


class _Issue(BaseModel):
    number: Id
    pull_request: dict[str, object] | None = None


class _Comment(BaseModel):
    id: Id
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
    sha: Sha


class _Label(BaseModel):
    name: str


class _Pull(BaseModel):
    number: Id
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
