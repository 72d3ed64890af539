"""GitLab's webhooks, which carry either the secret token itself or a signature."""

import base64
import binascii
import hmac
import re
import time
from abc import abstractmethod
from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field

from tools.common.environment import ForgeSecret
from tools.common.errors import BotError
from tools.common.finding import CheckWarning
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
from tools.forge.gitlab.polling import ON_A_LINE
from tools.forge.webhooks import Headers, Id, KeyOf, Sha, Webhooks, is_same, validated
from tools.model import REPOSITORY_NAME, PullRef

_SIGNING = "whsec_"
# As Standard Webhooks advises, against a delivery that someone has recorded.
_MAX_AGE_S = 300
_CLOCK_SLACK_S = 60


class GitLabWebhooks(Webhooks):
    secret_variable = ForgeSecret.GITLAB_WEBHOOK_SECRET_TOKEN
    event_header = "X-Gitlab-Event"
    # Not `X-Gitlab-Event-UUID`, which a chain of events shares.
    delivery_headers = "webhook-id", "Idempotency-Key"
    # GitLab disables a hook that fails four times in a row.
    status_if_malformed = 200

    def fault_of(self, headers: Headers, body: bytes, secret: str) -> str:
        if not secret.startswith(_SIGNING):
            has_token = is_same(secret, headers.get("x-gitlab-token", ""))
            return "" if has_token else "X-Gitlab-Token is missing or wrong."
        if not (key := _signing_key(secret)):
            return "The bot's signing token is damaged."
        sent_at = headers.get("webhook-timestamp", "")
        signed = f"{headers.get('webhook-id', '')}.{sent_at}.".encode(errors="replace") + body
        expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        if not any(is_same(expected, e) for e in headers.get("webhook-signature", "").split()):
            return "webhook-signature is missing or wrong."
        if (
            not re.fullmatch(r"[0-9]{1,12}", sent_at)
            or abs(time.time() - int(sent_at)) > _MAX_AGE_S
        ):
            return "webhook-timestamp is more than five minutes from the bot's clock."
        return ""

    def check_secret(self) -> str:
        found = super().check_secret()
        if not self.secret().startswith(_SIGNING):
            raise CheckWarning(
                "It is a secret token, which GitLab sends as it is with every webhook.",
                "Give the webhook an `https://` address. From GitLab 19, use a signing token.",
            )
        if not _signing_key(self.secret()):
            raise BotError(
                f"`{self.secret_variable}` starts with `{_SIGNING}`, but the rest is not base64.",
                "Copy the whole signing token from GitLab.",
            )
        return found

    def parse(self, name: str, body: bytes, key_of: KeyOf) -> Event | None:
        outline = validated(_Outline, body)
        payload: _Payload
        if outline.object_kind == "merge_request":
            payload = validated(_MergeRequestPayload, body)
        elif outline.object_kind == "note" and outline.merge_request is not None:
            payload = validated(_NotePayload, body)
        else:
            return None
        project = payload.project
        return payload.event(key_of(Repository(project.id, project.path_with_namespace)))


def _signing_key(secret: str) -> bytes:
    """Empty if it is not valid."""
    try:
        return base64.b64decode(secret.strip().removeprefix(_SIGNING).encode(), validate=True)
    except (binascii.Error, UnicodeError):
        return b""


def _as_iso(written: object) -> object:
    """Older releases write `2015-05-17 18:21:36 UTC`, or an offset after the space."""
    if not isinstance(written, str):
        return written
    return re.sub(r" ([+-]\d\d):?(\d\d)$", r"\1:\2", written.replace(" UTC", "Z"))


_Time = Annotated[AwareDatetime, BeforeValidator(_as_iso)]


class _Outline(BaseModel):
    object_kind: str = ""
    merge_request: dict[str, Any] | None = None


class _User(BaseModel):
    username: str


class _Project(BaseModel):
    id: Id
    path_with_namespace: Annotated[str, Field(pattern=REPOSITORY_NAME)]


class _Payload(BaseModel):
    user: _User
    project: _Project

    @abstractmethod
    def event(self, repo: str) -> Event | None: ...


class _Numbered(BaseModel):
    iid: Id


class _Note(BaseModel):
    id: Id
    note: str
    created_at: _Time
    # The releases that lack it send nothing for an edit.
    action: str = "create"
    type: str | None = None
    system: bool = False
    updated_by_id: int | None = None


class _NotePayload(_Payload):
    object_attributes: _Note
    merge_request: _Numbered

    def event(self, repo: str) -> Event | None:
        note, pr = self.object_attributes, PullRef(repo, self.merge_request.iid)
        # For an edit, `user` is the note's author and not its editor.
        if note.action != "create" or note.system or not may_hold_command(note.note):
            return None
        if note.type in ON_A_LINE:
            return Reviewed(pr, self.user.username, note.note)
        # An owner may date a note ahead, which would let it pass for later pushes.
        at, now = note.created_at.timestamp(), time.time()
        at = now if at > now + _CLOCK_SLACK_S else at
        # GitLab fills this webhook from a queue, so the note may have been edited by then.
        edited = note.updated_by_id is not None
        return Commented(pr, self.user.username, note.id, note.note, at, edited)


class _Commit(BaseModel):
    id: Sha


class _MergeRequest(_Numbered):
    action: str | None = None
    target_branch: str
    updated_at: _Time
    last_commit: _Commit | None = None
    oldrev: str | None = None


class _Label(BaseModel):
    title: str


class _LabelChange(BaseModel):
    previous: list[_Label] = []
    current: list[_Label] = []

    def adds(self, title: str) -> bool:
        label = _Label(title=title)
        return label in self.current and label not in self.previous


class _Changes(BaseModel):
    labels: _LabelChange = _LabelChange()
    target_branch: object = None
    # All that some releases show of a new target branch.
    merge_status: object = None


class _MergeRequestPayload(_Payload):
    object_attributes: _MergeRequest
    changes: _Changes = _Changes()

    def event(self, repo: str) -> Event | None:
        found, sender, changes = self.object_attributes, self.user.username, self.changes
        pr, base = PullRef(repo, found.iid), found.target_branch
        if found.action in ("close", "merge"):
            return Closed(pr, sender)
        if found.last_commit is None:
            return None
        head_sha = found.last_commit.id
        if found.action == "update" and changes.labels.adds(DEPLOY_LABEL):
            # The webhook has no time for it, since a label need not move `updated_at`.
            return Labeled(
                pr, sender, DEPLOY_LABEL, head_sha, polled=True, unconfirmed=True, base_branch=base
            )
        has_moved = found.oldrev or changes.target_branch or changes.merge_status
        if found.action in ("open", "reopen") or (found.action == "update" and has_moved):
            at, is_new = found.updated_at.timestamp(), found.action == "open"
            return HeadArrived(pr, sender, head_sha, at, is_new, True, base)
        return None
