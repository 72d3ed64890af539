"""A build's easyconfigs, as plain text: their names, their counts and their table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tools.common import units
from tools.common.text import clipped, first_of
from tools.model import EasyconfigUsage, Installation, Outcome, Stage

_HEAD = "Easyconfig", "Result", "Peak memory", "Time", "CPU", "Usually", "Job"
_MAX_NAMES = 3
_SIGNS: dict[Stage, str] = {
    "installed": "📦",
    "packed": "📦",
    "built": "✅",
    "reused": "♻️",
    "failed": "❌",
    "blocked": "⛔",
    "cancelled": "🚫",
    "building": "🔨",
    "waiting": "⏳",
}


@dataclass(frozen=True)
class Table:
    head: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    # For each row. It is empty where no job has begun on that easyconfig.
    file_names: Sequence[str] = ()
    # How many there are, also those that have no row.
    total: int = 0


def short_name(easyconfig: str) -> str:
    """It can stand between backticks."""
    return clipped(easyconfig.removesuffix(".eb"), 100).replace("`", "'")


def names(easyconfigs: Sequence[str], most: int = _MAX_NAMES, total: int = 0) -> str:
    return first_of(
        [f"`{short_name(each)}`" for each in easyconfigs[:most]], most, total or len(easyconfigs)
    )


def counted(counts: Mapping[Stage, int]) -> str:
    return ", ".join(f"{counts[stage]:,} {stage}" for stage in _SIGNS if counts.get(stage))


def of_installations(installations: Sequence[Installation], total: int) -> Table:
    rows = []
    for each in installations:
        result = f"{_SIGNS[each.stage]} {each.stage}"
        result += ", replaces the installed one" if each.is_staged and each.replaces else ""
        result += f" by {each.blocked_by}" if each.blocked_by else ""
        result += f": {each.cause.words}" if each.cause and each.cause.words else ""
        usage = each.usage if each.usage and each.usage.duration_s else None
        figures = _figures(usage) if usage else [""] * 4
        rows.append([short_name(each.easyconfig), result, *figures, each.job_name])
    return _table(rows, [each.job_name and each.easyconfig for each in installations], total)


def of_one_job(used: Sequence[EasyconfigUsage], most: int, *, is_running: bool = False) -> Table:
    """By the marks in a job's profile. Of too many, those that failed and the longest are kept."""
    results: dict[Outcome, str] = {
        "completed": "✅ built",
        "failed": "❌ failed",
        "unfinished": "🔨 building" if is_running else "❌ stopped",
    }
    by_weight = sorted(used, key=lambda each: (each.outcome == "completed", -each.duration_s))
    kept = set(by_weight[:most])
    shown = [each for each in used if each in kept]
    rows = [[short_name(e.easyconfig), results[e.outcome], *_figures(e), ""] for e in shown]
    return _table(rows, [each.easyconfig for each in shown], len(used))


def _figures(usage: EasyconfigUsage) -> list[str]:
    """Peak memory, time, CPU, and what is usual."""
    cpu = "" if usage.cores is None else units.cores(usage.cores)
    if usage.cores is not None and usage.granted_cores:
        granted, share = units.count(usage.granted_cores, "core"), usage.cores / usage.granted_cores
        cpu = f"{units.number(usage.cores)} of {granted} ({units.percent(share)})"
    memory = units.size(usage.peak_rss_bytes) if usage.peak_rss_bytes else ""
    if usage.peak_rss_bytes and usage.granted_bytes:
        share = usage.peak_rss_bytes / usage.granted_bytes
        memory += f" of {units.size(usage.granted_bytes)} ({units.percent(share)})"
    usual = [units.duration(usage.usual.duration_s)] if usage.usual else []
    usual += [units.size(usage.usual.peak_bytes)] if usage.usual and usage.usual.peak_bytes else []
    return [memory, units.duration(max(usage.duration_s, 0.1)), cpu, ", ".join(usual)]


def _table(rows: Sequence[Sequence[str]], file_names: Sequence[str], total: int) -> Table:
    """Without the columns that are empty."""
    kept = [number for number in range(len(_HEAD)) if any(row[number] for row in rows)]
    narrow = [[row[number] for number in kept] for row in rows]
    return Table([_HEAD[number] for number in kept], narrow, file_names, total)
