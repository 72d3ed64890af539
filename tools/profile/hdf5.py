"""Reads the HDF5 file that `sh5util -j ID -o FILE` merges.

A damaged file can make libhdf5 crash, loop or allocate without end, so a child process with limits
does the reading: `tools/profile/hdf5_tables.py`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from tools.common import safe_files
from tools.profile.model import Profile, Sample

_TIMEOUT_S = 120


def read_hdf5(path: Path) -> Profile | None:
    """All tasks of the job's last attempt on one time line, or None if it is no such file."""
    file = safe_files.open_regular(path)
    if file is None:
        return None
    # The child finds the packages that we do, but never those of the current directory.
    search_path = [str(Path(__file__).resolve().parents[2]), os.environ.get("PYTHONPATH", "")]
    try:
        with file:
            child = subprocess.run(
                [sys.executable, "-P", "-m", "tools.profile.hdf5_tables"],
                stdin=file,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ
                | {
                    "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
                    "OPENBLAS_NUM_THREADS": "1",  # each thread reserves address space
                },
                timeout=_TIMEOUT_S,
                check=True,
            )
        found = json.loads(child.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
    if found is None:
        return None
    return Profile("slurm", found["started_at"], tuple(Sample(**s) for s in found["samples"]))
