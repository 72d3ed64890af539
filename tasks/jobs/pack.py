"""Several builds in one allocation: its size, its script, and what became of each build in it."""

import os
import re
import shlex
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS
from tools.common.units import KIB
from tools.model import Job, JobFiles, Target
from tools.scheduler.base import Observation
from tools.slurm.options import Layer, Option, parse_options, requested, value_of
from tools.slurm.rules import MEMORY_OPTIONS
from tools.slurm.sinfo import Limits
from tools.slurm.states import ALLOCATION_ENDED, is_running
from tools.slurm.values import format_memory, format_time_limit

_SIZES = {*MEMORY_OPTIONS, "time", "nodes", "ntasks", "ntasks-per-node", "cpus-per-task"}
_SLACK_S = 60
_STEP_TIMED_OUT = re.compile(r"\*\*\* STEP \S+ ON \S+ CANCELLED AT \S+ DUE TO TIME LIMIT")


def packing_key(job: Job, target: Target) -> Hashable:
    """Jobs can share an allocation if they differ in nothing but their size."""
    if value_of(job.options, "nodes") not in (None, "1"):
        return job.id
    rest = frozenset(each.argument for each in job.options if each.name not in _SIZES)
    return target.node_type, rest


def allocation(jobs: Sequence[Job], node: Limits) -> tuple[list[Option], int]:
    """Its options, and how many builds run at once: as many as fit on one node."""
    asks = [requested(job.options) for job in jobs]
    cpus = max(ask.cpus or 0 for ask in asks)
    memory = max(ask.memory_bytes or 0 for ask in asks)
    wants_all_memory = any(value_of(job.options, "mem") == "0" for job in jobs)
    is_exclusive = any(each.name == "exclusive" for each in jobs[0].options)
    slots = min(len(jobs), (node.cpus or 0) // (cpus or 1))
    if memory:
        slots = min(slots, (node.memory_bytes or 0) // memory)
    if not slots or wants_all_memory or asks[0].gpus or (is_exclusive and not cpus):
        slots = 1

    words = ["--nodes=1", f"--ntasks={slots}", *([f"--cpus-per-task={cpus}"] if cpus else [])]
    if wants_all_memory or memory:
        words.append("--mem=0" if wants_all_memory else f"--mem={format_memory(slots * memory)}")
    times = [ask.time_limit_s or 0 for ask in asks]
    if all(times):
        # Without an amount of its own, a step may take all the memory and keep the others waiting.
        total_s = _SLACK_S + (max(times) if slots == len(jobs) and memory else sum(times))
        words.append(f"--time={format_time_limit(min(total_s, node.time_s or total_s))}")
    else:
        words.append("--time=UNLIMITED")
    shared = [each for each in jobs[0].options if each.name not in _SIZES]
    return [*shared, *parse_options(words, Layer.PACKING)], slots


def write_pack_script(directory: Path, jobs: Sequence[Job], slots: int) -> Path:
    files = JobFiles(Path(), "${SLURM_JOB_ID}")
    lines = [
        "#!/bin/bash",
        f"slots={slots} output={files.output} left={files.left} cancel={files.cancel}",
        (JOB_SCRIPTS / "pack-builds.sh").read_text(),
    ]
    for number, job in enumerate(jobs):
        asked = requested(job.options)
        words = [str(job.setup.script), f"--job-name=build-{number}"]
        if asked.cpus or slots > 1:
            words.append(f"--cpus-per-task={asked.cpus or 1}")
        if asked.memory_bytes:
            words.append(f"--mem={format_memory(asked.memory_bytes)}")
        if asked.time_limit_s:
            words.append(f"--time={format_time_limit(asked.time_limit_s)}")
        lines.append(f"start {shlex.join(words)}")
    directory.mkdir(parents=True, exist_ok=True)
    safe_files.write(directory / "pack.sh", "\n".join([*lines, "wait\n"]).encode(), 0o755)
    return directory / "pack.sh"


def own_view(job: Job, shared: Observation) -> Observation:
    """What a poll of an allocation says about one job in it."""
    if job.pack is None:
        return shared
    files, whole, asked = job.files, shared.record, requested(job.options)
    started, status = safe_files.read_number(files.started), safe_files.read_number(files.left)
    is_cancelled = bool(job.cancel) and os.path.lexists(files.cancel)
    if status is None and shared.over and (done := safe_files.read_number(files.done)) is not None:
        status = done if done < 128 else None
    record = replace(
        whole,
        job_id=job.name,
        job_id_raw=job.name,
        cpus=asked.cpus or (whole.cpus and whole.cpus // job.pack.slots),
        memory_bytes=asked.memory_bytes,
        time_limit_s=asked.time_limit_s,
        cpu_used_s=None,
        max_rss_bytes=None,
        peak_memory_bytes=None,
        gpu_used_s=None,
        step_out_of_memory=False,
    )
    if status is None and not shared.over and not (is_cancelled and started is None):
        if not is_running(whole.state):
            return replace(shared, record=record)
        if started is None:
            waiting = replace(record, state="PENDING", start=None, node_list=None)
            return Observation(waiting, "Packed", shared.requeues)
        return Observation(replace(record, start=started), "", shared.requeues)

    if is_cancelled:
        state = "CANCELLED"
    elif status is not None:
        timed_out = status and _STEP_TIMED_OUT.search(safe_files.read_tail(files.output, 64 * KIB))
        state = "TIMEOUT" if timed_out else "FAILED" if status else "COMPLETED"
    elif whole.state in ("CANCELLED", "NODE_FAIL", "PREEMPTED"):
        state = whole.state
    else:
        state = ALLOCATION_ENDED
    end = int(files.left.lstat().st_mtime) if os.path.lexists(files.left) else whole.end
    record = replace(
        record,
        state=state,
        exit_status=status,
        exit_signal=None,
        start=started,
        end=end,
        elapsed_s=max(0, end - started) if started and end else None,
        node_list=(whole.node_list or "unknown") if started or status is not None else None,
    )
    return Observation(record, "", len(job.times.requeues), over=True, settled=True)
