"""A job's memory, from the cgroup that Slurm has put it in."""

import glob
import os
import re
from typing import Dict, Optional

from sampler.proc import amounts, read_file, read_proc


class Cgroup:
    """The memory that the kernel can't reclaim from a cgroup, and would kill a process for."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.is_v1 = os.path.exists(directory + "/memory.usage_in_bytes")
        self.baseline = self.peak = self.reclaimable = self.most_mapped = 0
        self.measure(None)

    @classmethod
    def of_slurm_task(cls, own: bytes, root: str = "/sys/fs/cgroup") -> Optional["Cgroup"]:
        """The job's for a batch script, else the task's. `own` is /proc/self/cgroup."""
        v1 = re.search(rb"(?m)^\d+:(?:[^:]*,)?memory(?:,[^:]*)?:(.*)", own)
        line = v1 or re.search(rb"(?m)^0::(.*)", own)
        path = root + ("/memory" if v1 else "") + os.fsdecode(line.group(1)) if line else ""
        # Newer versions of Slurm have no job id in the path.
        job, step, rest = path.rpartition("/step_")
        is_alone = re.search(r"/task_\d+$", rest) or os.environ.get("SLURM_STEP_NUM_TASKS") == "1"
        directory = job if rest.startswith("batch") else path if is_alone else ""
        return cls(directory) if step and directory and cls.statistics(directory) else None

    @staticmethod
    def statistics(directory: str) -> Dict[bytes, int]:
        return amounts(read_file(directory + "/memory.stat"))

    def held(self, statistics: Dict[bytes, int]) -> int:
        # Version 1 keeps shared memory on the lists of anonymous memory.
        v1 = (b"total_active_anon", b"total_inactive_anon", b"total_unevictable")
        return sum(statistics.get(name, 0) for name in (v1 if self.is_v1 else (b"anon", b"shmem")))

    def number(self, v1_name: str, v2_name: str) -> int:
        return int(
            read_file(self.directory + "/memory." + (v1_name if self.is_v1 else v2_name)) or 0
        )

    def oom_kills(self) -> int:
        name = "/memory.oom_control" if self.is_v1 else "/memory.events"
        return amounts(read_file(self.directory + name)).get(b"oom_kill", 0)

    def start_again(self) -> None:
        """Leave out what it holds now, since that is not the next task's."""
        self.baseline = self.most_mapped = 0
        self.baseline = self.measure(None)

    def measure(self, io_bytes: Optional[int]) -> int:
        """The bytes held now. With the I/O since the last call, a peak in between counts too."""
        statistics = self.statistics(self.directory)
        held = self.held(statistics)
        mapped = statistics.get(b"total_mapped_file" if self.is_v1 else b"file_mapped", 0)
        self.most_mapped = max(self.most_mapped, mapped)
        reclaimable = max(0, self.number("usage_in_bytes", "current") - held)
        peak = self.number("max_usage_in_bytes", "peak")
        if io_bytes is not None and peak > self.peak:
            # The kernel's peak, less the most page cache that there can have been at that moment.
            held = max(held, peak - max(reclaimable, self.reclaimable + io_bytes))
        self.peak, self.reclaimable = peak, reclaimable
        daemons = glob.glob(glob.escape(self.directory) + "/step_*/slurm")
        held = min(held, peak or held) - sum(self.held(self.statistics(each)) for each in daemons)
        return max(0, held - self.baseline)


def cgroup_of(pid: int) -> Optional[Cgroup]:
    """The process's cgroup, if Slurm started that process itself. Otherwise the cgroup holds other
    work too."""
    is_task = os.environ.get("SLURM_TASK_PID") == str(pid)
    return Cgroup.of_slurm_task(read_proc(pid, "cgroup", 8192)) if is_task else None
