"""Where a stack keeps its files, and which places in it belong to one easyconfig."""

import grp
import os
import re
import stat
from typing import Dict, List

from files import Json, Problem, SiteProblem, lies_in
from view_sandbox import is_member


class Places:
    """The directories of the stack that one build writes in, as EasyBuild's settings spell them."""

    def __init__(self, settings: Json, plan: Json, build: Json) -> None:
        self.roots: Dict[str, str] = plan["roots"]
        # Under a second account, the job can't tell what the bot's own may write.
        is_bot = settings["bot_uid"] == os.geteuid()
        self.is_to_be_installed: bool = settings["is_to_be_installed"] and is_bot
        self.group: str = build["group"]
        self.directory_mode: int = build["directory_mode"]
        self.installation = os.path.join(self.roots[build["kind"]], build["subdir"])
        self.parent = os.path.dirname(self.installation)
        self.all_modules = os.path.normpath(os.path.join(self.roots["modules"], plan["suffix"]))
        module = os.path.join(self.all_modules, build["module"])
        self.module_files = [module, module + ".lua"]
        in_classes = (os.path.join(self.roots["modules"], each) for each in build["classes"])
        self.module_directories = [
            os.path.dirname(os.path.join(each, build["module"]))
            for each in (self.all_modules, *in_classes)
        ]
        self.archive = os.path.join(self.roots["archive"], build["software"][0])
        # The versions of a dataset keep their files there, named by content.
        self.object_storage = self.parent + "/object_storage" if build["kind"] == "data" else ""
        self.own_trees = {self.installation, self.object_storage}
        self.own_directories = {self.parent, self.archive, *self.module_directories}
        self.own_directories -= {self.all_modules, *self.roots.values()}
        self.lock = os.path.join(self.roots["locks"], self.installation.replace("/", "_") + ".lock")

        # Directories that have to be there when EasyBuild starts, and those that it may make.
        self.required = [self.parent, self.all_modules]
        self.required += [self.roots["locks"]] if build["takes_lock"] else []
        levels = [os.path.join(self.all_modules, each) for each in build["levels"]]
        self.writable = [*self.module_directories, *levels]
        # EasyBuild goes on if it can't write in its archive. For a tarball, it need not be open.
        if settings["only_reads"] or not is_closed(self.archive):
            self.required.append(self.roots["archive"])
            self.writable.append(self.archive)
        self.module_parent = os.path.dirname(build["module"])

    def other_trees(self) -> List[str]:
        """Where a site's hook may link to the module, as EasyBuild does for its class."""
        top = self.roots["modules"]
        names = os.listdir(top) if top != self.all_modules and os.path.isdir(top) else []
        trees = filter(os.path.isdir, (os.path.join(top, name) for name in names))
        found = (os.path.normpath(os.path.join(each, self.module_parent)) for each in trees)
        return [each for each in found if not is_closed(each)]

    def may_link_to_module(self, directory: str) -> bool:
        below = os.path.relpath(directory, self.roots["modules"]).partition("/")[2]
        is_beside = lies_in(directory, self.roots["modules"]) and below == self.module_parent
        is_other_tree = is_beside and not lies_in(directory, self.all_modules)
        return is_other_tree or directory in self.module_directories

    def root_of(self, path: str) -> str:
        return max(
            (each for each in self.roots.values() if lies_in(path, each)), key=len, default=""
        )

    def as_named(self, path: str) -> str:
        """The path as EasyBuild's settings spell it, also if it is given with its links
        resolved."""
        for root in () if self.root_of(path) else self.roots.values():
            if lies_in(path, os.path.realpath(root)):
                return root + path[len(os.path.realpath(root)) :]
        return path

    def has_small_files(self, directory: str) -> bool:
        return directory == self.archive or self.root_of(directory) == self.roots["modules"]

    def is_own_tree(self, path: str) -> bool:
        """With `cleanupoldinstall = False`, EasyBuild keeps the old one beside it."""
        backup = re.escape(self.installation) + r"\.\d{8}-\d{6}"
        return path in self.own_trees or bool(re.fullmatch(backup, path))

    def name_of(self, path: str) -> str:
        """A module file and its installation usually have the same."""
        top = self.all_modules if lies_in(path, self.all_modules) else self.root_of(path)
        return re.sub(r"\.lua$", "", os.path.relpath(path, top))

    def check(self) -> None:
        """The names come from a pull request's code."""
        root = self.root_of(self.parent)
        is_in_another = any(
            os.path.isdir(os.path.join(each, "easybuild")) for each in between(root, self.parent)
        )
        holds_a_root = any(lies_in(each, self.installation) for each in self.roots.values())
        is_software = self.root_of(self.installation) in map(self.roots.get, ("software", "data"))
        if is_in_another or holds_a_root or not is_software:
            raise Problem("`%s` is not a valid place for an installation" % self.installation)
        if os.path.islink(self.installation):
            raise SiteProblem(
                "`%s` is a link, so it can't be rebuilt. An admin has to remove it, or put the "
                "directory itself there" % self.installation
            )
        own = self.parent, self.installation, *self.module_directories
        for path in filter(is_closed, own if self.is_to_be_installed else ()):
            if path != self.installation or os.stat(nearest_directory(path)).st_uid != os.geteuid():
                raise SiteProblem(
                    "the bot's account can't write in `%s`. An admin has to allow that"
                    % nearest_directory(path)
                )
        for path in [*self.required, *self.writable] if self.is_to_be_installed else ():
            status = os.stat(nearest_directory(path))
            if status.st_mode & stat.S_ISGID and not is_member(status.st_gid):
                raise SiteProblem(
                    "new files in `%s` get the group `%s`. An admin has to add the bot's account "
                    "to that group" % (nearest_directory(path), group_name(status.st_gid))
                )


def between(top: str, path: str) -> List[str]:
    """The directories below `top`, down to `path`."""
    names = path[len(top) :].split("/")
    return [top + "/".join(names[: end + 1]) for end in range(1, len(names))]


def nearest_directory(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def is_closed(path: str) -> bool:
    """By its permissions. A node may also mount read-only what the bot's host can write."""
    directory = nearest_directory(path)
    status = os.stat(directory)
    is_owner, is_in_group = status.st_uid == os.geteuid(), is_member(status.st_gid)
    bit = stat.S_IWUSR if is_owner else stat.S_IWGRP if is_in_group else stat.S_IWOTH
    is_read_only = os.statvfs(directory).f_flag & os.ST_RDONLY
    return not (status.st_mode & bit or is_read_only or os.access(directory, os.W_OK))


def group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)
