"""One attempt at a job, and how well it used what it was granted."""

import re
from dataclasses import dataclass, field
from typing import Literal

# Slurm adds up a job's usage only when it ends.
LIVE_STATES = frozenset({"PENDING", "RUNNING", "SUSPENDED"})

MAY_HIDE_MEMORY_KILL = "FAILED", "CANCELLED"
# By state.
OUTCOMES = {
    **{state: state.lower() for state in ("COMPLETED", "FAILED", "CANCELLED", "PREEMPTED")},
    **{state: state.lower() for state in ("DEADLINE", "REQUEUED", "RESIZING", "REVOKED")},
    **{"OUT_OF_MEMORY": "out of memory", "TIMEOUT": "time limit"},
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL"), "node failure"),
    **{"PENDING": "waiting", "RUNNING": "running", "SUSPENDED": "suspended"},
    "ALLOCATION_ENDED": "allocation ended",
}

_TASK_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")


@dataclass(slots=True)
class JobRecord:
    """Unknown is None, never 0. Amounts are totals over all nodes; times are Unix time.

    A requeue or a reused id repeats `job_id`: an attempt is (cluster, job_id_raw, submit).
    Efficiencies are fractions, and may exceed 1.
    """

    job_id: str  # as sacct prints it: 12, 12_3, 12_[4-9%2], 12+1
    job_id_raw: str | None = None
    cluster: str | None = None
    name: str | None = None
    user: str | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    state: str | None = None
    cancelled_by: int | None = None  # a uid
    exit_status: int | None = None
    exit_signal: int | None = None
    submit: int | None = None
    start: int | None = None
    end: int | None = None
    elapsed_s: int | None = None
    time_limit_s: int | None = None
    cpus: int | None = None
    nodes: int | None = None
    node_list: str | None = None  # a hostlist: c[01-03,07]
    gpus: int | None = None
    gpu_type: str | None = None  # several are joined by commas
    memory_bytes: int | None = None  # granted
    cpu_used_s: float | None = None
    max_rss_bytes: int | None = None  # of the largest task
    peak_memory_bytes: int | None = None  # of the largest step, all its tasks together
    gpu_used_s: float | None = None  # an upper bound: Slurm keeps only high-water marks
    gpu_memory_bytes: int | None = None
    step_out_of_memory: bool = False
    work_dir: str | None = None
    extra: dict[str, str] = field(default_factory=dict)  # further columns, by sacct's header
    memory_includes_cache: bool | None = None  # whether the memory figures count page cache
    found_outcome: str | None = None  # where a log or a build has shown more than accounting

    @property
    def outcome(self) -> str | None:
        """`state` in plain words, unless more is known. tools/history/job.py has this in SQL."""
        if self.found_outcome or self.state is None:
            return self.found_outcome
        if self.step_out_of_memory and self.state in MAY_HIDE_MEMORY_KILL:
            return OUTCOMES["OUT_OF_MEMORY"]
        return OUTCOMES.get(self.state) or self.state.lower().replace("_", " ")

    @property
    def cpu_efficiency(self) -> float | None:
        return self._share_of_run(self.cpu_used_s, self.cpus)

    @property
    def gpu_efficiency(self) -> float | None:
        return self._share_of_run(self.gpu_used_s, self.gpus)

    @property
    def mem_efficiency(self) -> float | None:
        if self.state in LIVE_STATES or not self.peak_memory_bytes or not self.memory_bytes:
            return None
        return self.peak_memory_bytes / self.memory_bytes

    @property
    def is_near_memory_limit(self) -> bool:
        if not self.peak_memory_bytes or not self.memory_bytes:
            return False
        return self.peak_memory_bytes >= 0.9 * self.memory_bytes

    @property
    def time_efficiency(self) -> float | None:
        if self.elapsed_s is None or not self.time_limit_s:
            return None
        return self.elapsed_s / self.time_limit_s

    @property
    def wait_s(self) -> int | None:
        return None if self.start is None or self.submit is None else self.start - self.submit

    @property
    def kind(self) -> Literal["regular", "array", "het"]:
        return "array" if "_" in self.job_id else "het" if "+" in self.job_id else "regular"

    @property
    def parent_id(self) -> str:
        """The id of the whole array or heterogeneous job; a regular job's own."""
        return self.job_id.partition("_")[0].partition("+")[0]

    @property
    def array_task(self) -> int | None:
        """None also for tasks that share a record because they never started."""
        task = self.job_id.partition("_")[2]
        return int(task) if task.isdecimal() else None

    @property
    def het_offset(self) -> int | None:
        offset = self.job_id.partition("+")[2]
        return int(offset) if offset.isdecimal() else None

    @property
    def task_ranges(self) -> list[range] | None:
        """The tasks that share the record; None if sacct cut their range short."""
        _, bracket, ranges = self.job_id.partition("[")
        if not bracket:
            return []
        found = [_TASK_RANGE.fullmatch(part) for part in ranges[:-1].partition("%")[0].split(",")]
        if not ranges.endswith("]") or not all(found):
            return None
        return [range(int(m[1]), int(m[2] or m[1]) + 1, int(m[3] or 1)) for m in found if m]

    @property
    def job_count(self) -> int | None:
        """How many jobs the record stands for; None if sacct cut their range short."""
        if "[" not in self.job_id:
            return 1
        ranges = self.task_ranges
        return None if ranges is None else sum(map(len, ranges))

    def _share_of_run(self, used_s: float | None, units: int | None) -> float | None:
        if self.state in LIVE_STATES or used_s is None or not units or not self.elapsed_s:
            return None
        return used_s / (self.elapsed_s * units)
