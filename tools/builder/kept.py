"""The directories of failed builds. scripts/job/builder/kept.py writes them, within their size."""

import contextlib
import time
from pathlib import Path

KEPT_DAYS = 7


def expire(directory: Path) -> None:
    for path in directory.glob("*"):
        with contextlib.suppress(OSError):  # a job may have made room just now
            if time.time() - path.stat().st_mtime > KEPT_DAYS * 86400:
                path.unlink()
