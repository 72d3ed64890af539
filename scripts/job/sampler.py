"""Records what a job's processes use and what EasyBuild is at, until standard input is closed.

    sampler.py FILE INTERVAL_S ROOT_PID NAME=VALUE [OFFSET]

The job is ROOT_PID, every process with NAME=VALUE in its environment, and their descendants. Its
output is ROOT_PID's, from byte OFFSET on. With an interval of 0, only the output is followed.
This runs under a compute node's own python3: one file, the standard library, Python 3.6.

FILE is a stored format. After the first line, each line begins with a tag. Readers ignore tags
that they don't know, surplus fields, and a last line that has no line end.

    eessi-bot-samples 1
    start EPOCH_S
    memory cgroup|processes
    sample AT_S CPU_S PEAK_CORES MEMORY READ WRITTEN GPU_BUSY GPU_MEMORY SUMMED_RSS
    easyconfig AT_S FILE_NAME
    step AT_S WORDS
    end AT_S completed|failed|unfinished

A sample covers the time since the one before. CPU_S and the I/O are sums over that time, GPU_BUSY
(0 to 1) is a mean, and the others are peaks. `-` is unknown. Amounts are in bytes.

MEMORY is the anonymous and shared memory of the job's `cgroup`, or else the resident memory of its
`processes` with each page counted once. SUMMED_RSS counts a page for each process that has it. In
a file without a `memory` line there is no SUMMED_RSS, and MEMORY is that sum.

The last three are marks. They are in order among themselves, as the samples are. A sample's memory
was measured after every `easyconfig` and `end` with an earlier time, and before all the others.
"""

import bisect
import contextlib
import glob
import os
import re
import select
import shutil
import stat
import subprocess
import sys
import time
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple

MAX_SAMPLES = 4000  # and one for each start and end of an easyconfig
MAX_EASYCONFIGS = 1000
MAX_STEPS = 4000

# Shares of one core. Where looking would cost more, we look less often.
TREE_BUDGET = 0.005
PAGES_BUDGET = 0.001
GPU_BUDGET = 0.002
OUTPUT_BUDGET = 0.002

# CPU time that can be saved up for a burst of output: enough for some hundred MiB.
OUTPUT_BURST_S = 0.5
PAGES_BURST_S = 0.1
OUTPUT_POLL_S = 0.25
CHUNK_BYTES = 2**16
MAX_LINE_BYTES = 4096

MAX_DESCRIPTOR = os.sysconf("SC_OPEN_MAX") - 32
TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
CLOCK_BOOTTIME = 7  # named in `time` only from Python 3.7
PF_FORKNOEXEC = 0x40

# Places in /proc/PID/stat, counted from the field after the command's name.
PARENT, GROUP, FLAGS, FAULTS, CPU, STARTED, RESIDENT = 1, 2, 6, 7, 11, 19, 21

# EasyBuild's words, and ours. tools/profile/model.py lists ours too.
STEPS = {
    b"fetching files": "fetching",
    b"fetching files and verifying checksums": "fetching",
    b"creating build dir, resetting environment": "preparing",
    b"unpacking": "unpacking",
    b"patching": "patching",
    b"preparing": "preparing",
    b"configuring": "configuring",
    b"building": "building",
    b"testing": "testing",
    b"installing": "installing",
    b"taking care of extensions": "installing extensions",
    b"postprocessing": "postprocessing",
    b"sanity checking": "sanity checking",
    b"cleaning up": "cleaning up",
    b"creating module": "creating module",
    b"packaging": "packaging",
    b"running test cases": "testing",
}
MESSAGE = re.compile(
    rb"== (?:processing EasyBuild easyconfig(?P<path>.*)"
    rb"|(?P<outcome>COMPLETED|FAILED): Installation "
    rb"|(?P<step>" + b"|".join(STEPS) + rb")\.\.\.)"
)
# From bot-build.slurm. An EasyBuild that was killed says nothing itself.
SCRIPT_ENDED = b"eessi-bot: bot/"
TERMINAL_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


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
    summed_rss_bytes: int = 0


class Mark(NamedTuple):
    at_s: float
    tag: str
    text: str


