"""The bot's own bare copy of a repository, and the job directories that are made from it."""

import fcntl
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from tools.common import safe_files, units
from tools.common.errors import BotError, TemporaryError
from tools.git.run import BARE, GitError, git, git_text, with_authorization
from tools.model import Origin, PullRef, PullRequest, Source, repository_path

# As in the keys of `[download_pr_comments]`, which hold the site's words for each failure.
Step = Literal["git_clone", "git_checkout", "pr_diff", "git_apply", "make_dirs"]

MAX_DIFF_BYTES = 256 * units.MIB
_STALE_LOCK_S = 60
_LFS_POINTER = "version https://git-lfs.github.com/spec/"
_creating = threading.Lock()


class CheckoutError(BotError):
    def __init__(self, step: Step, detail: str) -> None:
        super().__init__(f"The step `{step}` failed.", detail=detail)
        self.step = step


@contextmanager
def step(name: Step) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        _refuse_bad_name(error)
        raise CheckoutError(name, error.detail) from error
    except OSError as error:
        raise CheckoutError("make_dirs", str(error)) from error


def _refuse_bad_name(error: GitError) -> None:
    if re.search("invalid path|File name too long|beyond a symbolic link", error.detail, re.I):
        raise BotError(
            "A file of this commit has a name that git can't check out here.",
            "Rename or remove it in a new commit, and try again.",
            error.detail,
        ) from error


