"""What an easyconfig's file name says about the software."""

import re
from dataclasses import dataclass

# EasyBuild takes long to list these, and changes global state doing so. A test compares the two.
_TOOLCHAIN_TABLE = """
    ClangGCC CrayCCE CrayGNU CrayIntel CrayPGI FCC Fujitsu GCC GCCcore GNU NVHPC PGI cgmpich
    cgmpolf cgmvapich2 cgmvolf cgompi cgoolf ffmpi foss fosscuda gcccuda gfbf gimkl gimpi gimpic
    giolf giolfc gmacml gmkl gmklc gmpflf gmpich gmpich2 gmpit gmpolf gmvapich2 gmvolf goalf
    gobff goblf gofbf golf golfc gomkl gomklc gompi gompic goolf goolfc gpsmpi gpsolf gqacml
    gsmpi gsolf iccifort iccifortcuda ictce ifbf iibff iimkl iimklc iimpi iimpic iiqmpi impich
    impmkl intel intel-compilers intel-para intelcuda iofbf iomkl iomklc iompi iompic ipsmpi
    iqacml ismkl lfbf lfoss llvm-compilers lmpflf lmpich lompi lpsflf lpsmpi nvidia-compilers
    nvofbf nvompi nvompic nvpsmpi nvpsmpic pmkl pomkl pompi rfbf rfoss rocm-compilers rompi
    xlcxlf xlmpich xlmpich2 xlmvapich2 xlompi
"""
TOOLCHAINS = frozenset(_TOOLCHAIN_TABLE.split())

_LONGEST_FIRST = "|".join(map(re.escape, sorted(TOOLCHAINS, key=len, reverse=True)))
_TOOLCHAIN = re.compile(rf"-((?:{_LONGEST_FIRST})-\d[^-]*)")
_VERSION = re.compile(r"v?\d")


@dataclass(frozen=True, slots=True)
class Software:
    """`toolchain` is like `foss-2024a`, or empty. `suffix` keeps its dash, as in EasyBuild."""

    name: str
    version: str = ""
    toolchain: str = ""
    suffix: str = ""

    @property
    def label(self) -> str:
        """The short form for a sentence: `PyTorch-2.6.0`."""
        return f"{self.name}-{self.version}" if self.version else self.name

    def __str__(self) -> str:
        return self.label + (f"-{self.toolchain}" if self.toolchain else "") + self.suffix


def split(easyconfig_file_name: str) -> Software:
    """The parts of a name like `PyTorch-2.6.0-foss-2024a-CUDA-12.6.0.eb`. Any text has some."""
    stem = easyconfig_file_name.rpartition("/")[2].removesuffix(".eb")
    # Name and version come first, so `LLVM-GCC-4.2` has no toolchain.
    found = _TOOLCHAIN.search(stem, stem.find("-") + 1)
    tokens = (stem[: found.start()] if found else stem).split("-")
    if len(tokens) == 1:
        return Software(stem)
    last = len(tokens) - 1
    start = next((at for at in range(1, last) if _VERSION.match(tokens[at])), last)
    name = "-".join(tokens[:start])
    if found:
        return Software(name, "-".join(tokens[start:]), found[1], stem[found.end() :])
    return Software(name, tokens[start], "", "".join(f"-{token}" for token in tokens[start + 1 :]))
