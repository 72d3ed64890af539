"""What GitHub's API and Gitea's, which was modelled on it, have in common."""

import base64
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Generic, Protocol, TypeVar

from tools.forge.base import (
    Comment,
    PolledComment,
    PolledPull,
    Reaction,
    Repository,
    Review,
    StatusState,
)
from tools.model import PullRef, PullRequest, Remote

_MAX_STATUS_DESCRIPTION = 140


class RestApi(Protocol):
    def in_repo(self, repo: str, method: str, path: str, body: object = None) -> Any: ...

    def pages(self, repo: str, path: str) -> Iterator[Any]: ...


Api = TypeVar("Api", bound=RestApi)


class RestForge(ABC, Generic[Api]):
    def __init__(self, api: Api) -> None:
        self._api = api

    @abstractmethod
    def _head_pushed_at(self, pr: PullRef, pull: Any) -> float | None: ...

    @abstractmethod
    def _is_by_bot(self, comment: Any) -> bool: ...

    def pull_request(self, pr: PullRef) -> PullRequest:
        pull = self._api.in_repo(pr.repo, "GET", f"/pulls/{pr.number}")
        return PullRequest(
            ref=pr,
            is_open=pull["state"] == "open",
            head_sha=pull["head"]["sha"],
            head_ref=f"refs/pull/{pr.number}/head",
            base_ref=f"refs/heads/{pull['base']['ref']}",
            base_branch=pull["base"]["ref"],
            clone_url=pull["base"]["repo"]["clone_url"],
            ssh_url=pull["base"]["repo"]["ssh_url"],
            head_pushed_at=self._head_pushed_at(pr, pull),
            updated_at=seconds(pull["updated_at"]),
            head_repo=(pull["head"]["repo"] or {}).get("full_name", ""),
            head_branch=pull["head"]["ref"],
            merged_by=login(pull["merged_by"]) if pull.get("merged") else None,
            merge_commit=pull.get("merge_commit_sha") or "",
        )

    def remote(self, repo: str) -> Remote:
        found = self._api.in_repo(repo, "GET", "")
        return Remote(found["default_branch"], found["clone_url"], found["ssh_url"])

    def comments(self, pr: PullRef) -> list[Comment]:
        return list(map(self._comment, self._api.pages(pr.repo, f"/issues/{pr.number}/comments")))

    def comment(self, pr: PullRef, comment_id: int) -> Comment:
        return self._comment(self._api.in_repo(pr.repo, "GET", f"/issues/comments/{comment_id}"))

    def create_comment(self, pr: PullRef, body: str) -> Comment:
        path = f"/issues/{pr.number}/comments"
        return self._comment(self._api.in_repo(pr.repo, "POST", path, {"body": body}))

    def edit_comment(self, pr: PullRef, comment_id: int, body: str) -> None:
        self._api.in_repo(pr.repo, "PATCH", f"/issues/comments/{comment_id}", {"body": body})

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None:
        path = f"/issues/comments/{comment_id}/reactions"
        self._api.in_repo(pr.repo, "POST", path, {"content": reaction})

    def set_status(
        self, pr: PullRef, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        status = {
            "context": context,
            "state": state,
            "description": description[:_MAX_STATUS_DESCRIPTION],
            "target_url": url or None,
        }
        self._api.in_repo(pr.repo, "POST", f"/statuses/{sha}", status)
        return True

    def _comment(self, comment: Any) -> Comment:
        return Comment(
            id=comment["id"],
            body=comment.get("body") or "",
            url=comment["html_url"],
            author=login(comment["user"]),
            by_bot=self._is_by_bot(comment),
        )


def polled_comments(repo: str, listed: Iterable[Any]) -> list[PolledComment]:
    """Those that are on pull requests."""
    return [
        PolledComment(
            PullRef(repo, int(found[1])),
            each["id"],
            login(each["user"]),
            each["body"],
            seconds(each["created_at"]),
            seconds(each["updated_at"]),
            each.get("node_id", ""),
        )
        for each in listed
        if (found := re.search(r"/pulls?/(\d+)(#|$)", each["html_url"]))
    ]


def polled_pull(repo: str, pull: Any) -> PolledPull:
    # Gitea keeps `closed_at` after a reopening.
    is_closed = pull["closed_at"] and pull.get("state") != "open"
    return PolledPull(
        PullRef(repo, pull["number"]),
        login(pull["user"]),
        pull["head"]["sha"],
        pull["base"]["ref"],
        tuple(label["name"] for label in pull["labels"] or ()),
        seconds(pull["created_at"]),
        seconds(pull["updated_at"]),
        seconds(pull["closed_at"]) if is_closed else None,
    )


def repository(listed: Any) -> Repository:
    return Repository(listed["id"], listed["full_name"])


def reviews(listed: Iterable[Any]) -> list[Review]:
    """Reviews or their comments. One that is still being written has no time."""
    return [
        Review(login(each["user"]), each["body"], seconds(at))
        for each in listed
        if each["body"] and (at := each.get("submitted_at") or each.get("created_at"))
    ]


def login(user: Any) -> str:
    """Empty for an account that has been deleted."""
    return str(user["login"]) if user else ""


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def stamp(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
