"""What a profile's marks say: which easyconfig used what, and where the job is."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import cast

from tools.model import EasyconfigUsage, Outcome
from tools.profile.model import Mark, Profile, Sample
from tools.profile.samples_file import read_latest_marks
from tools.profile.slowdowns import slowdowns

# The step of an easyconfig for which EasyBuild has named none yet.
STARTING = "starting"

# One busy process, with its parent and a pipe's reader beside it.
_SERIAL_CORES = 1.3
# A serial stretch survives being parallel for this share of its time so far, and this long.
_BLIP_SHARE, _BLIP_S = 0.02, 10.0


@dataclass(frozen=True)
class Position:
    """`since` is when the step began, in seconds since the epoch."""

    easyconfig: str
    step: str
    since: float


@dataclass(frozen=True)
class SerialStretch:
    """An easyconfig or a step is named only if it fills more than half of the stretch."""

    duration_s: float
    easyconfig: str | None
    step: str | None


@dataclass(frozen=True)
class Step:
    name: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Section:
    """One easyconfig's part of the job. Its steps, at least one, fill it."""

    easyconfig: str
    start_s: float
    end_s: float
    outcome: Outcome
    steps: tuple[Step, ...]


def sections(profile: Profile) -> list[Section]:
    """In order. One that has no end lasts until the next, or as far as the profile goes."""
    found = []
    begun: list[Mark] = []
    last_s = max(profile.duration_s, profile.marks[-1].at_s if profile.marks else 0.0)
    for mark in (*profile.marks, Mark(last_s, "end", "unfinished")):
        if begun and mark.kind != "step":
            steps = tuple(
                Step(this.text if this.kind == "step" else STARTING, this.at_s, following.at_s)
                for this, following in pairwise((*begun, mark))
            )
            outcome = cast(Outcome, mark.text) if mark.kind == "end" else "unfinished"
            found.append(Section(begun[0].text, begun[0].at_s, mark.at_s, outcome, steps))
            begun = []
        if begun or mark.kind == "easyconfig":
            begun.append(mark)
    return found


def part_for(profile: Profile, easyconfig: str) -> Profile | None:
    """From the easyconfig's start to its end, the last time that the job built it."""
    found = [each for each in sections(profile) if each.easyconfig == easyconfig]
    if not found:
        return None
    start_s, end_s = found[-1].start_s, found[-1].end_s
    samples = (each for each in profile.samples if start_s < each.at_s <= end_s)
    first = profile.marks.index(Mark(start_s, "easyconfig", easyconfig))
    marks = [profile.marks[first]]
    marks += takewhile(lambda each: each.kind != "easyconfig", profile.marks[first + 1 :])
    return replace(
        profile,
        started_at=profile.started_at + start_s,
        samples=tuple(replace(each, at_s=each.at_s - start_s) for each in samples),
        marks=tuple(replace(each, at_s=each.at_s - start_s) for each in marks),
    )


def by_easyconfig(profile: Profile) -> list[EasyconfigUsage]:
    """In the order of building. An easyconfig that was built twice is there twice."""
    spans, times = profile.spans, [sample.at_s for sample in profile.samples]
    built = sections(profile)
    usages = []
    for index, one in enumerate(built):
        inside = range(bisect_right(times, one.start_s), bisect_right(times, one.end_s))
        if profile.source == "slurm":
            inside = _clear_of_neighbours(inside, times, built, index)
        # The sample after the end covers the last moments.
        touching = spans[bisect_right(times, one.start_s) : bisect_left(times, one.end_s) + 1]
        shares = [(_overlap_s(one, s.at_s - span_s, s.at_s), s) for span_s, s in touching]
        usages.append(
            EasyconfigUsage(
                easyconfig=one.easyconfig,
                duration_s=round(one.end_s - one.start_s, 3),
                cores=_mean_cores(shares) if inside else None,
                peak_rss_bytes=max((spans[n][1].rss_bytes for n in inside), default=0) or None,
                outcome=one.outcome,
                last_step=one.steps[-1].name,
                summed_rss_bytes=max((spans[n][1].summed_rss_bytes for n in inside), default=0),
                slowdowns=slowdowns(profile, shares),
            )
        )
    return usages


def _clear_of_neighbours(
    inside: range, times: list[float], built: list[Section], index: int
) -> range:
    """Slurm's times are rounded: it measured somewhere between the samples before and after."""
    first, stop = inside.start, inside.stop
    if index:
        first = max(first, bisect_left(times, built[index - 1].end_s) + 1)
    if index + 1 < len(built):
        stop = min(stop, bisect_right(times, built[index + 1].start_s) - 1)
    return range(first, stop)


def _mean_cores(shares: list[tuple[float, Sample]]) -> float | None:
    covered_s = sum(share_s for share_s, _ in shares)
    return sum(share_s * s.cores for share_s, s in shares) / covered_s if covered_s else None


def _overlap_s(part: Section | Step, start_s: float, end_s: float) -> float:
    return max(0.0, min(part.end_s, end_s) - max(part.start_s, start_s))


def position(samples_path: Path) -> Position | None:
    """What a job is at, or was at when it was killed. None between easyconfigs."""
    profile = read_latest_marks(samples_path)
    return last_position(profile) if profile else None


def last_position(profile: Profile) -> Position | None:
    latest: Position | None = None
    for mark in profile.marks:
        since = profile.started_at + mark.at_s
        if mark.kind == "easyconfig":
            latest = Position(mark.text, STARTING, since)
        elif latest:
            latest = Position(latest.easyconfig, mark.text, since) if mark.kind == "step" else None
    return latest


def longest_serial_stretch(profile: Profile) -> SerialStretch | None:
    """The longest time at about one core or less."""
    stretches = [] if profile.too_short else list(_serial_stretches(profile))
    if not stretches:
        return None
    start_s, end_s = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    duration_s = round(end_s - start_s, 3)
    for one in sections(profile):
        if _overlap_s(one, start_s, end_s) > duration_s / 2:
            by_step: dict[str, float] = defaultdict(float)
            for step in one.steps:
                by_step[step.name] += _overlap_s(step, start_s, end_s)
            most = next((name for name, s in by_step.items() if s > duration_s / 2), None)
            return SerialStretch(duration_s, one.easyconfig, most)
    return SerialStretch(duration_s, None, None)


def _serial_stretches(profile: Profile) -> Iterator[tuple[float, float]]:
    start_s: float | None = None
    end_s = parallel_s = 0.0
    for span_s, sample in profile.spans:
        if sample.cores <= _SERIAL_CORES:
            if start_s is None:
                start_s, parallel_s = sample.at_s - span_s, 0.0
            end_s = sample.at_s
        elif start_s is not None:
            parallel_s += span_s
            if parallel_s > _BLIP_SHARE * (end_s - start_s) or sample.at_s - end_s > _BLIP_S:
                yield start_s, end_s
                start_s = None
    if start_s is not None:
        yield start_s, end_s
