"""What all SQLite files share."""

from pathlib import Path

# WAL needs memory that all users of the file share, which a network file system can't give.
LOCAL_FILE_SYSTEMS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}


def file_system_of(path: Path) -> str:
    """Its type as Linux names it, or "" if that is unknown."""
    try:
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    except (OSError, UnicodeDecodeError):
        return ""
    real = path.resolve()
    kinds = {Path(point.replace("\\040", " ")): kind for _, point, kind, *_ in mounts}
    return next((kinds[parent] for parent in real.parents if parent in kinds), "")
