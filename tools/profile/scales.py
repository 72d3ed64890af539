"""What the Mermaid charts and the picture agree on."""

import re

# From Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
INK = "#222222"

# The steps that get a name and a colour. Orange is left for limits and failures.
PHASES = {
    "configuring": ("configure", "#56B4E9"),
    "building": ("build", BLUE),
    "testing": ("test", "#E69F00"),
    "installing": ("install", GREEN),
    "installing extensions": ("extensions", "#CC79A7"),
    "sanity checking": ("sanity check", "#F0E442"),
}


def time_unit(duration_s: float) -> tuple[str, int]:
    """The unit for the time axis, and its worth in seconds."""
    if duration_s >= 3 * 3600:
        return "h", 3600
    return ("min", 60) if duration_s >= 3 * 60 else ("s", 1)


def label(easyconfig: str, max_length: int) -> str:
    """The file name without `.eb`, in characters that mean nothing to Mermaid or Markdown."""
    name = re.sub(r"[^A-Za-z0-9._+-]", "_", easyconfig.removesuffix(".eb"))
    return name if len(name) <= max_length else name[: max_length - 3] + "..."


def dwarfs(granted: float, peak: float) -> bool:
    """Whether a scale that reaches the granted amount would flatten the curve."""
    return granted > 10 * peak
