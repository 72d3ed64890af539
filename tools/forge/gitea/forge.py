"""Gitea or Forgejo as the bot's forge."""

from collections.abc import Mapping
from typing import Any

from tools.config.values import is_listed
from tools.forge.base import ForbiddenError, StatusState
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.timeline import pushed_at, timeline
from tools.forge.rest import RestForge, basic_authorization, login
from tools.model import PullRef


class Gitea(RestForge[GiteaApi]):
    _own_login = ""

    def _head_pushed_at(self, pr: PullRef, pull: Any) -> float:
        return pushed_at(timeline(self._api, pr), pull["head"]["sha"])

    def _is_by_bot(self, comment: Any) -> bool:
        """To Gitea a bot is a user like any other, so app.cfg has to name them."""
        bots = self.own_login(), *self._api.settings().other_bots
        return is_listed(login(comment["user"]), bots)

    def git_authorization(self, repo: str) -> str:
        return basic_authorization(self.own_login(), self._api.token())

    def own_login(self) -> str:
        self._own_login = self._own_login or login(self._api.request("GET", "/user"))
        return self._own_login

    def set_status(
        self, pr: PullRef, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        try:
            return super().set_status(
                pr, sha, context=context, state=state, description=description, url=url
            )
        except ForbiddenError:
            return False

    def publish_files(
        self, pr: PullRef, comment_id: int, job: str, files: Mapping[str, bytes], repo: str
    ) -> dict[str, str]:
        """As attachments, which an attempt whose answer never came may have made already."""
        path, urls = f"{self._api.path_of(pr.repo)}/issues/comments/{comment_id}/assets", {}
        present = {each["name"]: each for each in self._api.request("GET", path) or ()}
        for suffix, content in files.items():
            name = f"job-{job}{suffix}"
            attachment = present.get(name) or self._api.request(
                "POST", path, files={"attachment": (name, content)}
            )
            urls[suffix] = str(attachment["browser_download_url"])
        return urls
