"""Scores the policy on a trace of real builds."""

from collections.abc import Iterable
from dataclasses import dataclass

from tools.sizing.measurements import Measurement, MeasurementIndex
from tools.sizing.policy import more_memory, predict
from tools.sizing.trace import LARGEST_REQUEST, Row

SPARSE_STEP = 20
_RETRIES = 2


@dataclass(frozen=True)
class Score:
    """`requests` holds each row's attempts, in bytes. The last one fitted."""

    used_byte_s: float
    reserved_byte_s: float
    requests: list[list[int]]

    @property
    def ratio(self) -> float:
        return self.reserved_byte_s / self.used_byte_s

    @property
    def first_try_oom(self) -> float:
        return self.share_needing_more_than(1)

    def share_needing_more_than(self, attempts: int) -> float:
        return sum(len(tried) > attempts for tried in self.requests) / len(self.requests)


def sparse(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.order % SPARSE_STEP == 0]


def replay(rows: Iterable[Row]) -> Score:
    """Size each row from those before it. A failed attempt is charged its whole duration."""
    history = MeasurementIndex()
    used = reserved = 0.0
    requests = []
    for job, row in enumerate(rows):
        attempts = _attempts(history, row)
        requests.append(attempts)
        used += row.peak_bytes * row.elapsed_s
        reserved += sum(attempts) * row.elapsed_s
        history.add(
            Measurement(row.software, row.arch, None, row.peak_bytes, row.elapsed_s, job=job)
        )
    return Score(used, reserved, requests)


def _attempts(history: MeasurementIndex, row: Row) -> list[int]:
    prediction = predict(history, [row.software], row.arch, None)
    # The cap stands in for the site's own request, which holds where nothing is known.
    first = (prediction and prediction.memory_bytes) or LARGEST_REQUEST
    attempts = [min(first, LARGEST_REQUEST)]
    while attempts[-1] < row.peak_bytes:
        retries_left = max(1, _RETRIES + 1 - len(attempts))
        more = more_memory(history, row.software, row.arch, attempts[-1], retries_left)
        attempts.append(min(more, LARGEST_REQUEST))
    return attempts
