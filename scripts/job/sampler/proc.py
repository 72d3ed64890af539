"""Reads the kernel's files under /proc and /sys."""

import os
import re
from typing import Dict, List

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")

# Places in /proc/PID/stat, counted from the field after the command's name.
PARENT, GROUP, FLAGS, FAULTS, CPU, STARTED, RESIDENT = 1, 2, 6, 7, 11, 19, 21


def read_file(path: str, max_bytes: int = 8192) -> bytes:
    """Empty if it is gone or not ours to see."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, max_bytes)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def read_proc(pid: int, name: str, max_bytes: int = 1024) -> bytes:
    return read_file("/proc/%d/%s" % (pid, name), max_bytes)


def amounts(text: bytes) -> Dict[bytes, int]:
    """From lines like `anon 4096` or `Pss:  4 kB`."""
    return {name: int(value) for name, value in re.findall(rb"(?m)^(\w+):? +(\d+)", text)}


def stat_fields(line: bytes) -> List[bytes]:
    # The command's name may hold spaces and brackets.
    return line.rpartition(b")")[2].split(None, RESIDENT + 1)
