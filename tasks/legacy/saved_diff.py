"""Whether the diff that a job of the original bot saved is what a pull request changes now.

Two diffs of one change can differ in their index lines, hunks and renames, so it is not the text
that is compared: the saved diff must lead to the very tree of the head.
"""

import re
import tempfile
from pathlib import Path

from tools.common import safe_files
from tools.git.mirror import MAX_DIFF_BYTES, Mirror
from tools.git.run import BARE, GitError, git, git_text

_INDEX_LINE = re.compile(rb"^index ([0-9a-f]{7,})\.\.([0-9a-f]{7,})", re.MULTILINE)


def leads_to_head(saved: Path, mirror: Mirror, base_sha: str, head_sha: str) -> bool:
    diff = safe_files.read_whole(saved, MAX_DIFF_BYTES)
    if not diff:
        return False
    with tempfile.TemporaryDirectory(dir=mirror.path) as scratch:
        cwd, env = mirror.path, BARE | {"GIT_INDEX_FILE": f"{scratch}/index"}
        try:
            fork_point = _fork_point(cwd, base_sha, head_sha)
            changes = git(
                "diff-tree", "-r", "--no-renames", fork_point, head_sha, cwd=cwd, env=BARE
            )
            diff = _with_full_ids(diff, changes)
            git("read-tree", fork_point, cwd=cwd, env=env)
            git("apply", "--cached", "--whitespace=nowarn", cwd=cwd, env=env, stdin=diff)
            tree = git_text("write-tree", cwd=cwd, env=env)
        except GitError:
            return False
    return tree == git_text("rev-parse", f"{head_sha}^{{tree}}", cwd=cwd, env=BARE)


def _fork_point(cwd: Path, base_sha: str, head_sha: str) -> str:
    """Once the pull request is merged, it is the base before that merge which counts."""
    later = git_text(
        "rev-list", "--ancestry-path", "--parents", f"{head_sha}..{base_sha}", cwd=cwd, env=BARE
    )
    for _, first_parent, *others in map(str.split, later.splitlines()):
        if head_sha in others:
            base_sha = first_parent
    return git_text("merge-base", base_sha, head_sha, cwd=cwd, env=BARE)


def _with_full_ids(diff: bytes, raw_changes: bytes) -> bytes:
    """GitHub gives only short ids for a binary file. With full ones, git finds its content."""
    ids = {each for line in raw_changes.splitlines() for each in line.split()[2:4]}

    def full(short: bytes) -> bytes:
        matches = [each for each in ids if each.startswith(short)]
        return matches[0] if len(matches) == 1 else short

    return _INDEX_LINE.sub(lambda line: b"index %s..%s" % (full(line[1]), full(line[2])), diff)
