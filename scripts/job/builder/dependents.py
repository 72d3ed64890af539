"""Which installed modules need another one. People may have installed them, so all are read.

The bot's host runs this file too.
"""

import collections
import contextlib
import os
import re
from typing import Dict, FrozenSet, Iterable, Iterator, List, NamedTuple, Set

MAX_BYTES = 2**20
LOADS = re.compile(r"^[^#\n-]*\b(?:load|depends[-_]on|prereq)\b(.*)", re.MULTILINE)
NAME = re.compile(r"""[^\s"'(),;{}]+""")
ALIAS = re.compile(r"""^\s*module[-_]version[\s("']+([^\s"']+)[\s"',]+([^\s"']+)""", re.MULTILINE)
LEVEL = re.compile(r"""(?:prepend[-_]path\W+MODULEPATH|module use)\W+?(/[^"\s)]+)""")
ROOT = re.compile(r"""^(?:local root = |set root )"?(/[^"\n]+)""", re.MULTILINE)


class Module(NamedTuple):
    name: str
    loads: FrozenSet[str] = frozenset()
    # In a hierarchy: the levels that it adds to the module path.
    opens: FrozenSet[str] = frozenset()
    # Its installation. Empty for an alias, and for a module that EasyBuild has not written.
    root: str = ""

    @property
    def short(self) -> str:
        return "/".join(self.name.split("/")[-2:])

    @property
    def level(self) -> str:
        return "/".join(self.name.split("/")[:-2])


class Modules:
    """All in the stack's directory that has every module."""

    def __init__(self, top: str) -> None:
        modules = list(read_all(top))
        self.by_name = {each.name: each for each in modules}
        self.openers = [each for each in modules if each.opens]
        self.loading: Dict[str, List[Module]] = collections.defaultdict(list)
        self.on_level: Dict[str, List[Module]] = collections.defaultdict(list)
        self.levels_of: Dict[str, Set[str]] = collections.defaultdict(set)
        for module in modules:
            self.on_level[module.level].append(module)
            self.levels_of[module.short].add(module.level)
            for name in module.loads:
                self.loading[name].append(module)

    def needing(self, name: str) -> List[str]:
        """Directly, or as its alias. In a hierarchy, also those on a level that it opens."""
        own = self.by_name.get(name, Module(name))
        # With each toolchain, there may be another module of the same short name.
        twins = self.levels_of[own.short] - {own.level}
        found = {each.name for level in own.opens for each in self.on_level[level]}
        # A naming scheme may have longer names without being a hierarchy.
        found |= {each.name for each in self.loading[name] if own.level}
        for other in self.loading[own.short]:
            seen = self.seen_from(other) if twins else set()
            if own.level in seen or not twins & seen:
                found.add(other.name)
        return sorted(found - {name})

    def resting_on(self, names: Iterable[str]) -> List[str]:
        """Those that need one of these, the nearest first."""
        reached = list(names)
        count, seen = len(reached), set(reached)
        for name in reached:
            news = [each for each in self.needing(name) if each not in seen]
            seen.update(news)
            reached += news
        return reached[count:]

    def seen_from(self, module: Module) -> Set[str]:
        """The levels that are open once it is loaded."""
        reached, count = {module}, 0
        levels = {module.level}
        while count < len(reached):
            count, loads = len(reached), {name for each in reached for name in each.loads}
            reached |= {
                each
                for each in self.openers
                if each.opens & levels or (each.short in loads and each.level in levels)
            }
            levels |= {level for each in reached for level in (each.level, *each.opens)}
        return levels


def read_all(top: str) -> Iterator[Module]:
    for directory, _, names in os.walk(top):
        for file in (each for each in names if not re.search(r"\.bak_|~$", each)):
            text = text_of(os.path.join(directory, file))
            name = os.path.relpath(os.path.join(directory, file), top)
            if file.startswith(".modulerc"):
                yield from aliases_in(text, os.path.dirname(name))
            elif text:
                loads = (each for line in LOADS.findall(text) for each in NAME.findall(line))
                levels = map(os.path.realpath, LEVEL.findall(text))
                opens = (os.path.relpath(each, os.path.realpath(top)) for each in levels)
                root = "".join(ROOT.findall(text)[:1])
                yield Module(re.sub(r"\.lua$", "", name), frozenset(loads), frozenset(opens), root)


def aliases_in(text: str, directory: str) -> Iterator[Module]:
    for target, version in ALIAS.findall(text):
        software = target.rpartition("/")[0]
        above, name = os.path.split(directory)
        level = above if name == software else directory
        yield Module(os.path.join(level, software, version), frozenset([target]))


def text_of(path: str) -> str:
    """Empty for a link such as `default`, which is no module of its own."""
    if os.path.isfile(path) and not os.path.islink(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(MAX_BYTES).decode(errors="replace")
    return ""
