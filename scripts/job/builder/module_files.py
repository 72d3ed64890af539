"""The live stack's module files: what they load, and a view of them with staged ones on top."""

import os
import re
import shutil
from typing import Dict, Iterable, List, Sequence, Set

from files import Problem, is_regular, lies_in, read_text

LOADS = re.compile(
    r"""\b(?:load|always_load|depends_on|try_load)\((?:pathJoin\()?"([^"]+)"(?:, *"([^"]+)"\))?"""
    r"""|^\s*(?:module load|depends-on) "?([^\s"]+)""",
    re.MULTILINE,
)
ALIASES = (".modulerc", ".modulerc.lua", ".version")


class LiveModules:
    """A module is known by its full name: `Compiler/GCC/13.3.0/zlib/1.3.1` in a hierarchy."""

    def __init__(self, top: str, software: str) -> None:
        self.top, self.software = top, software
        self.files: Dict[str, str] = {}
        self.by_short_name: Dict[str, List[str]] = {}
        self.texts: Dict[str, str] = {}
        for directory, _, names in os.walk(top):
            for path in (os.path.join(directory, name) for name in sorted(names)):
                if os.path.basename(path) not in ALIASES:
                    module = re.sub(r"\.lua$", "", os.path.relpath(path, top))
                    self.files[module] = path
                    self.by_short_name.setdefault(short(module), []).append(module)

    def named(self, name: str) -> List[str]:
        """An alias such as `Java/17` stands for all the versions that it may mean."""
        if name in self.files:
            return [name]
        return [each for each in self.files if each.startswith((name + ".", name + "/"))]

    def loaded_by(self, module: str) -> List[str]:
        found = []
        for name, version, in_tcl in LOADS.findall(self.text(module)):
            wanted = in_tcl or (name + "/" + version if version else name)
            rivals = (
                self.by_short_name.get(wanted) or self.named(wanted) or self.named("Core/" + wanted)
            )
            # In a hierarchy, those that were built with this module's own compiler.
            near = [each for each in rivals if is_below(each, module)]
            found += near or rivals
        return found

    def directories(self, module: str) -> List[str]:
        """Of its installation, relative to the software's directory."""
        roots = re.findall(r'^(?:local root =|set root) "?([^"\n]+)', self.text(module), re.M)
        tops = self.software, os.path.realpath(self.software)
        inside = (
            os.path.relpath(root, top) for root in roots for top in tops if lies_in(root, top)
        )
        return sorted(set(inside) - {"."})

    def text(self, module: str) -> str:
        if module not in self.texts:
            self.texts[module] = read_text(os.path.realpath(self.files[module]))
        return self.texts[module]


def short(module: str) -> str:
    return "/".join(module.split("/")[-2:])


def is_below(other: str, module: str) -> bool:
    compiler = other.split("/")[1:-2]
    return set(compiler[1:2]) <= set(module.split("/"))


def make_view(
    view: str, live: str, shown_at: str, staged: Sequence[str], own: str, suffix: str
) -> None:
    """Fill `view` as if the `staged` trees were installed, and the module `own` were not.

    The live tree is to be mounted at `shown_at`. A directory without staged modules is one link to
    there. Only `suffix`, usually `all`, is shown, since EasyBuild adds links to the others.
    """
    copies = {
        os.path.relpath(os.path.join(directory, name), top): os.path.join(directory, name)
        for top in staged
        for directory, _, names in os.walk(os.path.join(top, suffix))
        for name in names
    }
    opened = {each for each in parents([*copies, own]) if not suffix or lies_in(each, suffix)}
    for directory in sorted(opened):
        os.makedirs(os.path.join(view, directory), exist_ok=True)
        source = os.path.join(live, directory)
        for name in os.listdir(source) if os.path.isdir(source) else ():
            path = os.path.join(directory, name)
            if path in opened or path in copies or path in (own, own + ".lua"):
                continue
            if os.path.isdir(os.path.join(live, path)):
                os.symlink(os.path.join(shown_at, path), os.path.join(view, path))
            else:
                copies[path] = os.path.join(live, path)
    for path, source in copies.items():
        shutil.copyfile(source, os.path.join(view, path), follow_symlinks=False)


def parents(paths: Iterable[str]) -> Set[str]:
    return {"/".join(path.split("/")[:end]) for path in paths for end in range(path.count("/") + 1)}


def keep_own(view: str, staged: str, own: str, final: str, aliases: Dict[str, str]) -> None:
    """Copy the module `own` out of the view, with the links to it. A build may install no other.

    `final` is where the view was mounted, and `aliases` has the texts from before the build.
    """
    own_files = [own, own + ".lua"]
    targets = [os.path.join(final, path) for path in own_files]
    kept = []
    for directory, _, names in os.walk(view):
        for source in (os.path.join(directory, name) for name in names):
            path = os.path.relpath(source, view)
            if is_regular(source):
                is_own = path in own_files or aliases.get(path) not in (None, read_text(source))
                kept += [path] * is_own
            elif os.path.islink(source):
                target = os.path.join(final, os.path.dirname(path), os.readlink(source))
                is_named_so = short(path) in map(short, own_files)
                is_default = path == os.path.join(os.path.dirname(own), "default")
                kept += [path] * (target in targets and (is_named_so or is_default))
    for path in kept:
        os.makedirs(os.path.dirname(os.path.join(staged, path)), exist_ok=True)
        shutil.copy(os.path.join(view, path), os.path.join(staged, path), follow_symlinks=False)


def check_made(staged: str, own: str) -> None:
    aliases = [os.path.join(os.path.dirname(own), name) for name in ALIASES[:2]]
    if not any(is_regular(os.path.join(staged, path)) for path in (own, own + ".lua", *aliases)):
        raise Problem("EasyBuild ended without making its module")


def aliases_beside(view: str, own: str) -> Dict[str, str]:
    paths = (os.path.join(os.path.dirname(own), name) for name in ALIASES)
    return {path: read_text(os.path.join(view, path)) for path in paths}
