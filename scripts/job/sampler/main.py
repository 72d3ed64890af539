"""Records what a job's processes use and what EasyBuild is at, until standard input is closed.

    _bot_sampler.py FILE INTERVAL_S ROOT_PID NAME=VALUE [OFFSET]

The job is ROOT_PID, every process with NAME=VALUE in its environment, and their descendants. Its
output is ROOT_PID's, from byte OFFSET on. With an interval of 0, only the output is followed.
"""

import os
import select
import sys
import time

from sampler.cgroup import cgroup_of
from sampler.meter import Meter
from sampler.output import Output
from sampler.proc import STARTED, TICKS_PER_S, read_proc, stat_fields
from sampler.record import Mark, Record

OUTPUT_POLL_S = 0.25
CLOCK_BOOTTIME = 7  # named in `time` only from Python 3.7


def own_age_s() -> float:
    """The job has been running while Python started, which takes seconds on a busy node."""
    started_s = int(stat_fields(read_proc(os.getpid(), "stat"))[STARTED]) / TICKS_PER_S
    return max(0.0, time.clock_gettime(CLOCK_BOOTTIME) - started_s)


def run(path: str, interval_s: float, root: int, mark: bytes, offset: int) -> None:
    age_s = own_age_s()
    origin = time.monotonic() - age_s
    cgroup = cgroup_of(root)
    record = Record(path, time.time() - age_s, has_cgroup=bool(cgroup))
    output = Output("/proc/%d/fd/1" % root, offset)
    meter = Meter(interval_s, root, mark, cgroup) if interval_s else None
    at_s, ended = 0.0, False
    while not ended:
        wait_s = meter.due_s - (time.monotonic() - origin) if meter else OUTPUT_POLL_S
        ended = bool(select.select([sys.stdin], [], [], max(0, min(wait_s, OUTPUT_POLL_S)))[0])
        # The output comes first, so that a sample is never put before a mark that it followed.
        news = output.news(last=ended)
        at_s = max(time.monotonic() - origin, at_s + 0.004)
        if news:
            record.add_marks([Mark(at_s - 0.002, tag, text) for tag, text in news])
        if meter and (ended or at_s >= meter.due_s):
            meter.sample(at_s, record, last=ended)


def main() -> None:
    offset_bytes = int(sys.argv[5]) if sys.argv[5:] else 0
    run(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), os.fsencode(sys.argv[4]), offset_bytes)
