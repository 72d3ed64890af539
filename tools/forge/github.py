"""GitHub as the bot's forge."""

import base64
import secrets
from datetime import datetime
from typing import Any

from tools.forge.base import Comment, PullRef, PullRequest, Reaction, StatusState
from tools.forge.github_api import GitHubApi

_MAX_STATUS_DESCRIPTION = 140


class GitHub:
    def __init__(self, api: GitHubApi) -> None:
        self._api = api
        self._own_login = ""

    def pull_request(self, pr: PullRef) -> PullRequest:
        pull = self._api.in_repo(pr.repo, "GET", f"/pulls/{pr.number}")
        pushed_at = (pull["head"]["repo"] or {}).get("pushed_at")
        return PullRequest(
            ref=pr,
            is_open=pull["state"] == "open",
            head_sha=pull["head"]["sha"],
            head_ref=f"refs/pull/{pr.number}/head",
            base_ref=f"refs/heads/{pull['base']['ref']}",
            base_branch=pull["base"]["ref"],
            clone_url=pull["base"]["repo"]["clone_url"],
            ssh_url=pull["base"]["repo"]["ssh_url"],
            head_pushed_at=datetime.fromisoformat(pushed_at).timestamp() if pushed_at else None,
        )

    def git_authorization(self, repo: str) -> str:
        token = self._api.token(repo)
        if "contents" not in token.permissions:
            return ""
        return "Basic " + base64.b64encode(f"x-access-token:{token.value}".encode()).decode()

    def own_login(self) -> str:
        self._own_login = self._own_login or f"{self._api.as_app('GET', '/app')['slug']}[bot]"
        return self._own_login

    def comments(self, pr: PullRef) -> list[Comment]:
        return list(map(_comment, self._api.pages(pr.repo, f"/issues/{pr.number}/comments")))

    def comment(self, pr: PullRef, comment_id: int) -> Comment:
        return _comment(self._api.in_repo(pr.repo, "GET", f"/issues/comments/{comment_id}"))

    def create_comment(self, pr: PullRef, body: str) -> Comment:
        path = f"/issues/{pr.number}/comments"
        return _comment(self._api.in_repo(pr.repo, "POST", path, {"body": body}))

    def edit_comment(self, pr: PullRef, comment_id: int, body: str) -> None:
        self._api.in_repo(pr.repo, "PATCH", f"/issues/comments/{comment_id}", {"body": body})

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None:
        path = f"/issues/comments/{comment_id}/reactions"
        self._api.in_repo(pr.repo, "POST", path, {"content": reaction})

    def set_status(
        self, repo: str, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        if self._api.token(repo).permissions.get("statuses") != "write":
            return False
        status = {
            "context": context,
            "state": state,
            "description": description[:_MAX_STATUS_DESCRIPTION],
            "target_url": url or None,
        }
        self._api.in_repo(repo, "POST", f"/statuses/{sha}", status)
        return True

    def publish_image(self, pr: PullRef, name: str, png: bytes, repo: str) -> str:
        """An App can't attach files, so the picture gets a commit that clones don't fetch."""

        def create(kind: str, **body: object) -> Any:
            return self._api.in_repo(repo, "POST", f"/git/{kind}", body)

        blob = create("blobs", content=base64.b64encode(png).decode(), encoding="base64")
        entry = {"path": "plot.png", "mode": "100644", "type": "blob", "sha": blob["sha"]}
        tree = create("trees", tree=[entry])
        commit = create("commits", message=f"Plot of job {name}", tree=tree["sha"], parents=[])
        ref = f"refs/plots/pr-{pr.number}/{name}-{secrets.token_hex(4)}"
        create("refs", ref=ref, sha=commit["sha"])
        repository_url = commit["html_url"].rpartition("/commit/")[0]
        return f"{repository_url}/blob/{commit['sha']}/plot.png?raw=true"


def _comment(comment: Any) -> Comment:
    user = comment["user"] or {}
    return Comment(
        id=comment["id"],
        body=comment.get("body") or "",
        url=comment["html_url"],
        author=user.get("login", ""),
        by_bot=user.get("type") == "Bot",
    )