class Mirror:
    def __init__(self, state_dir: Path, repo: str) -> None:
        self.path = state_dir / "mirrors" / f"{repository_path(repo)}.git"

    def fetch(self, pull: PullRequest, url: str, authorization: str = "") -> str:
        """Get both sides of the pull request, and return the tip of its base branch."""
        here = f"refs/pr/{pull.ref.number}"
        refs = {"base": pull.base_ref, "head": pull.head_ref}
        self._fetch(here, refs, pull.head_sha, url, authorization)
        if self._kind(pull.head_sha) != "commit":
            raise TemporaryError("The forge's git server does not have the head commit yet.")
        return self._git("rev-parse", f"{here}/base")

    def fetch_branch(self, branch: str, url: str, authorization: str) -> str:
        """Returns its tip."""
        ref, env = f"refs/heads/{branch}", with_authorization(url, authorization)
        with step("git_clone"):
            listing = git_text("ls-remote", "--", url, ref, cwd=Path("/"), env=env)
        tips = {name: sha for sha, name in map(str.split, listing.splitlines())}
        if ref not in tips:
            raise BotError(f"The repository has no branch `{branch}`.")
        here = f"refs/branch/{branch.encode().hex()[:200]}"
        self._fetch(here, {"base": ref}, tips[ref], url, authorization)
        return self._git("rev-parse", f"{here}/base")

    def _fetch(
        self, here: str, refs: dict[str, str], sha: str, url: str, authorization: str
    ) -> None:
        """Each of `refs` goes below `here`. `sha` tells which kind of hash the repository uses."""
        with step("git_clone"), self._locked(fcntl.LOCK_SH):
            with _creating:
                if not (self.path / "HEAD").exists():
                    git("init", "--quiet", "--bare", "--template=", _hash_of(sha), cwd=self.path)
            self._remove_stale_locks(here)
            refspecs = (f"+{ref}:{here}/{side}" for side, ref in refs.items())
            try:
                # Without `--keep`, git shows no progress while it gets a few large files.
                options = "--progress", "--keep", "--no-tags", "--update-shallow"
                env = BARE | with_authorization(url, authorization)
                words = "fetch", *options, "--no-write-fetch-head", "--", url, *refspecs
                git(*words, cwd=self.path, env=env)
            except TemporaryError as error:
                raise CheckoutError("git_clone", error.message) from error
            except GitError as error:
                if f"remote ref {refs['base']}" in error.detail:
                    raise CheckoutError("git_checkout", error.detail) from error
                raise

    def has_file(self, commit: str, path: str) -> bool:
        return bool(self._kind(f"{commit}:{path}"))

    def tree_of(self, commit: str) -> str:
        return self._git("rev-parse", f"{commit}^{{tree}}")

    def has(self, source: Source) -> bool:
        return (self.path / "HEAD").exists() and bool(self._kind(source.tree))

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
        """The tip of the base branch with the pull request's changes merged in.

        A real merge: a patch lands wherever its context fits, which in an easystack is often
        more than one place.
        """
        fork_point = self.fork_point(base_sha, head_sha)
        self._diff(fork_point, head_sha, "--find-renames")  # refuses one that is too large
        if fork_point == base_sha:
            return self.tree_of(head_sha)
        # Not merge-tree, which needs git 2.38.
        with step("git_apply"), tempfile.TemporaryDirectory(dir=self.path) as name:
            files = Path(name)
            with self._work_tree(base_sha, files) as env:
                try:
                    git("merge-recursive", fork_point, "--", base_sha, head_sha, cwd=files, env=env)
                except GitError as error:
                    unmerged = git_text("ls-files", "--unmerged", "-z", cwd=files, env=env)
                    paths = {entry.partition("\t")[2] for entry in unmerged.split("\0") if entry}
                    conflicts = "\n".join(f"conflict in {path}" for path in sorted(paths))
                    if not conflicts:
                        _refuse_bad_name(error)
                    raise CheckoutError("git_apply", conflicts or error.detail) from error
                return git_text("write-tree", cwd=files, env=env)

    def pull_diff(self, base_sha: str, head_sha: str) -> bytes:
        """What the pull request changes since it left its base branch."""
        return self._diff(self.fork_point(base_sha, head_sha), head_sha, "--find-renames")

    def check_out(self, source: Source, origin: Origin, directory: Path, depth: int) -> None:
        """Make an empty directory a repository at the base, with the changes uncommitted.

        It is fetched rather than cloned, so that it shares no file with the mirror and holds no
        trace of where the mirror is.
        """
        branch = source.base_branch
        with step("git_checkout"):
            git("init", "--quiet", "--template=", _hash_of(source.base_sha), cwd=directory)
            options = ["--quiet", "--no-tags", "--keep", "--no-write-fetch-head", "--no-auto-gc"]
            options += [f"--depth={depth}"] if depth else ["--update-shallow"]
            git("fetch", *options, str(self.path), source.base_sha, cwd=directory)
            git("remote", "add", "origin", _without_password(source.origin_url), cwd=directory)
            git("update-ref", f"refs/remotes/origin/{branch}", source.base_sha, cwd=directory)
            git("checkout", "--quiet", "-B", branch, source.base_sha, cwd=directory)
        with step("git_apply"):
            if changes := self._diff(source.base_sha, source.tree, "--no-renames"):
                git("apply", "--whitespace=nowarn", cwd=directory, stdin=changes)
            # `git apply` drops these. With them, a script's `git submodule update` is right.
            before, after = self._submodules(source.base_sha), self._submodules(source.tree)
            entries = [f"0 {sha}\t{path}\0" for path, sha in before.items() if path not in after]
            entries += [f"160000 {sha}\t{path}\0" for path, sha in after.items()]
            if before != after:
                listing = os.fsencode("".join(entries))
                git("update-index", "-z", "--index-info", cwd=directory, stdin=listing)
            if isinstance(origin, PullRef):
                saved = self.pull_diff(source.base_sha, source.head_sha)
                safe_files.write(directory / f"{origin.number}.diff", saved)

    def left_out(self, source: Source, directory: Path) -> tuple[list[str], list[str]]:
        """The submodules, and the LFS files, that a checkout lacks."""
        pointers = []
        if self._files_with("filter=lfs", source.tree, "*.gitattributes"):
            pointers = self._files_with(f"^{_LFS_POINTER}", source.tree)
        contents = {path: safe_files.read_whole(directory / path, 1024) for path in pointers}
        unfetched = [path for path in pointers if _LFS_POINTER.encode() in (contents[path] or b"")]
        return list(self._submodules(source.tree)), unfetched

    def _submodules(self, tree: str) -> dict[str, str]:
        listing = git("ls-tree", "-r", "-d", "-z", tree, cwd=self.path, env=BARE)
        found = re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]*)", os.fsdecode(listing))
        return {path: sha for sha, path in found}

    def _files_with(self, pattern: str, tree: str, *paths: str) -> list[str]:
        with suppress(GitError):  # as when nothing matches
            found = git("grep", "-lz", "-e", pattern, tree, "--", *paths, cwd=self.path, env=BARE)
            return [each.partition(":")[2] for each in os.fsdecode(found).split("\0") if each]
        return []

    def export(self, commit: str, directory: Path) -> None:
        """Write a commit's files, and nothing else, into an empty directory."""
        with step("git_checkout"), self._work_tree(commit, directory):
            pass

    def prune(self, in_use: Callable[[], tuple[Collection[int], Collection[Source]]]) -> None:
        """Delete all that the pull requests and sources from `in_use` don't need."""
        # During a fetch it is left for the next time.
        with suppress(BlockingIOError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            numbers, sources = in_use()
            refs = self._git("for-each-ref", "--sort=-committerdate", "--format=%(refname)").split()
            # The newest base stays, so that the next fetch is not that of the whole history.
            kept = [ref for ref in refs if ref.endswith("/base")][:1]
            kept += [f"refs/pr/{number}/{side}" for number in numbers for side in ("base", "head")]
            # No other ref leads to a merged tree, or to a head that was pushed over.
            needed = (sha for each in sources for sha in (each.head_sha, each.base_sha, each.tree))
            changes = dict.fromkeys(set(refs) - set(kept), "delete {}")
            changes |= {
                f"refs/keep/{sha}": f"update {{}} {sha}" for sha in needed if self._kind(sha)
            }
            script = "".join(f"{change.format(ref)}\n" for ref, change in changes.items())
            git("update-ref", "--stdin", cwd=self.path, stdin=script.encode(), env=BARE)
            self._git("gc", "--quiet", "--prune=1.hour.ago")

    @contextmanager
    def _locked(self, kind: int) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / "in-use").open("a+") as file:
            fcntl.flock(file, kind)
            yield

    @contextmanager
    def _work_tree(self, commit: str, directory: Path) -> Iterator[dict[str, str]]:
        """The environment in which git takes the directory, filled from the commit, as its own."""
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            env = {
                "GIT_DIR": str(self.path),
                "GIT_WORK_TREE": str(directory),
                "GIT_INDEX_FILE": f"{scratch}/index",
                # The mirror has no remote from which git-lfs could get a file.
                "GIT_LFS_SKIP_SMUDGE": "1",
            }
            git("read-tree", "--reset", "-u", commit, cwd=directory, env=env)
            yield env

    def fork_point(self, base_sha: str, head_sha: str) -> str:
        try:
            return self._git("merge-base", base_sha, head_sha)
        except GitError as error:
            detail = error.detail or "It has no commit in common with its base branch."
            raise CheckoutError("pr_diff", detail) from error

    def _remove_stale_locks(self, refs: str) -> None:
        """A git that was killed leaves them, and no later fetch would get past."""
        for lock in (*self.path.glob("*.lock"), *(self.path / refs).glob("*.lock")):
            with suppress(FileNotFoundError):
                if time.time() - lock.stat().st_mtime > _STALE_LOCK_S:
                    lock.unlink()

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

    def _kind(self, sha: str) -> str:
        """Empty if there is no such object."""
        try:
            return self._git("cat-file", "-t", sha)
        except GitError:
            return ""

    def _git(self, *args: str) -> str:
        return git_text(*args, cwd=self.path, env=BARE)


def _hash_of(sha: str) -> str:
    """Whatever the account's default is."""
    return f"--object-format={'sha1' if len(sha) == 40 else 'sha256'}"


def _without_password(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
