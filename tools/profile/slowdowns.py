"""What a build's use of cores over time says about its time on fewer cores."""

from collections.abc import Sequence

from tools.model.cores import Slowdowns
from tools.profile.model import Profile, Sample

_MIN_SAMPLES = 5
# A build can fake its samples, and the result is stored.
_CORES = [2**power for power in range(11)]


def slowdowns(profile: Profile, spans: Sequence[tuple[float, Sample]]) -> Slowdowns:
    """For a part of the profile: each sample after the seconds that it covers of that part."""
    total_s = sum(span_s for span_s, _ in spans)
    # Slurm misses the CPU time of brief processes, so a parallel build may look serial to it.
    if profile.source == "slurm" or len(spans) < _MIN_SAMPLES or total_s <= 0:
        return ()
    found = []
    for cores in _CORES:
        delay_s = sum(span_s * _delay(sample, cores) for span_s, sample in spans)
        found.append(round(1 + delay_s / total_s, 3))
        if found[-1] == 1:
            break
    return tuple(found)


def _delay(sample: Sample, cores: int) -> float:
    """As a share of the sample's time. Work that ran beyond these cores has to wait its turn."""
    if sample.peak_cores <= cores:
        return 0
    # A merged sample hides its shape. The worst case is a burst at its peak, and one core besides.
    burst_share = max(0, sample.cores - 1) / (sample.peak_cores - 1)
    return burst_share * (sample.peak_cores / cores - 1)
