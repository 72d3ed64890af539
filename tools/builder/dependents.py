"""Which installed modules need another one. People may have installed them, so all are read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tools.common import safe_files
from tools.common.units import MIB

_LOADS = r"^[^#\n-]*\b(?:load|depends[-_]on|prereq|module[-_]version)\b"
_LEVEL = re.compile(r"""prepend[-_]path\W+MODULEPATH\W+?(/[^"\s)]+)""")


def needing(modulepath: Path, module: str) -> list[str]:
    """Directly. In a hierarchy, also those on the level that it opens."""
    texts = dict(_modules(modulepath))
    short = re.escape("/".join(module.split("/")[-2:]))
    loads = re.compile(rf"{_LOADS}.*[\s\"'(]{short}(?![\w.+-])", re.MULTILINE)
    levels = [Path(each) for each in _LEVEL.findall(texts.pop(module, ""))]
    return sorted(
        name
        for name, text in texts.items()
        if loads.search(text) or any((modulepath / name).is_relative_to(each) for each in levels)
    )


def _modules(top: Path) -> Iterator[tuple[str, str]]:
    for directory, _, names in os.walk(top):
        for name in (each for each in names if not re.search(r"^\.modulerc|\.bak_|~$", each)):
            path = Path(directory, name)
            if content := safe_files.read_whole(path, MIB):
                yield (
                    str(path.relative_to(top)).removesuffix(".lua"),
                    content.decode(errors="replace"),
                )
