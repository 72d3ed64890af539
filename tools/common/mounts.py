"""The file systems of this machine."""

from pathlib import Path


def mount_table() -> dict[Path, str]:
    """The type of the uppermost one at each mount point. Empty if Linux does not tell."""
    try:
        lines = Path("/proc/mounts").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return {}
    rows = (line.split(" ") for line in lines)
    return {Path(point.replace("\\040", " ")): kind for _, point, kind, *_ in rows}
