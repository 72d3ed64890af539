"""A local branch as the pull request, with comments kept in memory."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tools.common.errors import BotError
from tools.forge.base import Comment, Reaction, StatusState
from tools.git.run import GitError, git_text
from tools.model import PullRef, PullRequest, Remote

_USUAL_BASES = ("main", "master", "origin/HEAD", "origin/main", "origin/master")


class LocalBranch:
    def __init__(self, repository: Path, base: str | None, pictures: Path) -> None:
        self._pictures = pictures
        try:
            self.repository = Path(git_text("rev-parse", "--show-toplevel", cwd=repository))
        except BotError as error:
            raise BotError(
                f"`{repository}` is not a git repository.",
                "Name the repository to build, or run `eessi-bot try --example`.",
            ) from error
        self._head_sha = self._commit("HEAD")
        self._base = base or next(filter(self._commit, _USUAL_BASES), "main")
        self._base_sha = self._commit(self._base)
        if not self._head_sha or not self._base_sha:
            raise BotError(
                f"`{self.repository}` has no commit `{self._base if self._head_sha else 'HEAD'}`.",
                "Commit your work, and name the branch that it is meant for with `--base`.",
            )
        self.differs_from_base = self._head_sha != self._base_sha
        self.ref = PullRef("local/branch", 1)
        self._comments: dict[int, Comment] = {}

    def _commit(self, ref: str) -> str:
        try:
            return git_text(
                "rev-parse",
                "--verify",
                "--end-of-options",
                f"{ref}^{{commit}}",
                cwd=self.repository,
            )
        except GitError:
            return ""

    def has_uncommitted_changes(self) -> bool:
        return bool(git_text("status", "--porcelain", "--untracked-files=no", cwd=self.repository))

    def pull_request(self, pr: PullRef) -> PullRequest:
        is_branch = bool(self._commit(f"refs/heads/{self._base}"))
        return PullRequest(
            ref=pr,
            is_open=True,
            head_sha=self._head_sha,
            head_ref=self._head_sha,
            base_ref=self._base_sha,
            base_branch=self._base if is_branch else "base",
            clone_url=str(self.repository),
            ssh_url=str(self.repository),
            head_pushed_at=0,
        )

    def remote(self, repo: str) -> Remote:
        return Remote(self._base, str(self.repository), str(self.repository))

    def git_authorization(self, repo: str) -> str:
        return ""

    def own_login(self) -> str:
        return "eessi-bot"

    def comments(self, pr: PullRef) -> list[Comment]:
        return list(self._comments.values())

    def comment(self, pr: PullRef, comment_id: int) -> Comment:
        return self._comments[comment_id]

    def create_comment(self, pr: PullRef, body: str) -> Comment:
        comment = Comment(len(self._comments) + 1, body, "", self.own_login(), by_bot=True)
        self._comments[comment.id] = comment
        return comment

    def edit_comment(self, pr: PullRef, comment_id: int, body: str) -> None:
        self._comments[comment_id] = replace(self._comments[comment_id], body=body)

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None:
        """A terminal has no place for a reaction."""

    def set_status(
        self, pr: PullRef, sha: str, *, context: str, state: StatusState, description: str, url: str
    ) -> bool:
        return False

    def publish_files(
        self, pr: PullRef, comment_id: int, job: str, files: Mapping[str, bytes], repo: str
    ) -> dict[str, str]:
        """`repo` is ignored: they go beside the page that shows them."""
        for suffix, content in files.items():
            (self._pictures / f"{job}{suffix}").write_bytes(content)
        return {suffix: f"{job}{suffix}" for suffix in files}
