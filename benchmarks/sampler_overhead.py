"""What the sampler costs, and how large its file gets.

    python benchmarks/sampler_overhead.py [--processes 200] [--seconds 30] [--python python3]

The cost is the sampler's user and system time, start-up included, over the job's wall time, at one
sample a second. A process that hasn't run is cheaper to sample, so in the `changing` job every
process touches new memory between any two samples.
"""

import argparse
import mmap
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SAMPLER = Path(__file__).resolve().parent.parent / "scripts" / "sampler.py"


def job(processes: int, changing: bool) -> int:
    """Start the processes in a group of their own, and return its leader."""
    if leader := os.fork():
        return leader
    os.setsid()
    for _ in range(processes - 1):
        if not os.fork():
            break
    while True:
        time.sleep(0.9 if changing else 3600)
        with mmap.mmap(-1, mmap.PAGESIZE) as page:
            page[0] = 1


def overhead(python: str, path: Path, leader: int, seconds: float) -> tuple[float, int]:
    """The share of a core, and the number of samples taken."""
    command = [python, "-IS", str(SAMPLER), str(path), "1", str(leader), "NO=MARK"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as sampler:
        assert sampler.stdin
        time.sleep(seconds)
        sampler.stdin.close()
        usage = os.wait4(sampler.pid, 0)[2]
    return (usage.ru_utime + usage.ru_stime) / seconds, path.read_text().count("\nsample ")


def largest_file(path: Path, hours: int) -> int:
    """Replay a busy build on a large GPU node through the sampler's own writer."""
    sampler = runpy.run_path(str(SAMPLER))
    record = sampler["Record"](str(path), time.time())
    largest = 0
    for second in range(1, hours * 3600 + 1):
        record.add(sampler["Sample"](second, 1, 191.5, 191.5, 2**40, 10**9, 10**9, 0.5, 2**38))
        largest = max(largest, path.stat().st_size)
    return largest


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the sampler's cost and file size.")
    parser.add_argument("--processes", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--python", default=sys.executable)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "samples"
        for kind in ("sleeping", "changing"):
            leader = job(options.processes, kind == "changing")
            try:
                share, samples = overhead(options.python, path, leader, options.seconds)
            finally:
                os.killpg(leader, signal.SIGKILL)
                os.waitpid(leader, 0)
            print(f"{options.processes} {kind} processes: {share:.2%} of a core, {samples} samples")
        print(f"48 hours: the file never exceeds {largest_file(path, 48) / 1024:.0f} KiB")


if __name__ == "__main__":
    main()
