"""Copy a tree exactly, and take its digest on the way. The bot's host runs this file too.

`cp -a` would not do: it replaces the ACL that a file inherits at its destination, it loses a group
without a word, and the bytes that it copied would have to be read again to check them.
"""

import errno
import hashlib
import os
import stat
from typing import Callable, Dict, Iterator, List, Optional, Tuple

BLOCK_BYTES, PAGE_BYTES = 2**20, 2**12
ZEROS = bytes(BLOCK_BYTES)
ACLS = "system.posix_acl_access", "system.posix_acl_default"
# An ACL of this size has only the owner, the group and the others, which the mode has too.
PLAIN_ACL_BYTES = 28


def copy(
    source: str,
    destination: Optional[str] = None,
    inspect: Optional[Callable[[str, os.stat_result], None]] = None,
    on_lost_group: Optional[Callable[[str, int], None]] = None,
    inherits: bool = True,
) -> str:
    """Without a destination it only takes the digest, which a copy shares with its source.

    `inspect` gets each path below `source`. A group that this account cannot give is an error,
    unless there is `on_lost_group`, which gets the copy's path and that group. Unless it
    `inherits`, the copy takes nothing from the default ACL at its destination.
    """
    digest, waiting = hashlib.sha256(), [""]
    first_names: Dict[Tuple[int, int], str] = {}
    directories = []
    while waiting:
        name = waiting.pop()
        path, target = source + name, destination and destination + name
        status = os.lstat(path)
        if inspect:
            inspect(name, status)
        kind, attributes = stat.S_IFMT(status.st_mode), attributes_of(path)
        own = [each for each in attributes if each[0] not in ACLS or each[1][PLAIN_ACL_BYTES:]]
        attributes = own if inherits else attributes
        if kind != stat.S_IFDIR and status.st_nlink > 1:
            first = first_names.setdefault((status.st_dev, status.st_ino), name)
            if first != name:
                digest.update(ascii((os.fsencode(name), os.fsencode(first))).encode())
                if target:
                    os.link(destination + first, target, follow_symlinks=False)
                continue
        content = ""
        if kind == stat.S_IFREG:
            content = copy_bytes(path, status, target)
        elif kind == stat.S_IFDIR:
            waiting += [name + "/" + each for each in sorted(os.listdir(path), key=os.fsencode)]
            if target:
                os.mkdir(target, 0o700)
                if not (inherits or name):
                    remove_acls(target)
                directories.append((target, status, attributes))
        elif kind == stat.S_IFLNK:
            content = os.readlink(path)
            if target:
                os.symlink(content, target)
        elif target:
            os.mknod(target, kind | 0o600)
        # As bytes, because the node's Python may decode names in another way than the host's.
        texts = [os.fsencode(each) for each in (name, content, *dict(own))]
        values = [value for _, value in own]
        digest.update(ascii((texts, values, status.st_mode, status.st_gid)).encode())
        if target and kind != stat.S_IFDIR:
            set_status(target, status, attributes, on_lost_group)
    # Last, because a directory may be read-only, and the top one keeps everybody out until now.
    for target, status, attributes in reversed(directories):
        set_status(target, status, attributes, on_lost_group)
    return digest.hexdigest()


def attributes_of(path: str) -> List[Tuple[str, bytes]]:
    try:
        names = os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []
    kept = sorted(name for name in names if name in ACLS or name.startswith("user."))
    return [(name, os.getxattr(path, name, follow_symlinks=False)) for name in kept]


def remove_acls(path: str) -> None:
    for name, _ in attributes_of(path):
        os.removexattr(path, name)


def set_status(
    path: str,
    status: os.stat_result,
    attributes: List[Tuple[str, bytes]],
    on_lost_group: Optional[Callable[[str, int], None]],
) -> None:
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    try:
        os.lchown(path, -1, status.st_gid)
    except OSError as error:
        if not on_lost_group or error.errno not in (errno.EPERM, errno.EINVAL):
            raise
        on_lost_group(path, status.st_gid)
    for name, value in attributes:
        os.setxattr(path, name, value, follow_symlinks=False)
    if not stat.S_ISLNK(status.st_mode):
        os.chmod(path, stat.S_IMODE(status.st_mode))


def copy_bytes(path: str, status: os.stat_result, target: Optional[str]) -> str:
    """Returns a checksum that does not depend on where the file system keeps holes."""
    checksum, size = hashlib.sha256(), status.st_size
    is_sparse = status.st_blocks * 512 < size
    source, written = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), None
    try:
        if target:
            written = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        for offset in blocks_with_data(source, size) if is_sparse else range(0, size, BLOCK_BYTES):
            block = os.pread(source, min(BLOCK_BYTES, size - offset), offset)
            if not ZEROS.startswith(block):
                checksum.update(b"%d:" % offset)
                checksum.update(block)
            if written is not None:
                (write_without_zeros if is_sparse else write)(written, block, offset)
        if written is not None and is_sparse:
            os.ftruncate(written, size)
    finally:
        os.close(source)
        if written is not None:
            os.close(written)
    return "%d %s" % (size, checksum.hexdigest())


def blocks_with_data(descriptor: int, size: int) -> Iterator[int]:
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA) // BLOCK_BYTES * BLOCK_BYTES
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        if offset < size:
            yield offset
        offset += BLOCK_BYTES


def write(descriptor: int, block: bytes, offset: int) -> None:
    while block:
        count = os.pwrite(descriptor, block, offset)
        block, offset = block[count:], offset + count


def write_without_zeros(descriptor: int, block: bytes, offset: int) -> None:
    for start in range(0, len(block), PAGE_BYTES):
        page = block[start : start + PAGE_BYTES]
        if not ZEROS.startswith(page):
            write(descriptor, page, offset + start)
