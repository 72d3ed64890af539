"""A job's memory where it has no cgroup of its own."""

import time
from typing import Dict, List, Optional

from sampler.budget import Budget
from sampler.proc import PAGE_BYTES, amounts, read_proc
from sampler.processes import Process

# The share of one core that reading smaps may cost. Beyond that, it is done less often.
PAGES_BUDGET = 0.001
PAGES_BURST_S = 0.1


class Pages:
    """The resident memory of processes, with each page counted once.

    Only the kernel's smaps tells which pages are shared, and reading it is costly. Between two
    readings, a new fork is taken to share its parent's pages, and other growth to be private.
    """

    def __init__(self) -> None:
        self.budget = Budget(PAGES_BUDGET, PAGES_BURST_S)
        self.shared_bytes = 0
        self.read_at = (0, 0)

    def measure(self, members: Dict[int, Process]) -> int:
        processes = [each for each in members.values() if each.rss_bytes]
        for process in processes:
            if process.shared_bytes is None:
                self.adopt(process, members.get(process.parent))
        total = self.estimate(processes)
        # Copying a shared page for a write shows only as a page fault.
        now = total, sum(each.faults for each in processes) * PAGE_BYTES
        moved = sum(abs(new - old) for new, old in zip(now, self.read_at))
        if len(processes) > 1 and moved > total / 20 and self.budget.has_credit():
            began_s = time.process_time()
            self.read(processes)
            self.budget.credit_s -= time.process_time() - began_s
            total = self.estimate(processes)
            self.read_at = total, now[1]
        return total

    def adopt(self, process: Process, parent: Optional[Process]) -> None:
        process.shared_bytes = 0
        if process.is_fork and parent:
            process.shared_bytes = min(process.rss_bytes, parent.rss_bytes)
            self.shared_bytes += max(0, process.shared_bytes - (parent.shared_bytes or 0))
            parent.shared_bytes = max(process.shared_bytes, parent.shared_bytes or 0)

    def estimate(self, processes: List[Process]) -> int:
        shares = [min(each.rss_bytes, each.shared_bytes or 0) for each in processes]
        self.shared_bytes = min(self.shared_bytes, sum(shares))
        return sum(each.rss_bytes for each in processes) - sum(shares) + self.shared_bytes

    def read(self, processes: List[Process]) -> None:
        found = [(each, amounts(read_proc(each.pid, "smaps_rollup"))) for each in processes]
        # Linux has the file from 4.14.
        if not any(kib for _, kib in found):
            return
        self.shared_bytes = 0
        for process, kib in found:
            private = kib.get(b"Private_Clean", 0) + kib.get(b"Private_Dirty", 0)
            if b"Pss" in kib:
                process.rss_bytes = kib[b"Rss"] * 1024
                process.shared_bytes = (kib[b"Rss"] - private) * 1024
                self.shared_bytes += (kib[b"Pss"] - private) * 1024
