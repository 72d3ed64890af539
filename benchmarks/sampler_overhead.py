"""What the sampler costs, and how large its file gets.

    python benchmarks/sampler_overhead.py [--processes 200] [--seconds 30] [--python python3]

The cost is the sampler's user and system time, start-up included, over the job's wall time, at one
sample a second. A process that hasn't run is cheaper to sample, so in the `changing` job every
process touches new memory between any two samples. Each job prints 100 KiB a second, except the
`flooding` one, whose output grows by a sparse GiB a second.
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

from tools.common.bundled import JOB_SCRIPTS
from tools.jobdir.sampler import write_sampler

NOISE = b"gcc -O2 -march=native -fPIC -Iinclude -c src/module.c -o build/module.o\n"


def job(processes: int, kind: str, log: Path) -> int:
    """Start the processes in a group of their own, and return its leader."""
    if leader := os.fork():
        return leader
    os.setsid()
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND), 1)
    for _ in range(processes - 1):
        if not os.fork():
            idle(kind == "changing")
    while True:
        if kind == "flooding":
            os.ftruncate(1, os.fstat(1).st_size + 2**30 // 10)
        os.write(1, b"\n" + NOISE * (10_240 // len(NOISE)))
        if time.monotonic() % 5 < 0.1:
            os.write(1, b"== processing EasyBuild easyconfig /a/A-1.eb\n== building...\n")
        time.sleep(0.1)


def idle(changing: bool) -> None:
    while True:
        time.sleep(0.9 if changing else 3600)
        with mmap.mmap(-1, mmap.PAGESIZE) as page:
            page[0] = 1


def overhead(python: str, path: Path, leader: int, seconds: float) -> tuple[float, int]:
    """The share of a core, and the number of samples taken."""
    program = path.with_name("sampler.py")
    write_sampler(program)
    command = [python, "-IS", str(program), str(path), "1", str(leader), "NO=MARK"]
    time.sleep(1)  # for the job to open its output
    with subprocess.Popen(command, stdin=subprocess.PIPE) as sampler:
        assert sampler.stdin
        time.sleep(seconds)
        sampler.stdin.close()
        usage = os.wait4(sampler.pid, 0)[2]
    return (usage.ru_utime + usage.ru_stime) / seconds, path.read_text().count("\nsample ")


def largest_file(path: Path, hours: int, easyconfigs: int) -> int:
    """Replay a busy build on a large GPU node through the sampler's own writer."""
    sampler = runpy.run_path(str(JOB_SCRIPTS / "sampler" / "record.py"))
    record = sampler["Record"](str(path), time.time())
    largest = 0
    for second in range(1, hours * 3600 + 1):
        if easyconfigs and second % (hours * 3600 // easyconfigs) == 1:
            marks = [("end", "completed")] if second > 1 else []
            marks += [("easyconfig", "x" * 120 + ".eb"), *[("step", "installing extensions")] * 15]
            record.add_marks([sampler["Mark"](second - 0.5, *mark) for mark in marks])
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
        for kind in ("sleeping", "changing", "flooding"):
            leader = job(options.processes, kind, Path(directory) / "log")
            try:
                share, samples = overhead(options.python, path, leader, options.seconds)
            finally:
                os.killpg(leader, signal.SIGKILL)
                os.waitpid(leader, 0)
            print(f"{options.processes} {kind} processes: {share:.2%} of a core, {samples} samples")
        for count in (0, 100, 5000):
            kib = largest_file(path, 48, count) / 1024
            print(f"48 hours, {count} easyconfigs: the file never exceeds {kib:.0f} KiB")


if __name__ == "__main__":
    main()
