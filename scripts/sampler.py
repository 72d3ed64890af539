"""Records what a job's processes use, until standard input is closed.

    sampler.py FILE INTERVAL_S ROOT_PID NAME=VALUE

The job is ROOT_PID, every process with NAME=VALUE in its environment, and their descendants.
This runs under a compute node's own python3: one file, the standard library, Python 3.6.

FILE is a stored format. After the first line, each line begins with a tag. Readers ignore tags
that they don't know, surplus fields, and a last line that has no line end.

    eessi-bot-samples 1
    start EPOCH_S
    sample AT_S CPU_S PEAK_CORES RSS_BYTES READ_BYTES WRITTEN_BYTES GPU_BUSY GPU_MEMORY_BYTES

A sample covers the time since the one before. CPU_S and the I/O are sums over that time, GPU_BUSY
(0 to 1) is a mean, and the others are peaks. `-` is unknown.
"""

import contextlib
import os
import select
import shutil
import subprocess
import sys
import time
from typing import Dict, List, Mapping, NamedTuple, Optional, Set, Tuple

MAX_SAMPLES = 4000

# Shares of one core. Where looking would cost more, we look less often.
TREE_BUDGET = 0.006
GPU_BUDGET = 0.002

MAX_DESCRIPTOR = os.sysconf("SC_OPEN_MAX") - 32
TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
CLOCK_BOOTTIME = 7  # named in `time` only from Python 3.7
PF_FORKNOEXEC = 0x40

# Places in /proc/PID/stat, counted from the field after the command's name.
PARENT, GROUP, FLAGS, CPU, STARTED, RESIDENT = 1, 2, 6, 11, 19, 21


class Sample(NamedTuple):
    at_s: float
    span_s: float
    cpu_s: float
    peak_cores: float
    rss_bytes: int
    read_bytes: int
    written_bytes: int
    gpu_busy: Optional[float]
    gpu_memory_bytes: Optional[int]


def read_proc(pid: int, name: str, max_bytes: int = 1024) -> bytes:
    """Empty if the process is gone or not ours to see."""
    try:
        descriptor = os.open("/proc/%d/%s" % (pid, name), os.O_RDONLY)
        try:
            return os.read(descriptor, max_bytes)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def stat_fields(line: bytes) -> List[bytes]:
    # The command's name may hold spaces and brackets.
    return line.rpartition(b")")[2].split(None, RESIDENT + 1)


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
        self.rss_bytes = 0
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
        fresh_fork = not self.line and int(fields[FLAGS]) & PF_FORKNOEXEC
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
        # A task of srun has the mark only after its exec, so strangers get a second look.
        self.seen, self.doubtful = names, new

    def belongs(self, pid: int, parent: int, group: int) -> bool:
        if parent in self.members or group in self.members:
            return True
        return self.mark in b"\0" + read_proc(pid, "environ", 2**20)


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


def merge(first: Sample, second: Sample) -> Sample:
    loads = [(s.gpu_busy, s.span_s) for s in (first, second) if s.gpu_busy is not None]
    known_s = sum(span_s for _, span_s in loads)
    memory = [s.gpu_memory_bytes for s in (first, second) if s.gpu_memory_bytes is not None]
    return Sample(
        at_s=second.at_s,
        span_s=first.span_s + second.span_s,
        cpu_s=first.cpu_s + second.cpu_s,
        peak_cores=max(first.peak_cores, second.peak_cores),
        rss_bytes=max(first.rss_bytes, second.rss_bytes),
        read_bytes=first.read_bytes + second.read_bytes,
        written_bytes=first.written_bytes + second.written_bytes,
        gpu_busy=sum(busy * span_s for busy, span_s in loads) / known_s if known_s else None,
        gpu_memory_bytes=max(memory) if memory else None,
    )


def thin(samples: List[Sample], max_samples: int) -> List[Sample]:
    # Widths are powers of two, so that earlier merges fit exactly into later ones.
    width_s = 2.0**-10
    while samples[-1].at_s / width_s >= max_samples:
        width_s *= 2
    slots: Dict[float, Sample] = {}
    for sample in samples:
        slot = sample.at_s // width_s
        slots[slot] = merge(slots[slot], sample) if slot in slots else sample
    return list(slots.values())


def sample_line(sample: Sample) -> str:
    return "sample %.3f %.2f %.2f %d %d %d %s %s\n" % (
        sample.at_s,
        sample.cpu_s,
        sample.peak_cores,
        sample.rss_bytes,
        sample.read_bytes,
        sample.written_bytes,
        "-" if sample.gpu_busy is None else "%.3f" % sample.gpu_busy,
        "-" if sample.gpu_memory_bytes is None else sample.gpu_memory_bytes,
    )


class Record:
    """The file. Each sample goes there at once, since the last before a kill matter most."""

    def __init__(self, path: str, started_at: float) -> None:
        self.path = path
        self.head = "eessi-bot-samples 1\nstart %.3f\n" % started_at
        self.samples: List[Sample] = []
        self.descriptor: Optional[int] = None
        self.save()

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        if len(self.samples) > MAX_SAMPLES:
            self.samples = thin(self.samples, MAX_SAMPLES // 2)
            self.close()
        self.save()

    def finish(self, rest: Sample) -> None:
        """The last stretch is too short for a rate, and the job's memory is gone by then."""
        if self.samples:
            rest = merge(self.samples.pop(), rest._replace(peak_cores=0))
        self.close()
        self.add(rest)
        self.close()

    def save(self) -> None:
        try:
            if self.descriptor is not None:
                self.write(self.descriptor, sample_line(self.samples[-1]))
                return
            draft = self.path + ".draft"
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            self.descriptor = os.open(draft, flags, 0o644)
            self.write(self.descriptor, self.head + "".join(map(sample_line, self.samples)))
            os.replace(draft, self.path)
        except OSError:
            # A full disk may empty again: write everything anew next time.
            self.close()

    def write(self, descriptor: int, text: str) -> None:
        if os.write(descriptor, text.encode()) < len(text):
            raise OSError("short write")

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)


def own_age_s() -> float:
    """The job has been running while Python started, which takes seconds on a busy node."""
    started_s = int(stat_fields(read_proc(os.getpid(), "stat"))[STARTED]) / TICKS_PER_S
    return max(0.0, time.clock_gettime(CLOCK_BOOTTIME) - started_s)


def run(path: str, interval_s: float, root: int, mark: bytes) -> None:
    age_s = own_age_s()
    origin = time.monotonic() - age_s
    record = Record(path, time.time() - age_s)
    tree = Tree(root, mark)
    # Whoever asks for more than a sample per second accepts the cost.
    pace = min(1.0, interval_s)
    gpus = Gpus(os.environ, pace)
    gpus.measure()
    before_s, wait_s, cost_s = 0.0, max(0.0, interval_s - age_s), 0.0
    while True:
        ended = bool(select.select([sys.stdin], [], [], wait_s)[0])
        spent_s = time.process_time()
        at_s = max(time.monotonic() - origin, before_s + 0.002)
        span_s, before_s = at_s - before_s, at_s
        cpu_s, rss_bytes, read, written = tree.measure()
        sample = Sample(
            at_s, span_s, cpu_s, cpu_s / span_s, rss_bytes, read, written, *gpus.measure()
        )
        if ended:
            record.finish(sample)
            gpus.close()
            return
        record.add(sample)
        # A moving average, so that one costly round leaves no gap.
        cost_s += (time.process_time() - spent_s - cost_s) / 8
        wait_s = max(interval_s, pace * cost_s / TREE_BUDGET)


if __name__ == "__main__":
    run(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), os.fsencode(sys.argv[4]))
