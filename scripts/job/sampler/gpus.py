"""The load and memory of a job's NVIDIA GPUs."""

import os
import shutil
import subprocess
import time
from typing import Mapping, Optional, Tuple

# The share of one core that running nvidia-smi may cost. Beyond that, it is done less often.
GPU_BUDGET = 0.002


class Gpus:
    """Asks nvidia-smi without ever waiting for it, since it can hang in the driver."""

    def __init__(self, environment: Mapping[str, str], pace: float) -> None:
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        self.wanted = None if visible is None else visible.split(",")
        # In a Slurm job that was given no GPU, the node's GPUs are other people's.
        given = {"CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS"} & set(environment)
        ours = given or "SLURMD_NODENAME" not in environment
        self.program = shutil.which("nvidia-smi") if ours else None
        self.pace = pace
        self.query: Optional[subprocess.Popen[bytes]] = None
        self.next_query = 0.0
        self.cpu_s = sum(os.times()[2:4])
        self.latest: Tuple[Optional[float], Optional[int]] = (None, None)

    def measure(self) -> Tuple[Optional[float], Optional[int]]:
        """The latest known mean load and summed memory."""
        if self.query and self.query.poll() is not None:
            self.latest = self.parse(self.query.communicate()[0].decode(errors="replace"))
            self.query = None
            before, self.cpu_s = self.cpu_s, sum(os.times()[2:4])
            self.next_query += self.pace * (self.cpu_s - before) / GPU_BUDGET
        if self.program and not self.query and time.monotonic() >= self.next_query:
            self.next_query = time.monotonic()
            columns = "--query-gpu=index,uuid,utilization.gpu,memory.used"
            try:
                self.query = subprocess.Popen(
                    [self.program, columns, "--format=csv,noheader,nounits"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # or it would count as part of the job
                )
            except OSError:
                self.next_query += 60
        return self.latest

    def parse(self, output: str) -> Tuple[Optional[float], Optional[int]]:
        rows = [line.replace(" ", "").split(",") for line in output.splitlines()]
        rows = [row for row in rows if len(row) == 4 and self.is_ours(row[0], row[1])]
        # Either figure can be `[N/A]`.
        loads = [int(row[2]) / 100 for row in rows if row[2].isdigit()]
        memory = [int(row[3]) * 2**20 for row in rows if row[3].isdigit()]
        return sum(loads) / len(loads) if loads else None, sum(memory) if memory else None

    def is_ours(self, index: str, uuid: str) -> bool:
        return self.wanted is None or any(
            uuid.startswith(name) if name.startswith("GPU-") else name == index
            for name in self.wanted
        )

    def close(self) -> None:
        if self.query:
            self.query.kill()
