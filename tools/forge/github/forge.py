"""GitHub as the bot's forge."""

import base64
import secrets
from collections.abc import Mapping
from typing import Any

from tools.forge.base import PLOT, FinalRefusalError, StatusState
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
        self, pr: PullRef, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        if self._api.token(pr.repo).permissions.get("statuses") != "write":
            return False
        return super().set_status(
            pr, sha, context=context, state=state, description=description, url=url
        )

    def publish_files(
        self, pr: PullRef, comment_id: int, job: str, files: Mapping[str, bytes], repo: str
    ) -> dict[str, str]:
        """An App can't attach files, so they get a commit that clones don't fetch."""

        def create(kind: str, **body: object) -> Any:
            try:
                return self._api.in_repo(repo, "POST", f"/git/{kind}", body)
            except FinalRefusalError as error:
                if "is empty" not in error.message:
                    raise
                hint = "An admin has to give it a first commit, such as a README."
                raise FinalRefusalError("That repository is empty.", hint) from error

        paths = {
            suffix: f"{'plot' if suffix == PLOT else f'job-{job}'}{suffix}" for suffix in files
        }
        entries = []
        for suffix, content in files.items():
            blob = create("blobs", content=base64.b64encode(content).decode(), encoding="base64")
            entries.append(
                {"path": paths[suffix], "mode": "100644", "type": "blob", "sha": blob["sha"]}
            )
        tree = create("trees", tree=entries)
        commit = create("commits", message=f"Files of job {job}", tree=tree["sha"], parents=[])
        ref = f"refs/plots/pr-{pr.number}/{job}-{secrets.token_hex(4)}"
        create("refs", ref=ref, sha=commit["sha"])
        top = f"{commit['html_url'].rpartition('/commit/')[0]}/blob/{commit['sha']}"
        return {suffix: f"{top}/{path}?raw=true" for suffix, path in paths.items()}
