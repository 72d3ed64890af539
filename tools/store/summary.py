"""What lists filter by and charts add up: one narrow row beside each build's JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from tools.model import Build, State
from tools.slurm.ending import Ending
from tools.slurm.options import Option, Requested, requested
from tools.slurm.record import JobRecord


class DisplayState(StrEnum):
    """A build's state and result in one word."""

    WAITING = "waiting"
    RUNNING = "running"
    BUILT = "built"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    NOT_SUBMITTED = "not submitted"


UNDER_WAY = (DisplayState.WAITING, DisplayState.RUNNING)


@dataclass(frozen=True)
class Amounts:
    """Resources multiplied by the time that they were held, so that they can be added up."""

    core_s: float = 0
    # Of builds that did not succeed.
    lost_core_s: float = 0
    # A grant counts towards efficiency only if its use was measured.
    measured_core_s: float = 0
    used_core_s: float = 0
    measured_byte_s: float = 0
    peak_byte_s: float = 0
    sized: int = 0
    # Negative where sizing asked for more than the site would have.
    saved_byte_s: float = 0
    # Attempts that died of what sizing had chosen.
    undersized: int = 0
    undersized_byte_s: float = 0
    undersized_core_s: float = 0
    # What suggestions that were not applied would have saved.
    forgone_byte_s: float = 0

    @property
    def cpu_efficiency(self) -> float | None:
        return self.used_core_s / self.measured_core_s if self.measured_core_s else None

    @property
    def mem_efficiency(self) -> float | None:
        return self.peak_byte_s / self.measured_byte_s if self.measured_byte_s else None

    @property
    def idle_core_s(self) -> float:
        return max(0, self.measured_core_s - self.used_core_s)

    @property
    def unused_byte_s(self) -> float:
        return max(0, self.measured_byte_s - self.peak_byte_s)

    @property
    def net_byte_s(self) -> float:
        return self.saved_byte_s - self.undersized_byte_s


def summary_row(build: Build) -> dict[str, object]:
    """By column of the table `summaries`."""
    usage = build.report.usage if build.report else None
    ended_at = (usage and usage.end) or build.over_since or build.created_at
    return {
        "build": build.id,
        "repo": build.pr.repo,
        "pr": build.pr.number,
        "node_type": build.target.node_type,
        "standing": display_state(build),
        "words": " ".join(filter(None, _words(build))).casefold(),
        "ended_at": ended_at if build.report else None,
        **vars(amounts(build, usage) if usage else Amounts()),
    }


def _words(build: Build) -> Iterator[str]:
    """What people may paste to find it. The marks let a search ask for a whole number."""
    target, report = build.target, build.report
    jobs = [build.files.job_id, build.job_name] if build.job else []
    yield from (f"job:{each}:" for each in dict.fromkeys(jobs))
    yield from (build.owner, f"{build.pr}:", str(target), target.node_type)
    yield f"{target.arch} {target.node_arch}".replace("/", "-")
    yield from (build.source.base_branch, build.source.head_sha) if build.source else ()
    names = build.all_easyconfigs + [e.easyconfig for e in (report.easyconfigs if report else ())]
    names += [each.easyconfig for each in build.plan.installations] if build.plan else []
    yield from dict.fromkeys(names)
    if report:
        yield from (report.ending or "", "tests failed" * build.have_tests_failed)
        yield from (f"{each.kind or ''} {each.easyconfig}" for each in report.causes)


def display_state(build: Build) -> DisplayState:
    if report := build.report:
        if report.verdict == "SUCCESS":
            return DisplayState.BUILT
        if report.ending is Ending.CANCELLED:
            return DisplayState.CANCELLED
        return (
            DisplayState.FAILED
            if report.ending or report.verdict == "FAILURE"
            else DisplayState.UNKNOWN
        )
    if build.state is State.NOT_SUBMITTED:
        return DisplayState.NOT_SUBMITTED
    return (
        DisplayState.RUNNING
        if build.state in (State.RUNNING, State.ENDED) or build.has_begun_in_parts
        else DisplayState.WAITING
    )


def amounts(build: Build, usage: JobRecord) -> Amounts:
    elapsed_s, granted = usage.elapsed_s or 0, usage.memory_bytes or 0
    core_s, peak = (usage.cpus or 0) * elapsed_s, usage.peak_memory_bytes or 0
    has_cpu, has_memory = bool(core_s) and usage.cpu_used_s is not None, bool(granted and peak)
    found = Amounts(
        core_s=core_s,
        lost_core_s=0 if build.succeeded else core_s,
        measured_core_s=core_s if has_cpu else 0,
        used_core_s=(usage.cpu_used_s or 0) if has_cpu else 0,
        measured_byte_s=granted * elapsed_s if has_memory else 0,
        peak_byte_s=peak * elapsed_s if has_memory else 0,
    )
    options, otherwise = _by_sizing(build)
    if not options:
        return replace(found, forgone_byte_s=_forgone_bytes(build, granted, peak) * elapsed_s)
    chosen = requested(options)
    ending = build.report.ending if build.report and not build.succeeded else None
    if (ending is Ending.OUT_OF_MEMORY and chosen.memory_bytes) or (
        ending is Ending.TIME_LIMIT and chosen.time_limit_s
    ):
        # All of it is charged, although the site's own request might have died too.
        byte_s = granted * elapsed_s
        return replace(
            found, sized=1, undersized=1, undersized_byte_s=byte_s, undersized_core_s=core_s
        )
    if not (chosen.memory_bytes and otherwise.memory_bytes and granted):
        return replace(found, sized=1)
    return replace(found, sized=1, saved_byte_s=(otherwise.memory_bytes - granted) * elapsed_s)


def _by_sizing(build: Build) -> tuple[list[Option], Requested]:
    """Sizing's options that took effect, and the request without them. A retry inherits both."""
    if build.attempt and build.attempt.unsized != Requested():
        return list(build.attempt.options), build.attempt.unsized
    if build.sizing:
        in_effect = [each for each in build.sizing.options if each in build.options]
        return in_effect, build.sizing.otherwise
    return [], Requested()


def _forgone_bytes(build: Build, granted: int, peak: int) -> int:
    suggested = requested(build.sizing.options).memory_bytes if build.sizing else None
    if not (suggested and granted and peak):
        return 0
    # Too small a suggestion would have cost an attempt.
    return granted - suggested if peak <= suggested else -suggested
