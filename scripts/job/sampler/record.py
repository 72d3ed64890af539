"""Writes the file of samples, and thins it out so that its size is limited.

It is a stored format. After the first line, each line begins with a tag. Readers ignore tags
that they don't know, surplus fields, and a last line that has no line end.

    eessi-bot-samples 1
    start EPOCH_S
    memory cgroup|processes
    sample AT_S CPU_S PEAK_CORES MEMORY READ WRITTEN GPU_BUSY GPU_MEMORY SUMMED_RSS
    easyconfig AT_S FILE_NAME
    step AT_S WORDS
    end AT_S completed|failed|unfinished

A sample covers the time since the one before. CPU_S and the I/O are sums over that time, GPU_BUSY
(0 to 1) is a mean, and the others are peaks. `-` is unknown. Amounts are in bytes.

MEMORY is the anonymous and shared memory of the job's `cgroup`, or else the resident memory of its
`processes` with each page counted once. SUMMED_RSS counts a page for each process that has it. In
a file without a `memory` line there is no SUMMED_RSS, and MEMORY is that sum.

The last three are marks. They are in order among themselves, as the samples are. A sample's memory
was measured after every `easyconfig` and `end` with an earlier time, and before all the others.
"""

import bisect
import contextlib
import os
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

MAX_SAMPLES = 4000  # and one for each start and end of an easyconfig
MAX_EASYCONFIGS = 1000
MAX_STEPS = 4000


class Sample(NamedTuple):
    at_s: float
    span_s: float
    cpu_s: float
    peak_cores: float
    rss_bytes: int
    read_bytes: int
    written_bytes: int
    gpu_busy: Optional[float]
    gpu_memory_bytes: Optional[int]
    summed_rss_bytes: int = 0


class Mark(NamedTuple):
    at_s: float
    tag: str
    text: str


def merge(first: Sample, second: Sample) -> Sample:
    loads = [(s.gpu_busy, s.span_s) for s in (first, second) if s.gpu_busy is not None]
    known_s = sum(span_s for _, span_s in loads)
    memory = [s.gpu_memory_bytes for s in (first, second) if s.gpu_memory_bytes is not None]
    return Sample(
        at_s=second.at_s,
        span_s=first.span_s + second.span_s,
        cpu_s=first.cpu_s + second.cpu_s,
        peak_cores=max(first.peak_cores, second.peak_cores),
        rss_bytes=max(first.rss_bytes, second.rss_bytes),
        read_bytes=first.read_bytes + second.read_bytes,
        written_bytes=first.written_bytes + second.written_bytes,
        gpu_busy=sum(busy * span_s for busy, span_s in loads) / known_s if known_s else None,
        gpu_memory_bytes=max(memory) if memory else None,
        summed_rss_bytes=max(first.summed_rss_bytes, second.summed_rss_bytes),
    )


