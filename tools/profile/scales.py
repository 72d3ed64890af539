"""What the Mermaid charts and the picture agree on."""

# From Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"


def time_unit(duration_s: float) -> tuple[str, int]:
    """The unit for the time axis, and its worth in seconds."""
    if duration_s >= 3 * 3600:
        return "h", 3600
    return ("min", 60) if duration_s >= 3 * 60 else ("s", 1)


def dwarfs(granted: float, peak: float) -> bool:
    """Whether a scale that reaches the granted amount would flatten the curve."""
    return granted > 10 * peak
