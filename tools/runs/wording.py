"""Jobs and runs in words and rows, as plain text in which backticks mark code."""

from collections import Counter
from collections.abc import Sequence

from tools.common import units
from tools.common.text import clipped
from tools.runs.directory import Run
from tools.runs.results import Result, counts, output_of
from tools.slurm import reasons
from tools.slurm.job_status import Status
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final

TABLE_HEAD = ["Task", "What", "Result", "Node", "Time", "CPU", "Peak memory"]


def progress(name: str, status: Status, results: Sequence[Result]) -> str:
    """One line, which stays the same while nothing happens."""
    line = f"{name}: {status.state}" if status.parts else name
    if status.reason:
        why = reasons.explain(status.reason)
        never = " and can never start" if reasons.can_never_start(status.reason) else ""
        never = " and needs an admin" if reasons.needs_admin(status.reason) else never
        line += f"{never}, {why}"
    elif len(status.parts) == 1 and (nodes := status.parts[0].record.node_list):
        line += f" on {nodes}"
    if requeues := sum(part.requeues for part in status.parts):
        line += f", after {units.count(requeues, 'requeue')}"
    if tasks := counts(results) or part_counts(status):
        line += f"; {tasks}"
    if status.problem:
        line += f" (no news: {status.problem.splitlines()[0]} Still trying.)"
    return line


def part_counts(status: Status) -> str:
    """For an array or a heterogeneous job: `3 completed, 7 pending`."""
    found: Counter[str] = Counter()
    for part in status.parts:
        found[(part.record.state or "unknown").lower()] += part.record.job_count or 1
    return ", ".join(f"{n} {state}" for state, n in found.items()) if found.total() > 1 else ""


def task_record(run: Run, result: Result) -> dict[str, object]:
    directory, usage = run.task_directory(result.task.number), result.usage
    files = {name: output_of(run, result, name)[0] for name in ("stdout", "stderr")}
    files |= {} if result.shared else {"profile": directory / "profile.txt"}
    return {
        "task": result.task.number,
        "state": result.state,
        # The exit status of a task that was stopped says nothing about the task.
        "exit_status": result.exit_status if result.has_ended else None,
        "signal": result.signal,
        "outcome": result.outcome,
        "node": result.node,
        "start": result.start,
        "elapsed_s": result.elapsed_s,
        "cpu_s": result.cpu_s,
        "cpu_efficiency": usage.cpu_efficiency,
        "mem_efficiency": usage.mem_efficiency,
        "peak_memory_bytes": result.peak_memory_bytes,
        "command": result.task.command,
        **{f"p[{name}]": value for name, value in result.task.parameters.items()},
        **dict.fromkeys(("stdout", "stderr", "profile")),
        **{name: str(path) for name, path in files.items() if result.start},
        # With `--compact`: its part of those files, from the first byte to the one after the last.
        **{f"{name}_range": getattr(result, name) or None for name in ("stdout", "stderr")},
        "tries": result.tries if result.start else 0,
    }


def task_row(result: Result) -> list[str]:
    usage, label = result.usage, " ".join(result.task.label.split())
    memory = units.size(result.peak_memory_bytes) if result.peak_memory_bytes else ""
    if usage.mem_efficiency is not None:
        memory += f" ({units.percent(usage.mem_efficiency)})"
    return [
        str(result.task.number),
        clipped(label, 40),
        result.outcome + (f", try {result.tries}" if result.tries > 1 else ""),
        result.node or "",
        "" if result.elapsed_s is None else seconds(result.elapsed_s),
        "" if usage.cpu_efficiency is None else units.percent(usage.cpu_efficiency),
        memory,
    ]


def seconds(elapsed_s: float) -> str:
    return f"{elapsed_s:.2f} s" if elapsed_s < 10 else units.duration(elapsed_s)


def use_of_allocation(results: Sequence[Result], records: Sequence[JobRecord]) -> str:
    """A sentence on how busy the tasks kept their CPUs, and how much of the allocation they filled.
    `results` are those of the job that `records` describe."""
    held_s = sum((each.elapsed_s or 0) * (each.cpus or 1) for each in results)
    if not held_s:
        return ""
    used = units.percent(sum(each.cpu_s or 0 for each in results) / held_s)
    text = f"The tasks used {used} of their CPUs"
    granted_s = sum((r.elapsed_s or 0) * (r.cpus or 0) for r in records if is_final(r.state))
    if granted_s:
        text += f", and filled {units.percent(min(1, held_s / granted_s))} of the allocation"
    return text + "."
