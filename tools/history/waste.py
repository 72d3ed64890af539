"""Who reserved more than they used, and who used more than they reserved."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from tools.common.units import GIB
from tools.easybuild.software import split
from tools.history.filters import Filters
from tools.history.store import HistoryStore
from tools.slurm.record import LIVE_STATES

# Slurm samples every 30 s by default. A longer job without a sample has another cause.
_SHORT_S = 60
# Clocks and samples are not exact.
_TOLERANCE = 1.05

_LIVE = ", ".join(f"'{state}'" for state in sorted(LIVE_STATES))
# The builds `JOBID.N` already have the hours of the allocation `JOBID`.
_PACKS = """SELECT pack.id FROM jobs AS build CROSS JOIN jobs AS pack
    ON pack.parent_id = substr(build.job_id, 1, instr(build.job_id, '.') - 1)
    AND pack.submit = build.submit AND coalesce(pack.cluster = build.cluster, 1)
    WHERE build.repository IS NOT NULL"""
COUNTED = f"""coalesce(state, '') NOT IN ({_LIVE}) AND (elapsed_s OR start OR node_list IS NOT NULL)
    AND id NOT IN ({_PACKS})"""
TOO_SHORT = f"(coalesce(elapsed_s, 0) < {_SHORT_S} AND peak_memory_bytes IS NULL)"
_OVER = f"(cpu_efficiency > {_TOLERANCE} OR mem_efficiency > {_TOLERANCE}) AND NOT {TOO_SHORT}"
# For each unit of hours: how many a job reserves, and the share of them that it used.
RESOURCES = {
    "core": ("cpus", "cpu_efficiency"),
    "gib": (f"memory_bytes / {GIB}.0", "mem_efficiency"),
    "gpu": ("gpus", "gpu_efficiency"),
}
OVERUSE_FIELDS = ("job_id", "user", "name", "state", "cpu_efficiency", "mem_efficiency", "reason")


def _sums() -> dict[str, str]:
    sums = {
        "jobs": "count(*)",
        "too_short": f"count(*) FILTER (WHERE {TOO_SHORT})",
        "unmeasured": "count(*) FILTER (WHERE cpu_efficiency IS NULL AND mem_efficiency IS NULL"
        f" AND NOT {TOO_SHORT})",
        "overused": f"count(*) FILTER (WHERE {_OVER})",
    }
    for unit, (amount, share) in RESOURCES.items():
        hours = f"elapsed_s / 3600.0 * {amount}"
        measured = f"FILTER (WHERE {share} IS NOT NULL AND NOT {TOO_SHORT})"
        sums[f"{unit}_hours"] = f"total({hours})"
        sums[f"{unit}_measured"] = f"total({hours}) {measured}"
        sums[f"{unit}_used"] = f"total({hours} * {share}) {measured}"
        # One job's excess does not make up for another's waste.
        sums[f"{unit}_wasted"] = f"total({hours} * max(0, 1 - {share})) {measured}"
    return sums


def totals(store: HistoryStore, filters: Filters, key: str) -> dict[Any, Counter[str]]:
    """Sums over the jobs that have run and ended, for each value of an SQL expression."""
    sums = _sums()
    # The `+` keeps SQLite from walking a whole index for the sake of its order.
    columns = ", ".join([f"+({key})", *sums.values()])
    rows = store.query(columns, filters, f"AND {COUNTED} GROUP BY 1")
    return {group: Counter(dict(zip(sums, row, strict=True))) for group, *row in rows}


def efficiency(total: Counter[str], unit: str) -> float | None:
    measured = total[f"{unit}_measured"]
    return total[f"{unit}_used"] / measured if measured else None


def report_fields(by: str) -> list[str]:
    fields = [by, "jobs", "too_short", "unmeasured", "overused"]
    for unit, (_, share) in RESOURCES.items():
        fields += [f"{unit}_hours", share, f"wasted_{unit}_hours"]
    return fields


def waste_by(store: HistoryStore, filters: Filters, by: str, rank: str) -> list[dict[str, Any]]:
    """`by` is a field or `software`; `rank` is one of `RESOURCES`. The most wasteful come first."""
    groups = _by_software(store, filters) if by == "software" else totals(store, filters, f'"{by}"')
    records = []
    for group, total in groups.items():
        row = [group, *(total[name] for name in ("jobs", "too_short", "unmeasured", "overused"))]
        for unit in RESOURCES:
            share = efficiency(total, unit)
            wasted = None if share is None else total[f"{unit}_wasted"]
            row += [total[f"{unit}_hours"], share, wasted]
        records.append(dict(zip(report_fields(by), row, strict=True)))
    records.sort(key=lambda each: (-(each[f"wasted_{rank}_hours"] or 0), -each[f"{rank}_hours"]))
    return records


def _by_software(store: HistoryStore, filters: Filters) -> dict[Any, Counter[str]]:
    """A build's software, whatever its version; any other job's name."""
    groups: dict[Any, Counter[str]] = defaultdict(Counter)
    key = "coalesce('e' || easyconfigs, 'n' || name, 'n')"
    for group, total in totals(store, filters, key).items():
        label = group[1:]
        if group[0] == "e":
            label = ", ".join(sorted({split(each).name for each in label.split()}))
        groups[label or None].update(total)
    return groups


def overuse(store: HistoryStore, filters: Filters, limit: int | None) -> Iterator[dict[str, Any]]:
    """Jobs that used more CPU or memory than they reserved, the worst first."""
    names = (*OVERUSE_FIELDS[:-1], "cpus", "max_rss_bytes", "memory_bytes", "step_out_of_memory")
    worst = "max(coalesce(cpu_efficiency, 0), coalesce(mem_efficiency, 0)) DESC, id"
    rest = f"AND {_OVER} AND {COUNTED} ORDER BY {worst} LIMIT {-1 if limit is None else limit:d}"
    for row in store.query(", ".join(names), filters, rest):
        job = dict(zip(names, row, strict=True))
        yield job | {"reason": "; ".join(_reasons(job))}


def _reasons(job: dict[str, Any]) -> Iterator[str]:
    cpu, memory = job["cpu_efficiency"] or 0, job["mem_efficiency"] or 0
    if _TOLERANCE < cpu <= 2:
        yield "more threads than cores, perhaps on the cores' second hardware threads"
    elif cpu > 2:
        yield f"about {cpu * job['cpus']:.0f} busy threads, not confined to their cores"
    if memory <= _TOLERANCE:
        return
    if job["state"] == "OUT_OF_MEMORY" or job["step_out_of_memory"]:
        yield "ran out of memory"
    elif job["max_rss_bytes"] and job["max_rss_bytes"] <= job["memory_bytes"]:
        yield "its tasks' peaks are added up, though they may not coincide"
    else:
        yield "shared pages counted for each process, or a memory limit that is not enforced"
