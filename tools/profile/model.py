"""A job's use of CPU, memory, I/O and GPUs over time, whichever profiler measured it."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

_MIN_SAMPLES = 3
_BRIEF_S = 10

MarkKind = Literal["easyconfig", "step", "end"]

# EasyBuild's steps as the sampler names them. Each fits after "while".
STEPS = (
    "fetching",
    "unpacking",
    "patching",
    "preparing",
    "configuring",
    "building",
    "testing",
    "installing",
    "installing extensions",
    "postprocessing",
    "sanity checking",
    "cleaning up",
    "creating module",
    "packaging",
)


@dataclass(frozen=True, slots=True)
class Sample:
    """The stretch of time from the sample before, or from the start, until `at_s`.

    `cores` and `gpu_busy` (0 to 1, over all the job's GPUs) are means over that stretch, and the
    I/O is its sum. The memory figures and `peak_cores` are the highest measured within it.
    """

    at_s: float
    cores: float
    rss_bytes: int
    read_bytes: int = 0
    written_bytes: int = 0
    gpu_busy: float | None = None
    gpu_memory_bytes: int | None = None
    peak_cores: float = 0.0
    # With a shared page counted for each process that has it. 0 if only `rss_bytes` is known.
    summed_rss_bytes: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "peak_cores", max(self.peak_cores, self.cores))


@dataclass(frozen=True, slots=True)
class Mark:
    """A line of EasyBuild's progress. `text` is a file name, one of `STEPS`, or an outcome."""

    at_s: float
    kind: MarkKind
    text: str


@dataclass(frozen=True)
class Granted:
    cpus: float | None
    memory_bytes: int | None


@dataclass(frozen=True)
class Profile:
    """Samples and marks, each in order of time. `started_at` is in seconds since the epoch."""

    source: Literal["sampler", "slurm"]
    started_at: float
    samples: tuple[Sample, ...]
    marks: tuple[Mark, ...] = ()
    # Where `rss_bytes` comes from if it counts each page once, and no page cache. Else empty.
    memory_from: Literal["cgroup", "processes", ""] = ""

    @property
    def duration_s(self) -> float:
        return self.samples[-1].at_s if self.samples else 0.0

    @property
    def spans(self) -> list[tuple[float, Sample]]:
        """Each sample after the seconds that it covers."""
        starts = (0.0, *(sample.at_s for sample in self.samples))
        return [(s.at_s - start, s) for start, s in zip(starts, self.samples, strict=False)]

    @property
    def cpu_seconds(self) -> float:
        return sum(span_s * sample.cores for span_s, sample in self.spans)

    @property
    def peak_cores(self) -> float:
        return max((sample.peak_cores for sample in self.samples), default=0.0)

    @property
    def peak_rss_bytes(self) -> int:
        return max((sample.rss_bytes for sample in self.samples), default=0)

    @property
    def gpu_busy(self) -> float | None:
        return _time_average((span_s, sample.gpu_busy) for span_s, sample in self.spans)

    @property
    def peak_gpu_memory_bytes(self) -> int | None:
        return _peak_gpu_memory(self.samples)

    @property
    def read_bytes(self) -> int:
        return sum(sample.read_bytes for sample in self.samples)

    @property
    def written_bytes(self) -> int:
        return sum(sample.written_bytes for sample in self.samples)

    @property
    def too_short(self) -> bool:
        # A cgroup's sample covers the time since the one before, however long that was.
        is_covered = self.memory_from == "cgroup" and self.duration_s >= _BRIEF_S
        least = 2 if is_covered else _MIN_SAMPLES
        return len(self.samples) < least or not self.duration_s or not self.peak_rss_bytes

    def with_marks_of(self, other: "Profile") -> "Profile":
        shift_s = other.started_at - self.started_at
        marks = (replace(mark, at_s=max(0.0, mark.at_s + shift_s)) for mark in other.marks)
        return replace(self, marks=tuple(marks))

    def thinned(self, max_points: int) -> "Profile":
        """At most so many samples, evenly spread in time, with the same peaks and totals.

        A peak stays in its easyconfig, for which each start and end may cost one sample more.
        """
        if len(self.samples) <= max_points:
            return self
        width_s = self.duration_s / max_points or 1.0
        cuts = [mark.at_s for mark in self.marks if mark.kind != "step"]
        slots: dict[tuple[int, int], list[tuple[float, Sample]]] = {}
        for span_s, sample in self.spans:
            slot = min(int((sample.at_s - span_s / 2) / width_s), max_points - 1)
            slots.setdefault((slot, bisect_left(cuts, sample.at_s)), []).append((span_s, sample))
        return replace(self, samples=tuple(map(_merged, slots.values())))


def _merged(spans: Sequence[tuple[float, Sample]]) -> Sample:
    samples = [sample for _, sample in spans]
    cores = _time_average((span_s, sample.cores) for span_s, sample in spans) or 0.0
    peak_cores = max(sample.peak_cores for sample in samples)
    return Sample(
        at_s=samples[-1].at_s,
        cores=min(cores, peak_cores),  # rounding can lift a mean above the peak
        rss_bytes=max(sample.rss_bytes for sample in samples),
        read_bytes=sum(sample.read_bytes for sample in samples),
        written_bytes=sum(sample.written_bytes for sample in samples),
        gpu_busy=_time_average((span_s, sample.gpu_busy) for span_s, sample in spans),
        gpu_memory_bytes=_peak_gpu_memory(samples),
        peak_cores=peak_cores,
        summed_rss_bytes=max(sample.summed_rss_bytes for sample in samples),
    )


def _time_average(spans: Iterable[tuple[float, float | None]]) -> float | None:
    known = [(span_s, value) for span_s, value in spans if value is not None]
    known_s = sum(span_s for span_s, _ in known)
    return sum(span_s * value for span_s, value in known) / known_s if known_s else None


def _peak_gpu_memory(samples: Iterable[Sample]) -> int | None:
    known = (s.gpu_memory_bytes for s in samples if s.gpu_memory_bytes is not None)
    return max(known, default=None)
