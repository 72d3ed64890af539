"""The stack as a build sees it: all of the live one, with its staged dependencies on top.

Where EasyBuild may write, the build gets a stand-in: a private directory with the permissions of
the live one. Its subdirectories are mounted into it read-only, and its links and module files are
copies. So EasyBuild decides what to write, and the stand-ins afterwards show what it did.
An overlay file system would be simpler, but cannot write below another account's directories.
"""

import contextlib
import errno
import os
import stat
import struct
from typing import Dict, Iterator, List, Optional, Set, Tuple

import copying
import live
from files import Json, SiteProblem, lies_in, remove
from stack import Places
from staged import Staged
from view_sandbox import ViewSandbox, group_id, is_member

DEFAULT_ACL = "system.posix_acl_default"
ACL_OWNER, ACL_GROUP, ACL_MASK, ACL_OTHERS = 0x01, 0x04, 0x10, 0x20
Signature = Tuple[int, ...]
MOUNT_POINT: Signature = ()


class View:
    """The stack as one build sees it, with private stand-ins for the directories that it writes in.
    Paths have their links resolved, and `named` ones are as EasyBuild's settings spell them."""

    def __init__(self, directory: str, places: Places, own: Staged, below: List[Staged]) -> None:
        self.directory, self.places, self.below = directory, places, below
        self.parent = os.path.realpath(places.parent)
        # An installation can be too large for the node's disk, so this stand-in lies in staging.
        self.staged_parent = own.path_of(places.parent)
        self.named: Dict[str, str] = {}
        self.staged_directories: Dict[str, Json] = {}
        self.made: Set[str] = set()
        self.binds: List[Tuple[str, str]] = []
        self.before: Dict[str, Dict[str, Signature]] = {}
        self.modes: Dict[str, Signature] = {}
        self.aliases: Dict[str, bytes] = {}

    def stand_in(self, path: str) -> str:
        if lies_in(path, self.parent):
            return self.staged_parent + path[len(self.parent) :]
        return self.directory + path

    def make(self) -> None:
        layers: Dict[str, Dict[str, List[Tuple[str, Json]]]] = {}
        for staged in self.below:
            for each in staged.changes["directories"]:
                self.staged_directories.setdefault(os.path.realpath(each["path"]), each)
            for item in staged.changes["items"]:
                named, name = os.path.split(item["path"])
                in_directory = layers.setdefault(self.want(named), {})
                in_directory.setdefault(name, []).append((staged.path_of(item["path"]), item))
        self.choose_stand_ins()
        os.makedirs(self.directory, exist_ok=True)
        # EasyBuild makes this one before it takes on a group, which only root can do so late.
        self.make_directory(os.path.realpath(self.places.all_modules), with_group=os.geteuid() != 0)
        for path in sorted(self.named):
            self.make_directory(path)
        for path in sorted(self.named):
            self.fill(path, layers.get(path, {}))

    def want(self, named: str) -> str:
        """Plan a stand-in for this directory, and for each parent that is needed to create it."""
        path, parent = os.path.realpath(named), os.path.dirname(named)
        if path not in self.named:
            self.named[path] = named
            # A site's hook may add lines to a `.modulerc` on any level.
            is_needed = not os.path.isdir(path) or lies_in(parent, self.places.roots["modules"])
            if is_needed and self.places.root_of(parent):
                self.want(parent)
        return path

    def choose_stand_ins(self) -> None:
        staged = (each["path"] for each in self.staged_directories.values())
        for named in (*self.places.required, *filter(self.places.root_of, staged)):
            self.want(named)
        for named in (*self.places.writable, *self.places.other_trees()):
            while not os.path.isdir(named) and os.path.realpath(named) not in self.named:
                named = os.path.dirname(named)
            self.want(named)
        # A directory between two that have stand-ins needs a stand-in too.
        for path in list(self.named):
            above = next((each for each in parents(path) if each in self.named), path)
            for each in parents(path):
                if lies_in(each, above):
                    self.named.setdefault(each, self.named[above] + each[len(above) :])

    def make_directory(self, path: str, with_group: bool = True) -> None:
        if path in self.made or path == "/":
            return
        self.make_directory(os.path.dirname(path), with_group)
        self.made.add(path)
        # Where the installation's parent is mounted, it also shows what that one inherits.
        place = self.directory + path if path == self.parent else self.stand_in(path)
        if os.path.isdir(path):
            os.mkdir(place)
            self.imitate(path, place)
        elif path in self.staged_directories:
            os.mkdir(place)
            each = self.staged_directories[path]
            set_permissions(place, each["mode"], each["gid"])
        else:
            self.make_as_easybuild_would(place, with_group)
        if path == self.parent:
            os.makedirs(self.staged_parent)
            self.imitate(place, self.staged_parent)

    def make_as_easybuild_would(self, place: str, with_group: bool) -> None:
        mode, group = self.places.directory_mode, self.places.group
        umask = os.umask(~mode & 0o777)
        try:
            os.mkdir(place)
        finally:
            os.umask(umask)
        status = os.stat(place)
        takes_group = group and with_group and not status.st_mode & stat.S_ISGID
        gid = group_id(group) if takes_group else status.st_gid
        set_permissions(place, status.st_mode | mode & (stat.S_ISGID | stat.S_ISVTX), gid)

    def imitate(self, model: str, place: str) -> None:
        """So that a new file there gets the mode and group that it would get in the model."""
        status = os.stat(model)
        set_permissions(place, status.st_mode | stat.S_IRWXU, status.st_gid)
        acl = plain_default_acl(model)
        if acl == plain_default_acl(place) is None:
            return
        try:
            if acl:
                os.setxattr(place, DEFAULT_ACL, acl)
            else:
                os.removexattr(place, DEFAULT_ACL)
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            if self.places.is_to_be_installed and self.places.root_of(self.named.get(model, "")):
                raise SiteProblem(
                    "`%s` has a default ACL, which the file system of `%s` can't hold. An admin "
                    "has to choose a `jobs_base_dir` and a `local_tmp` that can" % (model, place)
                ) from None

    def fill(self, path: str, layers: Dict[str, List[Tuple[str, Json]]]) -> None:
        named, place = self.named[path], self.stand_in(path)
        before = self.before[path] = {}
        entries = list(os.scandir(path)) if os.path.isdir(path) else []
        is_copied = self.places.has_small_files(named)
        for entry in entries if named != self.places.roots["locks"] else ():
            if entry.path in self.named or os.path.join(named, entry.name) in self.places.own_trees:
                continue
            if entry.name in layers and layers[entry.name][0][1]["how"] != "append":
                if layers[entry.name][0][1]["how"] == "fill":
                    layers[entry.name].insert(0, (entry.path, layers[entry.name][0][1]))
                continue
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if entry.is_symlink() or (is_copied and entry.is_file()):
                    copy = os.path.join(place, entry.name)
                    copying.copy(entry.path, copy, on_lost_group=lambda *_: None)
                    continue
            self.bind(entry.path, entry.path, entry.is_dir())
        for name, versions in layers.items():
            if os.path.join(named, name) not in self.places.own_trees:
                self.lay_over(os.path.join(path, name), versions)
        for name in set(os.listdir(place)) - set(before):
            copy = os.path.join(place, name)
            if os.path.join(path, name) not in self.named:
                # With this time, any write shows, even one of the same bytes.
                os.utime(copy, (1, 1), follow_symlinks=False)
            before[name] = signature(os.lstat(copy))
            if name.startswith(".modulerc") and stat.S_ISREG(before[name][0]):
                self.aliases[os.path.join(named, name)] = read_bytes(copy)
        self.modes[path] = permissions(os.stat(place))

    def bind(self, source: str, path: str, is_directory: bool) -> None:
        place = self.stand_in(path)
        if is_directory:
            os.mkdir(place)
        else:
            remove(place)
            os.mknod(place)
        self.binds.append((source, path))
        self.before.get(os.path.dirname(path), {})[os.path.basename(path)] = MOUNT_POINT

    def lay_over(self, path: str, versions: List[Tuple[str, Json]]) -> None:
        place, (source, item) = self.stand_in(path), versions[-1]
        if item["how"] == "fill":
            self.unite(path, [source for source, _ in versions])
        elif stat.S_ISDIR(os.lstat(source).st_mode):
            self.bind(source, path, is_directory=True)
        else:
            for source, item in versions:
                if item["how"] == "append" and os.path.isfile(place) and not os.path.islink(place):
                    lines = read_bytes(place), read_bytes(source), item["base_bytes"]
                    with open(place, "wb") as file:
                        file.write(live.with_added_lines(*lines))
                else:
                    remove(place)
                    copying.copy(source, place)

    def unite(self, path: str, sources: List[str]) -> None:
        """Show several directories as one."""
        if len(sources) == 1 or not os.path.isdir(sources[0]):
            self.bind(sources[0], path, os.path.isdir(sources[0]))
            return
        os.mkdir(self.stand_in(path))
        for name in {name for each in sources for name in os.listdir(each)}:
            inside = [os.path.join(each, name) for each in sources]
            self.unite(os.path.join(path, name), list(filter(os.path.lexists, inside)))

    def show_in(self, box: ViewSandbox, staging: str) -> None:
        """`staging` holds all staged dependencies."""
        stand_ins = box.offer(self.directory, writable=True)
        binds = {self.parent: box.offer(self.staged_parent, writable=True)}
        for path in self.named:
            if not any(each in self.named for each in parents(path)):
                box.make_room(path)
                binds.setdefault(path, stand_ins + path)
        offered = box.offer(staging)
        for source, path in self.binds:
            binds[path] = offered + source[len(staging) :] if lies_in(source, staging) else source
        box.binds = [(binds[path], path) for path in sorted(binds)]

    def differences(self) -> Iterator[Tuple[str, str, Optional[Signature]]]:
        """What has been written or removed: its named path, its stand-in, and what was there.

        Parents come first, so the caller can stop at one that has become a link.
        """
        for path in sorted(self.named):
            named, place, before = self.named[path], self.stand_in(path), self.before[path]
            if permissions(os.stat(place)) != self.modes[path]:
                yield named, place, signature(os.stat(place))
            for name in sorted({*before, *os.listdir(place)}):
                copy = os.path.join(place, name)
                if before.get(name) != MOUNT_POINT:
                    now = signature(os.lstat(copy)) if os.path.lexists(copy) else None
                    if now != before.get(name):
                        yield os.path.join(named, name), copy, before.get(name)

    def directories(self) -> Iterator[Tuple[str, str]]:
        """The path and stand-in of each directory that the stack lacks, or that the build writes
        in."""
        for path in sorted(self.made):
            if path in self.named:
                yield self.named[path], self.stand_in(path)
            elif not os.path.isdir(path):
                below = next(each for each in sorted(self.named) if lies_in(each, path))
                yield self.named[below][: len(path) - len(below)], self.stand_in(path)

    def remove_others_from_staging(self, kept: Set[str]) -> None:
        for name in os.listdir(self.staged_parent):
            named = os.path.join(self.places.parent, name)
            if not any(lies_in(each, named) for each in kept):
                remove(os.path.join(self.staged_parent, name))


