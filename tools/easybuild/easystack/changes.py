"""The old and new content of the files that a change touches, read with a few calls to git."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tools.common import safe_files
from tools.common.errors import BotError
from tools.easybuild.easystack.document import MAX_BYTES
from tools.git.run import BARE, GitError, git

_FILE_MODES = ("100644", "100755")


class Change(NamedTuple):
    """A side is None where there is no regular file; a symlink counts as none."""

    path: str
    before: bytes | None
    after: bytes | None


def between_trees(
    git_dir: Path, before: str, after: str, wanted: Callable[[str], bool]
) -> list[Change]:
    words = "diff-tree", "-r", "-z", "--no-renames", "--end-of-options", before, after, "--"
    fields = _fields(_git_in(git_dir, *words))
    sides = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        if wanted(path):
            old_mode, new_mode, old, new, _ = header.removeprefix(":").split()
            sides[path] = (
                old if old_mode in _FILE_MODES else "",
                new if new_mode in _FILE_MODES else "",
            )
    blobs = read_blobs(git_dir, (blob for pair in sides.values() for blob in pair))
    return [
        Change(path, blobs.get(old), blobs.get(new))
        for path, (old, new) in sides.items()
        if old != new
    ]


def in_work_tree(repo: Path, base: str, wanted: Callable[[str], bool]) -> list[Change]:
    # `git diff` would refresh the index and run the repository's filters, so compare by hand.
    top = top_of(repo)
    old = files_at(top, base)
    listing = ("ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
    listed = _fields(git(*listing, cwd=top))
    sparse = {entry[2:] for entry in listed if entry.startswith("S ")}
    new = {}
    for path in filter(wanted, sorted({entry[2:] for entry in listed} | old.keys())):
        content = _read(top / path)
        if content is None and path in sparse:
            continue
        if content is None or not is_blob(content, old.get(path, "")):
            new[path] = content
    blobs = read_blobs(top, (old.get(path, "") for path in new))
    return [Change(path, blobs.get(old.get(path, "")), content) for path, content in new.items()]


def top_of(repo: Path) -> Path:
    hint = "Give the directory of a git checkout."
    if not repo.is_dir():
        raise BotError(f"`{repo}` is not a directory.", hint)
    try:
        top = git("rev-parse", "--show-toplevel", cwd=repo)
    except GitError as error:
        raise BotError(f"`{repo}` is not a git work tree.", hint, error.detail) from None
    return Path(os.fsdecode(top.removesuffix(b"\n"))).resolve()


def files_at(top: Path, base: str) -> dict[str, str]:
    try:
        listing = _git_in(top, "ls-tree", "-r", "-z", "--end-of-options", base)
    except GitError as error:
        hint = "Give a branch, tag or commit that exists there as the base."
        raise BotError(f"`{base}` is not a revision of `{top}`.", hint, error.detail) from None
    files = {}
    for entry in _fields(listing):
        header, _, path = entry.partition("\t")
        mode, _, blob = header.split()
        if mode in _FILE_MODES:
            files[path] = blob
    return files


def _read(path: Path) -> bytes | None:
    if Path(os.path.realpath(path.parent)) != path.parent:
        return None
    file = safe_files.open_regular(path)
    if file is None:
        return None
    with file:
        return file.read(MAX_BYTES + 1)


def is_blob(content: bytes, blob: str) -> bool:
    algorithm = "sha256" if len(blob) == 64 else "sha1"
    stored = b"blob %d\0" % len(content) + content
    return hashlib.new(algorithm, stored, usedforsecurity=False).hexdigest() == blob


def read_blobs(repo: Path, ids: Iterable[str]) -> dict[str, bytes]:
    """Each blob's content. One that is too large is not read: filler of such a size stands in."""
    distinct = sorted(set(ids) - {""})
    if not distinct:
        return {}
    listing = _git_in(repo, "cat-file", "--batch-check=%(objectsize)", stdin=_lines(distinct))
    if b"missing" in listing:
        raise BotError(f"The git repository `{repo}` lacks objects.", "Clone it again in full.")
    sizes = dict(zip(distinct, map(int, listing.split()), strict=True))
    small = [blob for blob in distinct if sizes[blob] <= MAX_BYTES]
    contents = dict.fromkeys(distinct, bytes(MAX_BYTES + 1))
    batch = _git_in(repo, "cat-file", "--batch", stdin=_lines(small))
    position = 0
    for blob in small:
        start = batch.index(b"\n", position) + 1
        contents[blob] = batch[start : start + sizes[blob]]
        position = start + sizes[blob] + 1
    return contents


def _git_in(repo: Path, *words: str, stdin: bytes | None = None) -> bytes:
    """`repo` is the top of a work tree, or a mirror."""
    return git(*words, cwd=repo, stdin=stdin, env={} if (repo / ".git").exists() else BARE)


def _lines(ids: list[str]) -> bytes:
    return "".join(f"{blob}\n" for blob in ids).encode()


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
