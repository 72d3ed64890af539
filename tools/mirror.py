"""The bot's own bare copy of a repository, and the job directories that are made from it."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from tools import safe_files, units
from tools.errors import BotError, TemporaryError
from tools.forge.base import PullRequest
from tools.git import GitError, git, git_text
from tools.store.model import Source

# As in the keys of `[download_pr_comments]`, which hold the site's words for each failure.
Step = Literal["git_clone", "git_checkout", "pr_diff", "git_apply", "make_dirs"]

MAX_DIFF_BYTES = 256 * units.MIB


class CheckoutError(BotError):
    def __init__(self, step: Step, detail: str) -> None:
        super().__init__(f"The step `{step}` failed.", detail=detail)
        self.step = step


@contextmanager
def step(name: Step) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise CheckoutError(name, error.detail) from error
    except OSError as error:
        raise CheckoutError("make_dirs", str(error)) from error


class Mirror:
    def __init__(self, state_dir: Path, repo: str) -> None:
        self.path = state_dir / "mirrors" / f"{repo}.git"

    def fetch(self, pull: PullRequest, url: str) -> str:
        """Get both sides of the pull request, and return the tip of its base branch."""
        here = f"refs/pr/{pull.ref.number}"
        with step("git_clone"):
            if not (self.path / "HEAD").exists():
                self.path.mkdir(parents=True, exist_ok=True)
                git("init", "--quiet", "--bare", "--template=", cwd=self.path)
            refspecs = f"+{pull.base_ref}:{here}/base", f"+{pull.head_ref}:{here}/head"
            try:
                self._git("fetch", "--quiet", "--no-tags", "--update-shallow", "--", url, *refspecs)
            except GitError as error:
                if f"remote ref {pull.base_ref}" in error.detail:
                    raise CheckoutError("git_checkout", error.detail) from error
                raise
        if not self._has_commit(pull.head_sha):
            raise TemporaryError("The forge's git server does not have the head commit yet.")
        return self._git("rev-parse", f"{here}/base")

    def commit_between(self, base_sha: str, head_sha: str, abbreviation: str) -> str:
        """The one commit of a pull request that starts like this."""
        commits = {head_sha, *self._git("rev-list", f"{base_sha}..{head_sha}").split()}
        matches = [sha for sha in commits if sha.startswith(abbreviation)]
        if len(matches) != 1:
            cause = "matches several commits" if matches else "is not a commit"
            raise BotError(
                f"`{abbreviation}` {cause} of this pull request.", f"Its head is `{head_sha}`."
            )
        return matches[0]

    def merged_tree(self, base_sha: str, head_sha: str) -> str:
        """The tip of the base branch with the pull request's changes applied."""
        diff = self.pull_diff(base_sha, head_sha)
        with step("git_apply"), tempfile.TemporaryDirectory(dir=self.path) as scratch:
            own_index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git("read-tree", base_sha, cwd=self.path, env=own_index)
            try:
                _apply(diff, self.path, "--cached", env=own_index)
            except GitError:
                self._merge(diff, own_index)
            return git_text("write-tree", cwd=self.path, env=own_index)

    def pull_diff(self, base_sha: str, head_sha: str) -> bytes:
        """What the pull request changes since it left its base branch."""
        try:
            fork_point = self._git("merge-base", base_sha, head_sha)
        except GitError as error:
            detail = error.detail or "It has no commit in common with its base branch."
            raise CheckoutError("pr_diff", detail) from error
        return self._diff(fork_point, head_sha, "--find-renames")

    def check_out(self, source: Source, pr_number: int, directory: Path, depth: int) -> None:
        """Make an empty directory a repository at the base, with the changes uncommitted.

        It is fetched rather than cloned, so that it shares no file with the mirror and holds no
        trace of where the mirror is.
        """
        branch = source.base_branch
        with step("git_checkout"):
            git("init", "--quiet", "--template=", cwd=directory)
            options = ["--quiet", "--no-tags", "--keep", "--no-write-fetch-head", "--no-auto-gc"]
            options += [f"--depth={depth}"] if depth else ["--update-shallow"]
            git("fetch", *options, str(self.path), source.base_sha, cwd=directory)
            git("remote", "add", "origin", _without_password(source.origin_url), cwd=directory)
            git("update-ref", f"refs/remotes/origin/{branch}", source.base_sha, cwd=directory)
            git("checkout", "--quiet", "-B", branch, source.base_sha, cwd=directory)
        with step("git_apply"):
            _apply(self._diff(source.base_sha, source.tree, "--no-renames"), directory)
            saved = self.pull_diff(source.base_sha, source.head_sha)
            safe_files.write(directory / f"{pr_number}.diff", saved)

    def export(self, commit: str, directory: Path) -> None:
        """Write a commit's files, and nothing else, into an empty directory."""
        with step("git_checkout"), tempfile.TemporaryDirectory(dir=self.path) as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(directory)}
            git("read-tree", "--reset", "-u", commit, cwd=self.path, env={**env, "GIT_DIR": "."})

    def _merge(self, diff: bytes, own_index: dict[str, str]) -> None:
        try:
            _apply(diff, self.path, "--cached", "--3way", env=own_index)
        except GitError as error:
            unmerged = git_text("ls-files", "--unmerged", cwd=self.path, env=own_index)
            files = sorted({line.partition("\t")[2] for line in unmerged.splitlines()})
            conflicts = "\n".join(f"conflict in {file}" for file in files)
            raise CheckoutError("git_apply", conflicts or error.detail) from error

    def _diff(self, before: str, after: str, renames: str) -> bytes:
        with step("pr_diff"), tempfile.NamedTemporaryFile(dir=self.path) as file:
            self._git(
                "diff-tree", "-p", "--binary", renames, f"--output={file.name}", before, after
            )
            diff = safe_files.read_whole(Path(file.name), MAX_DIFF_BYTES)
        if diff is None:
            raise BotError(
                f"The changes are larger than the limit of {units.size(MAX_DIFF_BYTES)}.",
                "Keep large files out of the repository.",
            )
        return diff

    def _has_commit(self, sha: str) -> bool:
        try:
            return self._git("cat-file", "-t", sha) == "commit"
        except GitError:
            return False

    def _git(self, *args: str) -> str:
        return git_text(*args, cwd=self.path)


def _apply(diff: bytes, cwd: Path, *options: str, env: dict[str, str] | None = None) -> None:
    if diff:
        git("apply", "--whitespace=nowarn", *options, cwd=cwd, stdin=diff, env=env)


def _without_password(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
