"""GitHub as the bot's forge."""

import base64
import secrets
from typing import Any

from tools.forge.base import StatusState
from tools.forge.github.api import GitHubApi
from tools.forge.rest import RestForge, basic_authorization, seconds
from tools.model import PullRef


class GitHub(RestForge[GitHubApi]):
    _own_login = ""

    def _head_pushed_at(self, pr: PullRef, pull: Any) -> float | None:
        pushed_at = (pull["head"]["repo"] or {}).get("pushed_at")
        return seconds(pushed_at) if pushed_at else None

    def _is_by_bot(self, comment: Any) -> bool:
        return (comment["user"] or {}).get("type") == "Bot"

    def git_authorization(self, repo: str) -> str:
        token = self._api.token(repo)
        if "contents" not in token.permissions:
            return ""
        return basic_authorization("x-access-token", token.value)

    def own_login(self) -> str:
        self._own_login = self._own_login or f"{self._api.as_app('GET', '/app')['slug']}[bot]"
        return self._own_login

    def set_status(
        self, repo: str, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        if self._api.token(repo).permissions.get("statuses") != "write":
            return False
        return super().set_status(
            repo, sha, context=context, state=state, description=description, url=url
        )

    def publish_image(self, pr: PullRef, comment_id: int, name: str, png: bytes, repo: str) -> str:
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
