"""Finds a job's processes, and adds up their CPU time, resident memory and I/O."""

import os
from typing import Dict, List, Optional, Set, Tuple

from sampler.proc import (
    CPU,
    FAULTS,
    FLAGS,
    GROUP,
    PAGE_BYTES,
    PARENT,
    RESIDENT,
    STARTED,
    TICKS_PER_S,
    read_proc,
    stat_fields,
)

MAX_DESCRIPTOR = os.sysconf("SC_OPEN_MAX") - 32
PF_FORKNOEXEC = 0x40


class Process:
    """Its counters are its own CPU ticks, its children's CPU ticks, bytes read and bytes written.

    When a parent reaps a child, the kernel adds the child's counters to the parent's, which is how
    children that live between two samples are counted. What we had already counted of a child
    becomes the parent's debt, to be left out of its growth.
    """

    def __init__(self, pid: int, parent: int) -> None:
        self.pid = pid
        self.parent = parent
        self.line = b""
        self.rss_bytes = self.faults = 0
        # The part of its resident memory that other processes have too, and None until it is seen.
        self.shared_bytes: Optional[int] = None
        self.is_fork = False
        self.counters = [0, 0, 0, 0]
        self.debt = [0, 0, 0, 0]
        self.debt_round = 0
        self.descriptors: Dict[str, int] = {}

    def read(self, name: str) -> bytes:
        """Like `read_proc`, at half the cost: the file stays open, if descriptors are to spare."""
        try:
            descriptor = self.descriptors.get(name)
            if descriptor is None:
                descriptor = os.open("/proc/%d/%s" % (self.pid, name), os.O_RDONLY)
                if descriptor > MAX_DESCRIPTOR:
                    os.close(descriptor)
                    return read_proc(self.pid, name)
                self.descriptors[name] = descriptor
            return os.pread(descriptor, 1024, 0)
        except OSError:
            return b""

    def close(self) -> None:
        for descriptor in self.descriptors.values():
            os.close(descriptor)

    def owe_for(self, child: "Process", this_round: int) -> None:
        self.forgive(this_round)
        own, children, read, written = child.counters
        for index, amount in enumerate((0, own + children, read, written)):
            self.debt[index] += amount
        self.debt_round = this_round

    def forgive(self, this_round: int) -> None:
        # The child may have ended just after the parent was read, hence one round of grace.
        # If it is unpaid after that, someone else reaped the child.
        if this_round > self.debt_round + 1:
            self.debt = [0, 0, 0, 0]

    def update(self, line: bytes, io: bytes, this_round: int, growth: List[int]) -> None:
        fields = stat_fields(line)
        # A fresh fork shows its parent's pages as its own, and usually is about to exec.
        was_fork, self.is_fork = self.is_fork, bool(int(fields[FLAGS]) & PF_FORKNOEXEC)
        fresh_fork = self.is_fork and not self.line
        if was_fork and not self.is_fork:
            self.shared_bytes = 0
        self.faults = int(fields[FAULTS])
        self.rss_bytes = 0 if fresh_fork else int(fields[RESIDENT]) * PAGE_BYTES
        self.line = b"look again" if fresh_fork else line
        self.parent = int(fields[PARENT])

        user, system, child_user, child_system = map(int, fields[CPU : CPU + 4])
        # rchar and wchar, as in Slurm: the block counters miss network file systems.
        words = io.split(None, 4)
        read, written = (int(words[1]), int(words[3])) if words else self.counters[2:]
        self.forgive(this_round)
        for index, now in enumerate((user + system, child_user + child_system, read, written)):
            grown = now - self.counters[index]
            if grown > 0:
                paid = min(grown, self.debt[index])
                self.debt[index] -= paid
                self.counters[index] = now
                growth[index] += grown - paid


class Tree:
    """The job's processes."""

    def __init__(self, root: int, mark: bytes) -> None:
        self.root_started = int(stat_fields(read_proc(root, "stat"))[STARTED])
        self.mark = b"\0" + mark + b"\0"
        # Parents come before their children, so a child reaped while we read isn't seen twice.
        self.members = {root: Process(root, 0)}
        self.seen = {str(root), str(os.getpid())}
        self.doubtful: Set[str] = set()
        self.round = 0

    def measure(self) -> Tuple[float, int, int, int]:
        """CPU seconds since the last call, memory now, and bytes read and written since."""
        self.round += 1
        self.discover()
        changed = []
        gone: Dict[int, Process] = {}
        for pid, process in self.members.items():
            line = process.read("stat")
            if not line:
                gone[pid] = process
            elif line != process.line:
                changed.append((process, line, process.read("io")))
        self.bury(gone)
        growth = [0, 0, 0, 0]
        for process, line, io in changed:
            process.update(line, io, self.round, growth)
        rss_bytes = sum(process.rss_bytes for process in self.members.values())
        return (growth[0] + growth[1]) / TICKS_PER_S, rss_bytes, growth[2], growth[3]

    def bury(self, gone: Dict[int, Process]) -> None:
        heirs: Dict[int, int] = {}
        for pid, process in gone.items():
            self.members.pop(pid).close()
            heirs[pid] = heirs.get(process.parent, process.parent)
            if heirs[pid] in self.members:
                self.members[heirs[pid]].owe_for(process, self.round)

    def discover(self) -> None:
        names = set(os.listdir("/proc"))
        new = names - self.seen
        candidates = []
        for pid in (int(name) for name in new | self.doubtful if name.isdigit()):
            fields = stat_fields(read_proc(pid, "stat"))
            if fields and pid not in self.members and int(fields[STARTED]) >= self.root_started:
                candidates.append((int(fields[STARTED]), pid, fields))
        for _, pid, fields in sorted(candidates):
            parent = int(fields[PARENT])
            if parent != os.getpid() and self.belongs(pid, parent, int(fields[GROUP])):
                self.members[pid] = Process(pid, parent)
        # A task of srun has the marking variable only after its exec, so check new processes twice.
        self.seen, self.doubtful = names, new

    def belongs(self, pid: int, parent: int, group: int) -> bool:
        if parent in self.members or group in self.members:
            return True
        return self.mark in b"\0" + read_proc(pid, "environ", 2**20)
