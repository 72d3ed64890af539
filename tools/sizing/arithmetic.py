"""The arithmetic that memory and time share."""

import math
from collections.abc import Iterable, Sequence


def percentile(values: Iterable[float], share: float) -> float:
    """The smallest value that this share of the values do not exceed; 0 if there are none."""
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else 0


def round_up(value: float, steps: Sequence[tuple[float, int]]) -> int:
    """To the next multiple of the step whose bound the value is within."""
    step = next(step for bound, step in steps if value <= bound)
    return math.ceil(value / step) * step
