"""How much longer a build would take on fewer cores, and what sizing makes of that."""

from dataclasses import dataclass

# How many times as long a build would have taken on 1, 2, 4, 8 ... cores, up to the first that
# would have cost no time. Empty if its profile does not tell.
Slowdowns = tuple[float, ...]

# So much longer a build may take on fewer cores, even on the critical path.
TOLERATED_DELAY = 0.04


def slowdown_on(slowdowns: Slowdowns, cores: int) -> float:
    """A number between two powers of two counts as the lower one."""
    return slowdowns[min(cores.bit_length(), len(slowdowns)) - 1]


@dataclass(frozen=True)
class FewerCores:
    count: int
    instead_of: int
    # How many times as long the job is expected to take on them.
    slowdown: float
    # Plain text.
    evidence: str
