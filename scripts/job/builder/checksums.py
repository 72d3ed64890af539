"""Whether a tree has changed. The bot's host runs this file too, when it installs."""

import hashlib
import os
import stat
from typing import Iterable, Iterator, Tuple

CHUNK_BYTES = 2**20


def entries(top: str, relative: str = "") -> Iterator[Tuple[str, os.stat_result]]:
    """In a fixed order, and without following links."""
    waiting = [relative]
    while waiting:
        name = waiting.pop()
        path = os.path.join(top, name)
        if os.path.lexists(path):
            status = os.lstat(path)
            yield name, status
            if stat.S_ISDIR(status.st_mode):
                waiting += [os.path.join(name, each) for each in sorted(os.listdir(path))]


def of_file(path: str) -> str:
    checksum = hashlib.sha256()
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(CHUNK_BYTES), b""):
            checksum.update(chunk)
    return checksum.hexdigest()


def of_tree(top: str) -> str:
    """By names, permissions and every byte. A copy has the same."""
    checksum = hashlib.sha256()
    for name, status in entries(top):
        path, content = os.path.join(top, name), ""
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            content = "%o %s" % (stat.S_IMODE(status.st_mode), of_file(path))
        checksum.update(ascii((name, stat.S_IFMT(status.st_mode), content)).encode())
    return checksum.hexdigest()


def fingerprint(top: str, paths: Iterable[str]) -> str:
    """By names, sizes and times, since reading a toolchain takes long. Empty if none exists."""
    checksum, is_empty = hashlib.sha256(), True
    for path in paths:
        for name, status in entries(top, path):
            # Python writes its cache wherever it may.
            if not stat.S_ISDIR(status.st_mode) and "__pycache__" not in name.split("/"):
                checksum.update(ascii((name, status.st_size, int(status.st_mtime))).encode())
                is_empty = False
    return "" if is_empty else checksum.hexdigest()
