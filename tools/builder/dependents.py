"""Which installed modules need another one. People may have installed them, so all are read."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.common import safe_files
from tools.common.units import MIB

_LOADS = re.compile(r"^[^#\n-]*\b(?:load|depends[-_]on|prereq)\b(.*)", re.MULTILINE)
_NAME = re.compile(r"""[^\s"'(),;{}]+""")
_ALIAS = re.compile(r"""^\s*module[-_]version[\s("']+([^\s"']+)[\s"',]+([^\s"']+)""", re.MULTILINE)
_LEVEL = re.compile(r"""(?:prepend[-_]path\W+MODULEPATH|module use)\W+?(/[^"\s)]+)""")


@dataclass(frozen=True)
class _Module:
    name: str
    loads: frozenset[str]
    # In a hierarchy: the levels that it adds to the module path.
    opens: frozenset[str] = frozenset()

    @property
    def short(self) -> str:
        return "/".join(self.name.split("/")[-2:])

    @property
    def level(self) -> str:
        return "/".join(self.name.split("/")[:-2])


def needing(modulepath: Path, module: str) -> list[str]:
    """Directly, or as its alias. In a hierarchy, also those on a level that it opens."""
    modules = list(_modules(modulepath))
    own = next((each for each in modules if each.name == module), _Module(module, frozenset()))
    # With each toolchain, there may be another module of the same short name.
    twins = {each.level for each in modules if each.short == own.short} - {own.level}
    openers = [each for each in modules if each.opens]

    def needs_it(other: _Module) -> bool:
        if own.short not in other.loads:
            return other.level in own.opens
        seen = _seen_from(other, openers) if twins else set()
        return own.level in seen or not twins & seen

    return sorted({each.name for each in modules if each.name != module and needs_it(each)})


def _seen_from(module: _Module, openers: list[_Module]) -> set[str]:
    """The levels that are open once it is loaded."""
    reached, count = {module}, 0
    levels = {module.level}
    while count < len(reached):
        count, loads = len(reached), {name for each in reached for name in each.loads}
        reached |= {
            e for e in openers if e.opens & levels or (e.short in loads and e.level in levels)
        }
        levels |= {level for each in reached for level in (each.level, *each.opens)}
    return levels


def _modules(top: Path) -> Iterator[_Module]:
    for directory, _, names in os.walk(top):
        for path in (Path(directory, e) for e in names if not re.search(r"\.bak_|~$", e)):
            text = (safe_files.read_whole(path, MIB) or b"").decode(errors="replace")
            name = path.relative_to(top)
            if path.name.startswith(".modulerc"):
                for target, version in _ALIAS.findall(text):
                    software = target.rpartition("/")[0]
                    level = name.parent.parent if name.parent.name == software else name.parent
                    yield _Module(str(level / software / version), frozenset([target]))
            elif text:
                loads = (each for line in _LOADS.findall(text) for each in _NAME.findall(line))
                opens = (
                    os.path.relpath(Path(e).resolve(), top.resolve()) for e in _LEVEL.findall(text)
                )
                yield _Module(str(name).removesuffix(".lua"), frozenset(loads), frozenset(opens))