def parents(path: str) -> Iterator[str]:
    """The nearest comes first."""
    while path != "/":
        path = os.path.dirname(path)
        yield path


def signature(status: os.stat_result) -> Signature:
    if stat.S_ISDIR(status.st_mode):
        return (stat.S_IFDIR,)
    return status.st_mode, status.st_gid, status.st_size, status.st_mtime_ns


def permissions(status: os.stat_result) -> Signature:
    return stat.S_IMODE(status.st_mode), status.st_gid


def set_permissions(path: str, mode: int, gid: int) -> None:
    """The first job has refused a build for which a group that we can't give would matter."""
    with contextlib.suppress(OSError):  # in a container, not even root has every group
        if is_member(gid):
            os.chown(path, -1, gid)
    os.chmod(path, stat.S_IMODE(mode))


def plain_default_acl(path: str) -> Optional[bytes]:
    """One that gives the same modes, but names no user or group.

    The sandbox does not know other ids, so `cp -a` would fail on them. The files inherit the whole
    ACL when they are installed.
    """
    try:
        acl = os.getxattr(path, DEFAULT_ACL)
    except OSError:
        return None
    rights = {tag: allowed for tag, allowed, _ in struct.iter_unpack("<HHI", acl[4:])}
    rights[ACL_GROUP] = rights.get(ACL_MASK, rights[ACL_GROUP])
    tags = ACL_OWNER, ACL_GROUP, ACL_OTHERS
    return acl[:4] + b"".join(struct.pack("<HHI", tag, rights[tag], 2**32 - 1) for tag in tags)


def read_bytes(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(live.MAX_FILE_BYTES)
