"""What to request for a job and for its retry. docs/resources.md explains the policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from tools.model import Software
from tools.sizing.measurements import MeasurementIndex, without_outdated
from tools.sizing.memory import memory_for, more_memory
from tools.sizing.similar import memory_factors, similar, time_factor
from tools.sizing.trend import comparison, regression
from tools.sizing.walltime import more_time, time_for

__all__ = ["Prediction", "comparison", "more_memory", "more_time", "predict", "regression"]


@dataclass(frozen=True)
class Prediction:
    """None keeps the site's request. `evidence` is plain text with `backticks` around names."""

    memory_bytes: int | None
    time_s: int | None
    evidence: tuple[str, ...]


def predict(
    history: MeasurementIndex,
    easyconfigs: Sequence[Software],
    node_type: str,
    cores: int | None,
    is_complete: bool = False,
    fewer_cores: int | None = None,
) -> Prediction | None:
    """The request for a job that builds these one after the other. None without any history.

    Unless the list `is_complete`, the time has room for unknown dependencies. The time is
    for `fewer_cores`, but not the memory, since a fixed `parallel` starts as many compilers anyway.
    """
    if not history:
        return None
    if not easyconfigs:
        return Prediction(None, None, ("There is no easyconfig to size this job by.",))
    distinct = list(dict.fromkeys(easyconfigs))
    needs = [memory_for(history, software, node_type, cores) for software in distinct]
    known = [need for need in needs if need]
    # What is enough for one easyconfig says nothing about another that has no estimate.
    largest = max(known, key=lambda need: need.size_bytes) if len(known) == len(needs) else None
    timed = time_for(history, distinct, node_type, fewer_cores or cores, is_complete)
    time_s, time_evidence = timed or (None, ())
    if largest is None:
        unknown = "Earlier builds do not show how much memory this needs."
        return Prediction(None, time_s, (unknown, *time_evidence))
    return Prediction(largest.size_bytes, time_s, (*largest.evidence, *time_evidence))


def expected(
    history: MeasurementIndex, software: Software, node_type: str, cores: int | None
) -> tuple[float | None, int | None]:
    """The usual time and the highest peak of similar builds, without any margin."""
    found = similar(history, software, node_type, lambda build: build.complete)
    if found is None:
        return None, None
    times = (each.duration_s * time_factor(each, cores) for each in found.builds)
    recent = without_outdated(found.builds)
    factors = memory_factors(recent, cores)
    peaks = ((each.reliable_peak or 0) * its for each, its in zip(recent, factors, strict=True))
    return median(times), round(max(peaks)) or None
