import subprocess
import sys

import pytest

from tools.easybuild.software import split
from tools.model import Software


@pytest.mark.parametrize(
    ("file_name", "parts"),
    [
        (
            "PyTorch-2.6.0-foss-2024a-CUDA-12.6.0.eb",
            ("PyTorch", "2.6.0", "foss-2024a", "-CUDA-12.6.0"),
        ),
        ("R-bundle-CRAN-2024.06-foss-2023b.eb", ("R-bundle-CRAN", "2024.06", "foss-2023b", "")),
        (
            "impi-2021.9.0-intel-compilers-2023.1.0",
            ("impi", "2021.9.0", "intel-compilers-2023.1.0", ""),
        ),
        ("bwa-mem2-v2.2-rc1-GCCcore-12.3.0.eb", ("bwa-mem2", "v2.2-rc1", "GCCcore-12.3.0", "")),
        ("tool-master-GCC-13.2.0.eb", ("tool", "master", "GCC-13.2.0", "")),
        ("/path/to-1/cuDNN-8.9.2-CUDA-12.1.1.eb", ("cuDNN", "8.9.2", "", "-CUDA-12.1.1")),
        ("GCC-13.2.0.eb", ("GCC", "13.2.0", "", "")),
        ("LLVM-GCC-4.2.eb", ("LLVM-GCC", "4.2", "", "")),
        ("plain.eb", ("plain", "", "", "")),
        ("", ("", "", "", "")),
    ],
)
def test_a_file_name_splits_into_its_parts_and_back(file_name, parts):
    assert split(file_name) == Software(*parts)
    assert str(split(file_name)) == file_name.rpartition("/")[2].removesuffix(".eb")


def test_every_toolchain_of_easybuild_is_known():
    # In a process of its own, as the search changes EasyBuild's global state.
    code = (
        "from easybuild.tools.toolchain.utilities import search_toolchain\n"
        "print(*(toolchain.NAME for toolchain in search_toolchain('')[1]))"
    )
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in names if split(f"x-1-{name}-2").toolchain != f"{name}-2"] == ["system"]
