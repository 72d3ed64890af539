"""Combines the processes, the memory and the GPUs into one sample."""

import os
import time
from typing import Optional

from sampler.cgroup import Cgroup
from sampler.gpus import Gpus
from sampler.pages import Pages
from sampler.processes import Tree
from sampler.record import Record, Sample

# The share of one core that reading the processes may cost. Beyond that, it is done less often.
TREE_BUDGET = 0.005


class Meter:
    """Takes the samples, and says when the next is due."""

    def __init__(self, interval_s: float, root: int, mark: bytes, cgroup: Optional[Cgroup]) -> None:
        self.interval_s = self.due_s = interval_s
        self.cgroup, self.pages = cgroup, Pages()
        self.tree = Tree(root, mark)
        # Whoever asks for more than a sample per second accepts the cost.
        self.pace = min(1.0, interval_s)
        self.gpus = Gpus(os.environ, self.pace)
        self.gpus.measure()
        self.before_s = self.cost_s = 0.0

    def sample(self, at_s: float, record: Record, last: bool) -> None:
        spent_s = time.process_time()
        # A peak between two samples could be that of the easyconfig before.
        is_cut = record.cuts and record.cuts[-1] >= self.before_s
        span_s, self.before_s = at_s - self.before_s, at_s
        cpu_s, summed, read, written = self.tree.measure()
        if self.cgroup:
            held = self.cgroup.measure(None if is_cut else read + written)
        else:
            spent_s -= time.process_time()  # the pages have a budget of their own
            held = self.pages.measure(self.tree.members)
            spent_s += time.process_time()
        busy, gpu_bytes = self.gpus.measure()
        sample = Sample(
            at_s, span_s, cpu_s, cpu_s / span_s, held, read, written, busy, gpu_bytes, summed
        )
        if last:
            record.finish(sample)
            self.gpus.close()
            return
        record.add(sample)
        # A moving average, so that one costly round leaves no gap.
        self.cost_s += (time.process_time() - spent_s - self.cost_s) / 8
        self.due_s = at_s + max(self.interval_s, self.pace * self.cost_s / TREE_BUDGET)
