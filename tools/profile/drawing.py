"""One job's profile as people see it. It loads matplotlib, so the bot calls it in a child."""

from pathlib import Path

from tools.common import safe_files
from tools.profile import mermaid, plot
from tools.profile.sources import ProfileFiles


def draw(files: ProfileFiles, title: str, ending: str | None, picture: Path) -> str:
    """Writes the picture, and returns the charts. Neither, if there are too few samples."""
    profile = files.read()
    if profile is None or profile.too_short:
        return ""
    safe_files.write(picture, plot.png(profile, files.granted, title, ending))
    return mermaid.charts(profile, files.granted)


def png(files: ProfileFiles, title: str, ending: str | None) -> bytes | None:
    profile = files.read()
    return plot.png(profile, files.granted, title, ending) if profile else None