def thin(samples: List[Sample], max_samples: int, cuts: Sequence[float] = ()) -> List[Sample]:
    """Merge neighbouring samples down to `max_samples`. None are merged across the start or end of
    an easyconfig (`cuts`), so each cut may add a sample."""
    # Widths are powers of two, so that earlier merges fit exactly into later ones.
    width_s = 2.0**-10
    while samples[-1].at_s / width_s >= max_samples:
        width_s *= 2
    slots: Dict[Tuple[float, int], Sample] = {}
    for sample in samples:
        slot = (sample.at_s // width_s, bisect.bisect_left(cuts, sample.at_s))
        slots[slot] = merge(slots[slot], sample) if slot in slots else sample
    return list(slots.values())


def without_brief_easyconfigs(marks: List[Mark], keep: int) -> List[Mark]:
    groups: List[List[Mark]] = []
    for mark in marks:
        if mark.tag == "easyconfig":
            groups.append([])
        groups[-1].append(mark)
    earlier = sorted(range(len(groups) - 1), key=lambda n: groups[n][0].at_s - groups[n][-1].at_s)
    return [mark for n in [*sorted(earlier[: keep - 1]), -1] for mark in groups[n]]


def without_brief_steps(marks: List[Mark], keep: int) -> List[Mark]:
    """An easyconfig's last step stays in any case: it says where that one ended."""
    inner = [n for n in range(len(marks) - 1) if marks[n].tag == marks[n + 1].tag == "step"]
    dropped = set(sorted(inner, key=lambda n: marks[n].at_s - marks[n + 1].at_s)[keep:])
    return [mark for n, mark in enumerate(marks) if n not in dropped]


def mark_line(mark: Mark) -> str:
    return "%s %.3f %s\n" % (mark.tag, mark.at_s, mark.text)


def sample_line(sample: Sample) -> str:
    return "sample %.3f %.2f %.2f %d %d %d %s %s %d\n" % (
        sample.at_s,
        sample.cpu_s,
        sample.peak_cores,
        sample.rss_bytes,
        sample.read_bytes,
        sample.written_bytes,
        "-" if sample.gpu_busy is None else "%.3f" % sample.gpu_busy,
        "-" if sample.gpu_memory_bytes is None else sample.gpu_memory_bytes,
        sample.summed_rss_bytes,
    )


class Record:
    """The file. Each sample goes there at once, since the last before a kill matter most."""

    def __init__(self, path: str, started_at: float, has_cgroup: bool = False) -> None:
        self.path = path
        self.head = "eessi-bot-samples 1\nstart %.3f\n" % started_at
        self.head += "memory %s\n" % ("cgroup" if has_cgroup else "processes")
        self.samples: List[Sample] = []
        self.marks: List[Mark] = []
        self.cuts: List[float] = []  # where easyconfigs start and end
        self.descriptor: Optional[int] = None
        self.save("")

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        if len(self.samples) > MAX_SAMPLES + len(self.cuts):
            self.samples = thin(self.samples, MAX_SAMPLES // 2, self.cuts)
            self.close()
        self.save(sample_line(sample))

    def add_marks(self, marks: List[Mark]) -> None:
        self.marks += marks
        self.cuts += [mark.at_s for mark in marks if mark.tag != "step"]
        if len(self.cuts) > 2 * MAX_EASYCONFIGS:
            self.marks = without_brief_easyconfigs(self.marks, MAX_EASYCONFIGS * 3 // 4)
            self.cuts = [mark.at_s for mark in self.marks if mark.tag != "step"]
            self.close()
        if len(self.marks) - len(self.cuts) > MAX_STEPS:
            self.marks = without_brief_steps(self.marks, MAX_STEPS // 2)
            self.close()
        self.save("".join(map(mark_line, marks)))

    def finish(self, rest: Sample) -> None:
        """Write the final sample. It is usually merged into the one before, because it is too short
        for a rate, and the job has freed its memory by then."""
        if self.samples:
            last, rest = self.samples[-1], rest._replace(peak_cores=0)
            if self.cuts and self.cuts[-1] >= last.at_s:
                # A merge would count the last easyconfig's memory after its end. So keep the sample
                # apart, and lengthen it to avoid a false peak in the rates.
                rest = rest._replace(at_s=max(rest.at_s, last.at_s + min(last.span_s, 0.25)))
            else:
                rest = merge(self.samples.pop(), rest)
        self.close()
        self.add(rest)
        self.close()

    def save(self, new_lines: str) -> None:
        try:
            if self.descriptor is not None:
                self.write(self.descriptor, new_lines)
                return
            draft = self.path + ".draft"
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            self.descriptor = os.open(draft, flags, 0o644)
            lines = [self.head, *map(mark_line, self.marks), *map(sample_line, self.samples)]
            self.write(self.descriptor, "".join(lines))
            os.replace(draft, self.path)
        except OSError:
            # A full disk may empty again: write everything again next time.
            self.close()

    def write(self, descriptor: int, text: str) -> None:
        if os.write(descriptor, text.encode()) < len(text):
            raise OSError("short write")

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)