def read_file(path: str, max_bytes: int = 8192) -> bytes:
    """Empty if it is gone or not ours to see."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, max_bytes)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def read_proc(pid: int, name: str, max_bytes: int = 1024) -> bytes:
    return read_file("/proc/%d/%s" % (pid, name), max_bytes)


def amounts(text: bytes) -> Dict[bytes, int]:
    """From lines like `anon 4096` or `Pss:  4 kB`."""
    return {name: int(value) for name, value in re.findall(rb"(?m)^(\w+):? +(\d+)", text)}


def stat_fields(line: bytes) -> List[bytes]:
    # The command's name may hold spaces and brackets.
    return line.rpartition(b")")[2].split(None, RESIDENT + 1)


class Budget:
    """CPU time that grows by a share of the time that passes, up to a limit."""

    def __init__(self, share: float, burst_s: float) -> None:
        self.share, self.burst_s = share, burst_s
        self.credit_s, self.credited_at = burst_s, time.monotonic()

    def has_credit(self) -> bool:
        before, self.credited_at = self.credited_at, time.monotonic()
        self.credit_s = min(self.burst_s, self.credit_s + (self.credited_at - before) * self.share)
        return self.credit_s > 0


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
        """Given the I/O since the last call, it includes a peak in between."""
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
        # A task of srun has the mark only after its exec, so strangers get a second look.
        self.seen, self.doubtful = names, new

    def belongs(self, pid: int, parent: int, group: int) -> bool:
        if parent in self.members or group in self.members:
            return True
        return self.mark in b"\0" + read_proc(pid, "environ", 2**20)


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


class Messages:
    """Finds EasyBuild's progress in output that comes in pieces of any size."""

    def __init__(self) -> None:
        self.rest = b""
        self.path: Optional[bytes] = None
        self.step: Optional[str] = None  # None between easyconfigs
        self.found: List[Tuple[str, str]] = []

    def feed(self, data: bytes) -> None:
        text, _, rest = (self.rest + data).replace(b"\r", b"\n").rpartition(b"\n")
        self.rest = rest[:MAX_LINE_BYTES]
        if b"\x1b" in text:
            text = TERMINAL_CODE.sub(b"", text)
        if self.path is not None or MESSAGE.search(text) or SCRIPT_ENDED in text:
            for line in text.split(b"\n"):
                self.take(line[:MAX_LINE_BYTES])

    def skip(self) -> None:
        """What comes next is from further on, and begins in the middle of a line."""
        self.rest, self.path = b"?", None

    def take(self, line: bytes) -> None:
        if self.path is not None:
            # Rich wraps a long path over several lines.
            if not line.startswith((b"== ", SCRIPT_ENDED)):
                self.extend_path(line)
                return
            self.begin(self.path)
        match = MESSAGE.match(line)
        if not match:
            if line.startswith(SCRIPT_ENDED):
                self.end("unfinished")
        elif match.group("outcome"):
            self.end(match.group("outcome").decode().lower())
        elif not match.group("step"):
            self.extend_path(match.group("path"))
        elif self.step not in (None, STEPS[match.group("step")]):
            self.step = STEPS[match.group("step")]
            self.found.append(("step", self.step))

    def extend_path(self, piece: bytes) -> None:
        self.path = (self.path or b"") + piece.strip()
        if self.path.endswith(b".eb") or len(self.path) > MAX_LINE_BYTES:
            self.begin(self.path)

    def begin(self, path: bytes) -> None:
        self.end("unfinished")
        self.path, self.step = None, ""
        stem = re.sub(rb"\.eb$", b"", path.rpartition(b"/")[2])[:120]
        name = re.sub(rb"[^A-Za-z0-9._+-]", b"_", stem).decode()
        self.found.append(("easyconfig", (name or "unnamed") + ".eb"))

    def end(self, outcome: str) -> None:
        if self.step is not None:
            self.step = None
            self.found.append(("end", outcome))


class Output:
    """Follows the job's output file. Of more than it can afford to read, it skips the middle."""

    def __init__(self, path: str, offset: int) -> None:
        self.offset = offset
        self.messages = Messages()
        self.budget = Budget(OUTPUT_BUDGET, OUTPUT_BURST_S)
        self.descriptor: Optional[int] = None
        with contextlib.suppress(OSError):
            # Reading a pipe or a terminal would take from its real reader.
            if stat.S_ISREG(os.stat(path).st_mode):
                self.descriptor = os.open(path, os.O_RDONLY)

    def news(self, last: bool = False) -> List[Tuple[str, str]]:
        """The tag and text of each mark since the last call."""
        if self.descriptor is not None and (self.budget.has_credit() or last):
            with contextlib.suppress(OSError):
                self.catch_up(self.descriptor)
        found, self.messages.found = self.messages.found, []
        return found

    def catch_up(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        if size < self.offset:  # `> /dev/stdout` empties the file
            self.offset, self.messages.rest = 0, b""
        while self.offset < size:
            began_s = time.process_time()
            data = os.pread(descriptor, CHUNK_BYTES, self.offset)
            if not data:
                return
            self.offset += len(data)
            self.messages.feed(data)
            self.budget.credit_s -= time.process_time() - began_s
            # Staying behind would be worse: late marks give one easyconfig the next one's memory.
            if self.budget.credit_s <= 0 and self.offset < size - CHUNK_BYTES:
                self.offset = size - CHUNK_BYTES
                self.messages.skip()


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
        summed_rss_bytes=max(first.summed_rss_bytes, second.summed_rss_bytes),
    )


