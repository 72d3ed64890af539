"""How a build compares with earlier builds of the same software on its node type.

Ask before adding the build to the history.
"""

from collections.abc import Sequence
from statistics import median

from tools.common.units import MIB, count, duration, size
from tools.sizing.measurements import Measurement, MeasurementIndex, without_outdated
from tools.sizing.similar import memory_factor, time_factor

_TIMES_TYPICAL, _TIMES_WORST = 2, 1.5
# One or two builds show little of how much builds vary.
_FEW, _TIMES_WORST_OF_FEW = 2, 2.5
_NOTICEABLE_S, _NOTICEABLE_BYTES = 120, 512 * MIB


def comparison(history: MeasurementIndex, measurement: Measurement) -> tuple[float, int] | None:
    """The median earlier duration and peak. The peak is 0 if none was recorded."""
    earlier = _earlier(history, measurement)
    if not earlier:
        return None
    peaks = [peak for build in without_outdated(earlier) if (peak := build.reliable_peak)]
    peaks = peaks or [build.peak_bytes for build in earlier if build.peak_bytes] or [0]
    return median(build.duration_s for build in earlier), round(median(peaks))


def regression(history: MeasurementIndex, measurement: Measurement) -> str | None:
    """A sentence, if a finished build is slower or hungrier than cores and noise explain."""
    earlier = _earlier(history, measurement)
    if not (earlier and measurement.complete):
        return None
    cores = measurement.cores
    findings = []
    durations = [build.duration_s * time_factor(build, cores) for build in earlier]
    if _stands_out(measurement.duration_s, durations, _NOTICEABLE_S):
        usual = median(build.duration_s for build in earlier)
        findings.append(f"took {duration(measurement.duration_s)} instead of {duration(usual)}")
    # A peak with page cache is above one without, whatever the build does.
    peaks = [
        (build.reliable_peak, memory_factor(build.cores, cores))
        for build in earlier
        if build.reliable_peak and build.includes_page_cache >= measurement.includes_page_cache
        if build.is_exact == measurement.is_exact
    ]
    peak = measurement.reliable_peak or 0
    if _stands_out(peak, [old * factor for old, factor in peaks], _NOTICEABLE_BYTES):
        findings.append(
            f"peaked at {size(peak)} instead of {size(median(old for old, _ in peaks))}"
        )
    if not findings:
        return None
    return (
        f"`{measurement.software.label}` {' and '.join(findings)}, "
        f"compared with {count(len(earlier), 'earlier build')} on this node type."
    )


def _earlier(history: MeasurementIndex, measurement: Measurement) -> list[Measurement]:
    software = measurement.software
    # A CUDA variant is another kind of build than the plain one.
    return [
        build
        for build in history.of_software(software.name, measurement.node_type)
        if build.complete
        and build is not measurement
        and ("CUDA" in build.software.suffix) == ("CUDA" in software.suffix)
    ]


def _stands_out(value: float, earlier: Sequence[float], noticeable: float) -> bool:
    if not earlier:
        return False
    worst = max(earlier)
    times_worst = _TIMES_WORST if len(earlier) > _FEW else _TIMES_WORST_OF_FEW
    return value > max(_TIMES_TYPICAL * median(earlier), times_worst * worst, worst + noticeable)
