"""What a build has written in its view of the stack. All of it is staged, or the build fails."""

import os
import re
import stat
from typing import Dict, List, Optional

import copying
from files import Json, Problem, is_regular, lies_in
from staged import Staged
from view import Signature, View, permissions, read_bytes

MODULERC = ".modulerc", ".modulerc.lua"
# All versions of a software share these.
SHARED = (*MODULERC, ".version", "default")
RUNS_AS_GROUP = stat.S_ISGID | stat.S_IXGRP


class Changes:
    def __init__(self, view: View, staged: Staged) -> None:
        self.view, self.places, self.staged = view, view.places, staged
        self.directories: Dict[str, Json] = {}
        self.items: List[Json] = []
        self.removed: List[str] = []
        self.own_names = [os.path.basename(each) for each in self.places.module_files]

    def collect(self) -> Json:
        for path, place, before in self.view.differences():
            self.add(path, place, before)
        paths = {item["path"] for item in self.items}
        aliases = {os.path.join(self.places.module_directories[0], name) for name in MODULERC}
        if not any(map(os.path.exists, self.places.module_files)):
            paths |= aliases & set(self.view.aliases)  # a rebuilt alias has its line already
        has_module = paths & {*self.places.module_files, *aliases}
        if self.places.installation not in paths or not has_module:
            raise Problem("EasyBuild ended without making its module")
        for path, place in self.view.directories():
            if not os.path.isdir(path) or any(lies_in(each, path) for each in paths):
                self.directories.setdefault(path, directory(path, place))
        self.view.remove_others_from_staging(paths)
        return {
            "directories": [self.directories[path] for path in sorted(self.directories)],
            "items": self.items,
            "removed": self.removed,
        }

    def add(self, path: str, place: str, before: Optional[Signature]) -> None:
        places, (parent, name) = self.places, os.path.split(path)
        kind = stat.S_IFMT(os.lstat(place).st_mode) if os.path.lexists(place) else None
        was = before and stat.S_IFMT(before[0])
        is_module = parent in places.module_directories and self.is_own_name(name)
        if kind == stat.S_IFDIR and not was and places.is_own_tree(path):
            self.keep(path, place, "fill" if path == places.object_storage else "replace")
        elif kind == stat.S_IFDIR and not was:
            self.directories[path] = directory(path, place)
            for each in sorted(os.listdir(place)):
                self.add(os.path.join(path, each), os.path.join(place, each), None)
        elif kind == was == stat.S_IFDIR and path in places.own_directories:
            self.directories[path] = dict(directory(path, place), is_changed=True)
        elif was == stat.S_IFDIR or kind == stat.S_IFDIR:
            raise not_its_own(path)
        elif kind is None and is_module:
            self.removed.append(path)
        elif kind == stat.S_IFLNK and (is_module or was != stat.S_IFREG):
            if not self.leads_to_its_own(path, os.readlink(place)):
                raise not_its_own(path)
            self.keep(path, place, "replace")
        elif kind == stat.S_IFREG and self.has_only_added_lines(path, place, was):
            self.keep(path, place, "append", base_bytes=len(self.view.aliases.get(path, b"")))
        elif kind == stat.S_IFREG and (is_module or parent == places.archive):
            self.keep(path, place, "replace")
        else:
            raise not_its_own(path)

    def is_own_name(self, name: str) -> bool:
        original = re.sub(r"\.bak_[\d_]+$", "", name)
        # EasyBuild hides the backup of a module in Tcl.
        return original in (*self.own_names, *SHARED) or (
            original != name and original[1:] in self.own_names
        )

    def leads_to_its_own(self, path: str, link: str) -> bool:
        places, parent = self.places, os.path.dirname(path)
        target = places.as_named(os.path.normpath(os.path.join(parent, link)))
        is_beside = parent == places.parent and path != places.installation
        if is_beside and lies_in(target, places.installation):
            return True
        directory, name = os.path.split(target)
        is_to_module = directory in places.module_directories and self.is_own_name(name)
        return is_to_module and places.may_link_to_module(parent)

    def has_only_added_lines(self, path: str, place: str, was: Optional[int]) -> bool:
        if os.path.basename(path) not in MODULERC or was not in (None, stat.S_IFREG):
            return False
        is_among_modules = lies_in(path, self.places.roots["modules"])
        return is_among_modules and read_bytes(place).startswith(self.view.aliases.get(path, b""))

    def keep(self, path: str, place: str, how: str, **more: object) -> None:
        def refuse_privileges(name: str, status: os.stat_result) -> None:
            mode = status.st_mode
            if stat.S_ISREG(mode) and (mode & stat.S_ISUID or not RUNS_AS_GROUP & ~mode):
                raise Problem(
                    "`%s` is setuid or setgid, so anyone could act as the bot's account with it. "
                    "Remove that bit in `postinstallcmds`, or ask an admin to install this by hand"
                    % (path + name)
                )

        copy: Optional[str] = self.staged.path_of(path)
        if copy == place:
            copy = None
        else:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
        digest = copying.copy(place, copy, inspect=refuse_privileges)
        self.items.append(dict(more, path=path, how=how, digest=digest))

    def rewritten(self) -> List[str]:
        """The shared files that it has replaced as a whole, which nobody may edit meanwhile."""
        paths = (item["path"] for item in self.items if item["how"] == "replace")
        shared = [path for path in paths if os.path.basename(path) in MODULERC]
        return [path for path in shared if is_regular(self.staged.path_of(path))]


def directory(path: str, place: str) -> Json:
    mode, gid = permissions(os.stat(place))
    return {"path": path, "mode": mode, "gid": gid}


def not_its_own(path: str) -> Problem:
    return Problem("it changed `%s`, which is not a part of its own installation" % path)