def thin(samples: List[Sample], max_samples: int, cuts: Sequence[float] = ()) -> List[Sample]:
    """Nothing is merged across a cut, so each may cost one sample more."""
    # Widths are powers of two, so that earlier merges fit exactly into later ones.
    width_s = 2.0**-10
    while samples[-1].at_s / width_s >= max_samples:
        width_s *= 2
    slots: Dict[Tuple[float, int], Sample] = {}
    for sample in samples:
        slot = (sample.at_s // width_s, bisect.bisect_left(cuts, sample.at_s))
        slots[slot] = merge(slots[slot], sample) if slot in slots else sample
    return list(slots.values())


def without_brief_easyconfigs(marks: List[Mark], keep: int) -> List[Mark]:
    groups: List[List[Mark]] = []
    for mark in marks:
        if mark.tag == "easyconfig":
            groups.append([])
        groups[-1].append(mark)
    earlier = sorted(range(len(groups) - 1), key=lambda n: groups[n][0].at_s - groups[n][-1].at_s)
    return [mark for n in [*sorted(earlier[: keep - 1]), -1] for mark in groups[n]]


def without_brief_steps(marks: List[Mark], keep: int) -> List[Mark]:
    """An easyconfig's last step stays in any case: it says where that one ended."""
    inner = [n for n in range(len(marks) - 1) if marks[n].tag == marks[n + 1].tag == "step"]
    dropped = set(sorted(inner, key=lambda n: marks[n].at_s - marks[n + 1].at_s)[keep:])
    return [mark for n, mark in enumerate(marks) if n not in dropped]


def mark_line(mark: Mark) -> str:
    return "%s %.3f %s\n" % (mark.tag, mark.at_s, mark.text)


def sample_line(sample: Sample) -> str:
    return "sample %.3f %.2f %.2f %d %d %d %s %s %d\n" % (
        sample.at_s,
        sample.cpu_s,
        sample.peak_cores,
        sample.rss_bytes,
        sample.read_bytes,
        sample.written_bytes,
        "-" if sample.gpu_busy is None else "%.3f" % sample.gpu_busy,
        "-" if sample.gpu_memory_bytes is None else sample.gpu_memory_bytes,
        sample.summed_rss_bytes,
    )


class Record:
    """The file. Each sample goes there at once, since the last before a kill matter most."""

    def __init__(self, path: str, started_at: float, cgroup: Optional[Cgroup] = None) -> None:
        self.path = path
        self.head = "eessi-bot-samples 1\nstart %.3f\n" % started_at
        self.head += "memory %s\n" % ("cgroup" if cgroup else "processes")
        self.samples: List[Sample] = []
        self.marks: List[Mark] = []
        self.cuts: List[float] = []  # where easyconfigs start and end
        self.descriptor: Optional[int] = None
        self.save("")

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        if len(self.samples) > MAX_SAMPLES + len(self.cuts):
            self.samples = thin(self.samples, MAX_SAMPLES // 2, self.cuts)
            self.close()
        self.save(sample_line(sample))

    def add_marks(self, marks: List[Mark]) -> None:
        self.marks += marks
        self.cuts += [mark.at_s for mark in marks if mark.tag != "step"]
        if len(self.cuts) > 2 * MAX_EASYCONFIGS:
            self.marks = without_brief_easyconfigs(self.marks, MAX_EASYCONFIGS * 3 // 4)
            self.cuts = [mark.at_s for mark in self.marks if mark.tag != "step"]
            self.close()
        if len(self.marks) - len(self.cuts) > MAX_STEPS:
            self.marks = without_brief_steps(self.marks, MAX_STEPS // 2)
            self.close()
        self.save("".join(map(mark_line, marks)))

    def finish(self, rest: Sample) -> None:
        """The last stretch is too short for a rate, and the job's memory is gone by then."""
        if self.samples:
            last, rest = self.samples[-1], rest._replace(peak_cores=0)
            if self.cuts and self.cuts[-1] >= last.at_s:
                # Merging would carry memory out of its easyconfig. Stretching tames the rate.
                rest = rest._replace(at_s=max(rest.at_s, last.at_s + min(last.span_s, 0.25)))
            else:
                rest = merge(self.samples.pop(), rest)
        self.close()
        self.add(rest)
        self.close()

    def save(self, new_lines: str) -> None:
        try:
            if self.descriptor is not None:
                self.write(self.descriptor, new_lines)
                return
            draft = self.path + ".draft"
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            self.descriptor = os.open(draft, flags, 0o644)
            lines = [self.head, *map(mark_line, self.marks), *map(sample_line, self.samples)]
            self.write(self.descriptor, "".join(lines))
            os.replace(draft, self.path)
        except OSError:
            # A full disk may empty again: write everything again next time.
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


def cgroup_of(pid: int) -> Optional[Cgroup]:
    """Only if Slurm started that very process. Otherwise the cgroup holds other work too."""
    is_task = os.environ.get("SLURM_TASK_PID") == str(pid)
    return Cgroup.of_slurm_task(read_proc(pid, "cgroup", 8192)) if is_task else None


def run(path: str, interval_s: float, root: int, mark: bytes, offset: int) -> None:
    age_s = own_age_s()
    origin = time.monotonic() - age_s
    cgroup = cgroup_of(root)
    record = Record(path, time.time() - age_s, cgroup)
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


if __name__ == "__main__":
    offset_bytes = int(sys.argv[5]) if sys.argv[5:] else 0
    run(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), os.fsencode(sys.argv[4]), offset_bytes)
