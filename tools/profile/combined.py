"""The profiles of jobs that ran side by side and after each other, added up on one time axis."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tools.profile.model import Granted, Profile, Sample

# Start and end in seconds since the epoch, cores, and bytes of memory.
_Stretch = tuple[float, float, float, int]


@dataclass(frozen=True)
class JobProfile:
    # From accounting, which has whole seconds.
    start: float
    end: float
    granted: Granted
    profile: Profile | None


@dataclass(frozen=True)
class Combined:
    """Both have the same times. A sample has the mean of the cores, and the peak of the memory."""

    used: Profile
    reserved: Profile


def combine(jobs: Sequence[JobProfile], origin: float, end: float, points: int) -> Combined:
    used = (stretch for job in jobs if job.profile for stretch in _used(job.profile))
    return Combined(
        _added_up(used, origin, end, points), _added_up(map(_reserved, jobs), origin, end, points)
    )


def _used(profile: Profile) -> Iterator[_Stretch]:
    for span_s, sample in profile.spans:
        end = profile.started_at + sample.at_s
        yield end - span_s, end, sample.cores, sample.rss_bytes


def _reserved(job: JobProfile) -> _Stretch:
    start, end = job.start, job.end
    if job.profile and job.profile.samples:
        # Within a second the profile is more exact. Jobs that follow each other would else overlap.
        first, last = job.profile.started_at, job.profile.started_at + job.profile.duration_s
        start, end = start if start < first - 1 else first, end if end > last + 1 else last
    return start, end, job.granted.cpus or 0, job.granted.memory_bytes or 0


def _added_up(stretches: Iterable[_Stretch], origin: float, end: float, points: int) -> Profile:
    span_s = end - origin
    cores, memory = defaultdict[float, float](float), defaultdict[float, int](int)
    for start, stop, its_cores, its_bytes in stretches:
        for at, sign in (start, 1), (stop, -1):
            # Rounded, so that one sample's end is the next one's start.
            at_s = round(min(max(at - origin, 0), span_s), 3)
            cores[at_s] += sign * its_cores
            memory[at_s] += sign * its_bytes
    edges = {round(span_s * number / points, 3) for number in range(points + 1)}
    samples, cores_now, bytes_now = [], 0.0, 0
    for at_s, following_s in pairwise(sorted(edges | cores.keys())):
        cores_now, bytes_now = cores_now + cores[at_s], bytes_now + memory[at_s]
        samples.append(Sample(following_s, max(0, round(cores_now, 6)), bytes_now))
    return Profile("sampler", origin, tuple(samples)).thinned(points)
