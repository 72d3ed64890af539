"""GitLab as the bot's forge."""

from collections.abc import Mapping
from typing import Any

from tools.common.errors import TemporaryError
from tools.config.values import is_listed
from tools.forge.base import Comment, NotFoundError, Reaction, StatusState
from tools.forge.gitlab import history, quick_actions, statuses
from tools.forge.gitlab.api import GitLabApi, is_open, page_url, username
from tools.forge.rest import basic_authorization, seconds
from tools.model import PullRef, PullRequest, Remote


class GitLab:
    def __init__(self, api: GitLabApi) -> None:
        self._api = api
        # By token, since a new project token is a new account.
        self._accounts: dict[str, Any] = {}

    def pull_request(self, pr: PullRef) -> PullRequest:
        found, remote = self._api.in_pull(pr, "GET"), self.remote(pr.repo)
        head_sha, is_merged = found["sha"] or "", found["state"] == "merged"
        if is_open(found) and not head_sha:
            raise TemporaryError("GitLab has no commit for this merge request yet.")
        merger = found.get("merge_user") or found.get("merged_by")
        return PullRequest(
            ref=pr,
            is_open=is_open(found),
            head_sha=head_sha,
            # GitLab deletes that ref 14 days after the close, but keeps the commit.
            head_ref=f"refs/merge-requests/{pr.number}/head" if is_open(found) else head_sha,
            base_ref=f"refs/heads/{found['target_branch']}",
            base_branch=found["target_branch"],
            clone_url=remote.clone_url,
            ssh_url=remote.ssh_url,
            head_pushed_at=history.pushed_at(self._api, pr, head_sha),
            updated_at=seconds(found["updated_at"]),
            merged_by=username(merger) if is_merged else None,
            merge_commit=found["merge_commit_sha"] or "",
            fork_point=(found.get("diff_refs") or {}).get("base_sha") or "",
            has_exact_history=True,
        )

    def remote(self, repo: str) -> Remote:
        project = self._api.in_repo(repo, "GET", "")
        # An account that may not read the code is not told the default branch.
        branch = project.get("default_branch") or ""
        return Remote(branch, project["http_url_to_repo"], project["ssh_url_to_repo"])

    def git_authorization(self, repo: str) -> str:
        return basic_authorization("oauth2", self._api.token())

    def own_login(self) -> str:
        return username(self._account())

    def comments(self, pr: PullRef) -> list[Comment]:
        notes = self._api.list_of(pr, "notes", sort="asc")
        return [self._comment(pr, each) for each in notes if not each["system"]]

    def comment(self, pr: PullRef, comment_id: int) -> Comment:
        note = self._api.in_pull(pr, "GET", f"/notes/{comment_id}")
        if note["author"]["id"] != self._account()["id"]:
            raise NotFoundError("The note is by the account of an earlier token.")
        return self._comment(pr, note)

    def create_comment(self, pr: PullRef, body: str) -> Comment:
        note = self._api.in_pull(pr, "POST", "/notes", {"body": quick_actions.escaped(body)})
        return self._comment(pr, note)

    def edit_comment(self, pr: PullRef, comment_id: int, body: str) -> None:
        self._api.in_pull(pr, "PUT", f"/notes/{comment_id}", {"body": quick_actions.escaped(body)})

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None:
        try:
            self._api.in_pull(pr, "POST", f"/notes/{comment_id}/award_emoji", {"name": reaction})
        except NotFoundError as error:
            if "has already been taken" not in error.message:
                raise

    def set_status(
        self, pr: PullRef, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        is_wanted = self._api.settings().commit_statuses
        return is_wanted and statuses.set_status(
            self._api, pr, sha, context, state, description, url
        )

    def publish_files(
        self, pr: PullRef, comment_id: int, job: str, files: Mapping[str, bytes], repo: str
    ) -> dict[str, str]:
        """As the project's uploads. GitLab completes their addresses when it shows a note."""
        path, urls = f"{self._api.path_of(pr.repo)}/uploads", {}
        for suffix, content in files.items():
            upload = self._api.request(
                "POST", path, files={"file": (f"job-{job}{suffix}", content)}
            )
            urls[suffix] = str(upload["url"])
        return urls

    def _account(self) -> Any:
        if (token := self._api.token()) not in self._accounts:
            self._accounts[token] = self._api.request("GET", "/v4/user")
        return self._accounts[token]

    def _comment(self, pr: PullRef, note: Any) -> Comment:
        """A note does not say whether its author is a bot, so app.cfg has to name them."""
        settings, author = self._api.settings(), username(note["author"])
        present = PullRef(self._api.notes.present_name(pr.repo), pr.number)
        return Comment(
            id=note["id"],
            body=quick_actions.unescaped(note["body"]),
            url=page_url(settings, present, note["id"]),
            author=author,
            by_bot=is_listed(author, (self.own_login(), *settings.other_bots)),
        )
