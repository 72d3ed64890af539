"""The profile of a run's job: the sum of its tasks' own."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tools.profile.model import Profile, Sample
from tools.profile.samples_file import read_samples
from tools.runs.results import Result, tries_of_job
from tools.slurm.record import JobRecord

_MOST_POINTS, _SHORTEST_STEP_S = 600, 0.25


def profile_of_tasks(record: JobRecord) -> Profile | None:
    """None for a job that is no run, or whose tasks have not started."""
    if record.start is None:
        return None
    # Those from before a requeue are another attempt's. Clocks differ a little.
    spans = [
        (each.start, each.end or record.end or time.time(), each, directory)
        for each, directory in tries_of_job(record)
        if each.start and (each.end or math.inf) > record.start - 2
    ]
    if not spans:
        return None
    origin = min(start for start, *_ in spans)
    duration_s = max(end for _, end, *_ in spans) - origin
    step_s = max(_SHORTEST_STEP_S, duration_s / _MOST_POINTS)
    points = max(1, math.ceil(duration_s / step_s))
    cpu_s, read, written = ([0.0] * points for _ in range(3))
    # A slot's tasks run one after another, so within a step only the largest counts.
    memory: dict[object, dict[int, tuple[int, int]]] = defaultdict(dict)
    for start, end, each, directory in spans:
        held = memory[each.node, each.slot]
        for span_s, sample in _samples(each, end - start, directory):
            until = start - origin + sample.at_s
            for point, overlap_s in _overlaps(until - span_s, until, step_s, points):
                cpu_s[point] += sample.cores * overlap_s
                read[point] += sample.read_bytes * overlap_s / span_s
                written[point] += sample.written_bytes * overlap_s / span_s
                now = sample.rss_bytes, sample.summed_rss_bytes or sample.rss_bytes
                held[point] = max(held.get(point, now), now)
    samples = []
    for point in range(points):
        held_now = [slot[point] for slot in memory.values() if point in slot]
        rss, summed = (sum(pair[at] for pair in held_now) for at in (0, 1))
        io = int(read[point]), int(written[point])
        at_s = (point + 1) * step_s
        samples.append(Sample(at_s, cpu_s[point] / step_s, rss, *io, summed_rss_bytes=summed))
    return Profile("sampler", origin, tuple(samples), memory_from="processes")


def _samples(result: Result, elapsed_s: float, directory: Path) -> list[tuple[float, Sample]]:
    if (profile := read_samples(directory / "profile.txt")) and profile.samples:
        return profile.spans
    span_s = max(elapsed_s, 0.001)
    return [(span_s, Sample(span_s, (result.cpu_s or 0) / span_s, result.peak_memory_bytes or 0))]


def _overlaps(since: float, until: float, step_s: float, most: int) -> Iterator[tuple[int, float]]:
    for point in range(max(0, int(since / step_s)), min(most, math.ceil(until / step_s))):
        yield point, min(until, (point + 1) * step_s) - max(since, point * step_s)
