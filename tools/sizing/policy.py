"""What to request for a job and for its retry. docs/resources.md explains the policy."""

from collections.abc import Sequence
from dataclasses import dataclass

from tools.easybuild.software import Software
from tools.sizing.measurements import MeasurementIndex
from tools.sizing.memory import memory_for, more_memory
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
    history: MeasurementIndex, easyconfigs: Sequence[Software], node_type: str, cores: int | None
) -> Prediction | None:
    """The request for a job that builds these one after the other. None without any history."""
    if not history:
        return None
    if not easyconfigs:
        return Prediction(None, None, ("There is no easyconfig to size this job by.",))
    distinct = list(dict.fromkeys(easyconfigs))
    needs = [memory_for(history, software, node_type, cores) for software in distinct]
    known = [need for need in needs if need]
    # What is enough for one easyconfig says nothing about another that has no estimate.
    largest = max(known, key=lambda need: need.size_bytes) if len(known) == len(needs) else None
    time_s, time_evidence = time_for(history, distinct, node_type, cores) or (None, ())
    if largest is None:
        unknown = "Earlier builds do not show how much memory this needs."
        return Prediction(None, time_s, (unknown, *time_evidence))
    return Prediction(largest.size_bytes, time_s, (*largest.evidence, *time_evidence))
