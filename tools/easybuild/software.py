"""What an easyconfig's file name says about the software."""

import pkgutil
import re
from functools import cache

from tools.model import Software, Work

_VERSION = re.compile(r"v?\d")


def split(easyconfig_file_name: str) -> Software:
    """The parts of a name like `PyTorch-2.6.0-foss-2024a-CUDA-12.6.0.eb`. Any text has some."""
    stem = easyconfig_file_name.rpartition("/")[2].removesuffix(".eb")
    # Name and version come first, so `LLVM-GCC-4.2` has no toolchain.
    found = _toolchain_pattern().search(stem, stem.find("-") + 1)
    tokens = (stem[: found.start()] if found else stem).split("-")
    if len(tokens) == 1:
        return Software(stem)
    last = len(tokens) - 1
    start = next((at for at in range(1, last) if _VERSION.match(tokens[at])), last)
    name = "-".join(tokens[:start])
    if found:
        return Software(name, "-".join(tokens[start:]), found[1], stem[found.end() :])
    return Software(name, tokens[start], "", "".join(f"-{token}" for token in tokens[start + 1 :]))


def software_of(work: Work, easyconfig: str) -> Software:
    """From the easyconfig's own fields, if it was parsed."""
    parsed = (each.software for each in work.estimate.builds if each.easyconfig == easyconfig)
    return next(parsed, None) or split(easyconfig)


@cache
def _toolchain_pattern() -> re.Pattern[str]:
    """Each of EasyBuild's toolchains is a module of that name. Loading them takes a second."""
    import easybuild.toolchains

    modules = pkgutil.iter_modules(easybuild.toolchains.__path__)
    names = {each.name.replace("_", "-") for each in modules if not each.ispkg} - {"system"}
    return re.compile(rf"-((?i:{'|'.join(sorted(names, key=len, reverse=True))})-\d[^-]*)")
