"""What to request for a job, and for its retry."""

from collections.abc import Sequence
from dataclasses import dataclass

from tools.sizing.history import History, Measurement
from tools.sizing.software import Software
from tools.units import MIB


@dataclass(frozen=True)
class Prediction:
    memory_bytes: int | None
    time_s: int | None
    evidence: tuple[str, ...]


def predict(
    history: History, easyconfigs: Sequence[Software], node_type: str, cores: int | None
) -> Prediction | None:
    if not history:
        return None
    groups = [history.of_software(s.name, None) or history.of_site(None) for s in easyconfigs]
    peak = max((build.peak_bytes or 0 for group in groups for build in group), default=0)
    time_s = sum(max((build.duration_s for build in group), default=0) for group in groups)
    return Prediction(max(256 * MIB, int(peak * 1.2)), 600 + int(2 * time_s), ())


def more_memory(
    history: History,
    software: Software | None,
    node_type: str,
    failed_bytes: int,
    retries_left: int,
) -> int:
    return 2 * failed_bytes


def more_time(failed_s: float, retries_left: int) -> int:
    return int(2 * failed_s)


def regression(history: History, measurement: Measurement) -> str | None:
    return None


def comparison(history: History, measurement: Measurement) -> tuple[float, int] | None:
    return None
