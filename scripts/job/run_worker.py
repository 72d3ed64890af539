"""Runs tasks of `eessi-bot run` one after another, and measures each.

    run_worker.py slot          in a submission's directory: takes tasks until none is left
    run_worker.py only NUMBER   runs that one

This runs under a compute node's own python3: the standard library, Python 3.6, and sampler.py
beside it. docs/run.md describes the files.
"""

import contextlib
import glob
import itertools
import json
import os
import re
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from typing import Any, Callable, Dict, Iterator, List, Optional

# Isolated mode leaves the script's directory out.
sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
from sampler.cgroup import cgroup_of
from sampler.meter import Meter
from sampler.record import Record, Sample

Json = Dict[str, Any]

FIRST_INTERVAL_S = 0.25
INTERVAL_S = 1.0
# Slurm signals a job's processes one by one, so a task may hear of the end before we do.
SIGNAL_LAG_S = 0.5
KILL_AFTER_S, OVERDUE_KILL_AFTER_S = 30, 5
MARK = "SLURM_EESSI_BOT_TASK"
# TACC's launcher gives its lines to bash, which an image may lack.
IN_BASH_OR_SH = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'
ENDS_IN_BACKGROUND = re.compile(r"(?<![&\\<>|])&[\s;]*(#.*)?$")
# Before such a line. Bash no longer lists a job that has ended, but keeps its status for `wait`.
NOTING_JOBS = """[ -z "$BASH" ] || trap '[[ $bot_jobs == *" $!" ]] || bot_jobs+=" $!"' DEBUG; """
WAITS_ITSELF = re.compile(r"\bwait\b")
# After such a line: wait for all that it has started, and fail if that fails. A `&` in a comment
# or in quotes may match too, so the line's own status counts.
AND_WAIT = """
bot_status=$? bot_last=$!
for bot_job in $bot_jobs $(jobs -p); do
  case "$bot_seen $bot_last " in *" $bot_job "*) continue ;; esac
  bot_seen="$bot_seen $bot_job"
  wait "$bot_job" || bot_status=$?
done
[ -z "$bot_last" ] || wait "$bot_last" || bot_status=$?
wait
exit $bot_status"""
# As `timeout` gives it.
TIMED_OUT = 124
# With `--fail-fast`, this file tells all workers.
FAILED = "failed"


class Signals:
    """Lets the worker sleep until a child ends or the job is stopped."""

    def __init__(self) -> None:
        self.stopped_at: Optional[float] = None
        self.continued_at = -float("inf")
        self.wakeup, write_end = os.pipe()
        os.set_blocking(write_end, False)
        signal.set_wakeup_fd(write_end)
        # `sbatch --signal` is meant for the tasks.
        for name in ("CHLD", "CONT", "TERM", "INT", "HUP", "USR1", "USR2"):
            signal.signal(getattr(signal, "SIG" + name), self.note)

    def note(self, number: int, _: object) -> None:
        if number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            self.stopped_at = self.stopped_at or time.monotonic()
        elif number == signal.SIGCONT:
            self.continued_at = time.monotonic()

    def sleep(self, seconds: float) -> None:
        if select.select([self.wakeup], [], [], max(0, seconds))[0]:
            os.read(self.wakeup, 4096)

    def stopped_the_task(self, exit_status: int) -> bool:
        now = time.monotonic()
        # Slurm's SIGTERM follows a SIGCONT.
        if exit_status - 128 in (signal.SIGTERM, signal.SIGKILL) or now - self.continued_at < 1:
            while not self.stopped_at and time.monotonic() < now + SIGNAL_LAG_S:
                self.sleep(0.05)
        return bool(self.stopped_at)


def number_in(*names: str) -> int:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdigit()), 0)


def slots_on_this_node() -> int:
    """From a list like `4(x2),3`."""
    entries = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_TASKS_PER_NODE", ""))
    counts = [int(count) for count, times in entries for _ in range(int(times or 1))]
    return counts[min(number_in("SLURM_NODEID"), len(counts) - 1)] if counts else 1


def first_free(start: int, is_taken: Callable[[int], bool]) -> int:
    """Tasks are taken in order, so a worker need not try each one that others have run."""
    step = 1
    while is_taken(start + step - 1):
        start, step = start + step, step * 2
    while step > 1:
        step //= 2
        if is_taken(start + step - 1):
            start += step
    return start


def claims(slot: int, slots: int, total: int) -> Iterator[int]:
    """The places in the list that this worker has won.

    Of several mkdir calls exactly one succeeds, on NFS, Lustre and GPFS too, where locks may be
    off. A stale cache can only make a taken place look free, which mkdir then corrects.
    """
    # Its own first task, so that no node is left idle by a quicker one.
    if slot < total:
        yield slot
    directory = "claims.%d" % number_in("SLURM_RESTART_COUNT")
    os.makedirs(directory, exist_ok=True)
    place = slots
    while True:
        place = first_free(place, lambda at: os.path.exists("%s/%d" % (directory, at)))
        if place >= total:
            return
        try:
            os.mkdir("%s/%d" % (directory, place))
        except FileExistsError:
            pass
        else:
            yield place
        place += 1


def write(path: str, text: str) -> None:
    with open(path + ".draft", "w") as file:
        file.write(text + "\n")
    os.replace(path + ".draft", path)


def raw(word: str) -> bytes:
    """The bytes that were typed, whatever the node's locale."""
    return word.encode("utf-8", "surrogateescape")


def signal_group(child: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(child.pid, number)


def set_aside(directory: str) -> str:
    names = ("%s.%d" % (directory, count) for count in itertools.count(1))
    name = next(name for name in names if not os.path.exists(name))
    os.rename(directory, name)
    return name


class Compactor:
    """Moves what a task has left into files that only this worker writes, as NFS needs it."""

    def __init__(self, submission: int, node: str) -> None:
        self.shared = "succeeded/%d.%s.%d.%d" % (submission, node, os.getpid(), time.time())
        self.before_requeue = set()
        if number_in("SLURM_RESTART_COUNT"):
            for path in glob.glob("../../succeeded/%d.*.jsonl" % submission):
                with open(path) as lines:
                    self.before_requeue.update(
                        map(int, re.findall(r'"task": (\d+)}', lines.read()))
                    )

    def add(self, number: int, status: Json, directory: str) -> None:
        os.makedirs("../../succeeded", exist_ok=True)
        status = dict(status, shared=self.shared)
        for name in "stdout", "stderr":
            path = "../../%s.%s" % (self.shared, name)
            with open(directory + "/" + name, "rb") as own, open(path, "ab") as shared:
                start = shared.tell()
                shutil.copyfileobj(own, shared)
                status[name] = start, shared.tell()
        with open("../../%s.jsonl" % self.shared, "a") as lines:
            lines.write(json.dumps(dict(status, task=number)) + "\n")
        shutil.rmtree(directory, ignore_errors=True)


class Worker:
    def __init__(self) -> None:
        with open("submission.json") as file:
            self.submission: Json = json.load(file)
        self.signals = Signals()
        self.prefix: List[str] = self.submission["prefix"]
        self.slot = number_in("SLURM_PROCID")
        self.slots = number_in("SLURM_NTASKS") or 1
        here = slots_on_this_node()
        self.layout = {
            "LAUNCHER_TSK_ID": self.slot,
            "LAUNCHER_NPROCS": self.slots,
            "LAUNCHER_PPN": here,
            "LAUNCHER_NHOSTS": number_in("SLURM_JOB_NUM_NODES") or 1,
        }
        if self.submission["mode"] == "tacc":
            self.layout = {name: number_in(name) for name in self.layout}
            self.slot, here = self.layout["LAUNCHER_TSK_ID"], self.layout["LAUNCHER_PPN"] or 1
        self.cpus = number_in("SLURM_CPUS_PER_TASK") or 1
        mib = number_in("SLURM_MEM_PER_CPU") * self.cpus or number_in("SLURM_MEM_PER_NODE") // here
        self.memory_bytes = mib * 2**20 or None
        is_guarded = self.submission["guards_memory"] and mib
        self.fatal_bytes = mib * 2**20 * here if is_guarded else float("inf")
        # An array's worker is the only child of its batch script.
        is_array = self.submission["mode"] == "array"
        self.cgroup = cgroup_of(os.getppid() if is_array else os.getpid())
        self.node = os.uname().nodename
        # Across the launcher's ssh, the variable is still the first node's.
        if self.submission["mode"] != "tacc":
            self.node = os.environ.get("SLURMD_NODENAME", self.node)
        self.compactor = Compactor(self.submission["number"], self.node)

    def take_tasks(self) -> None:
        with open("tasks.jsonl") as lines:
            read = 0
            for place in claims(self.slot, self.slots, self.submission["count"]):
                line, read = next(itertools.islice(lines, place - read, None)), place + 1
                self.run(json.loads(line))
                if self.is_stopped():
                    return

    def is_stopped(self) -> bool:
        has_failed = self.submission["fail_fast"] and os.path.exists(FAILED)
        return bool(self.signals.stopped_at or has_failed)

    def take_only(self, number: int) -> int:
        with open("tasks.jsonl") as lines:
            line = next(line for line in lines if line.startswith('{"number": %d,' % number))
        exit_status = self.run(json.loads(line))
        return exit_status if self.submission["mode"] == "array" else 0

    def run(self, task: Json) -> int:
        """Its exit status; 1 if it has none."""
        directory = "../../tasks/%d" % task["number"]
        earlier = self.before_requeue(task["number"], directory)
        if earlier is not None or self.is_stopped():
            return 1 if earlier is None else earlier
        if os.path.exists(directory):
            set_aside(directory)
        for tries in itertools.count(1):
            status = self.try_once(task, directory, tries)
            if status["state"] != "failed" or tries > self.submission["retries"]:
                break
            # Move the try aside before recording it, or `follow` would take its failure as final.
            self.record(status, set_aside(directory))
        if status["state"] == "failed" and self.submission["fail_fast"]:
            open(FAILED, "a").close()
        if status["state"] == "succeeded" and self.submission["compact"]:
            self.compactor.add(task["number"], status, directory)
        else:
            self.record(status, directory)
        return 1 if status["state"] == "unfinished" else status["exit_status"]

    def try_once(self, task: Json, directory: str, tries: int) -> Json:
        os.mkdir(directory)
        status = {
            "submission": self.submission["number"],
            "state": "running",
            "node": self.node,
            "slot": self.slot,
            "cpus": self.cpus,
            "memory_bytes": self.memory_bytes,
            "tries": tries,
            "start": time.time(),
        }
        write(directory + "/status.json", json.dumps(status))
        status.update(self.execute(task, directory))
        status["end"] = time.time()
        if self.signals.stopped_the_task(status["exit_status"]):
            # Even with status 0: it may have tidied up and left its work half done.
            status["state"] = "unfinished"
        else:
            status["state"] = "failed" if status["exit_status"] else "succeeded"
        return status

    def record(self, status: Json, directory: str) -> None:
        if status["state"] != "unfinished":
            write(directory + "/exit_status", str(status["exit_status"]))
        write(directory + "/status.json", json.dumps(status))

    def before_requeue(self, number: int, directory: str) -> Optional[int]:
        """The exit status of a task that ended in an earlier attempt of this job."""
        if number in self.compactor.before_requeue:
            return 0
        with contextlib.suppress(OSError, ValueError), open(directory + "/status.json") as file:
            earlier = json.load(file)
            is_ours = earlier["submission"] == self.submission["number"]
            if is_ours and earlier["state"] in ("succeeded", "failed"):
                return int(earlier["exit_status"])
        return None

    def environment(self, task: Json) -> Dict[bytes, bytes]:
        added: Json = {
            MARK: "%s.%d.%d" % (self.node, os.getpid(), task["number"]),
            "EESSI_BOT_TASK": task["number"],
            "PWD": self.submission["work_dir"],
            "SLURM_SUBMIT_DIR": self.submission["work_dir"],
        }
        if self.submission["cards"]:
            added["CUDA_VISIBLE_DEVICES"] = self.submission["cards"][self.slot]
        if "line" in task:
            added.update(self.layout, LAUNCHER_JID=task["number"], **self.submission["variables"])
        return {**os.environb, **{raw(name): raw(str(value)) for name, value in added.items()}}

    def execute(self, task: Json, directory: str) -> Json:
        line = task.get("line", "")
        if ENDS_IN_BACKGROUND.search(line):
            line = ("" if WAITS_ITSELF.search(line) else NOTING_JOBS) + line + AND_WAIT
        words = task.get("argv") or ["bash", "-c", line]
        if self.prefix and "line" in task:
            words = ["sh", "-c", IN_BASH_OR_SH, "sh", line]
        environment = self.environment(task)
        if self.cgroup:
            self.cgroup.start_again()
        kills = self.cgroup.oom_kills() if self.cgroup else 0
        with open(directory + "/stdout", "ab") as out, open(directory + "/stderr", "ab") as err:
            try:
                child = subprocess.Popen(
                    [raw(word) for word in self.prefix + words],
                    cwd=raw(self.submission["work_dir"]),
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,  # a task's `kill 0` must not reach the worker
                )
            except OSError as error:
                err.write(raw("eessi-bot: can't start %s: %s\n" % (words[0], error)))
                return {"exit_status": 127 if isinstance(error, FileNotFoundError) else 126}
        mark = raw(MARK) + b"=" + environment[raw(MARK)]
        record = Record(directory + "/profile.txt", time.time(), has_cgroup=bool(self.cgroup))
        measured = self.measure(child, record, mark)
        if self.cgroup and measured["exit_status"] and self.cgroup.oom_kills() > kills:
            measured["out_of_memory"] = True
        return measured

    def measure(self, child: "subprocess.Popen[bytes]", record: Record, mark: bytes) -> Json:
        origin = time.monotonic()
        # The meter reads all of /proc, so it is not created for a very short task.
        meter: Optional[Meter] = None
        due_s = FIRST_INTERVAL_S
        limit_s = self.submission["task_time_s"] or float("inf")
        warned = out_of_memory = timed_out = False
        # The task stays a zombie for now: its counters can be read, and its id is not reused.
        while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            at_s = time.monotonic() - origin
            if at_s >= due_s:
                meter = meter or Meter(INTERVAL_S, child.pid, mark, self.cgroup)
                meter.interval_s = min(INTERVAL_S, max(FIRST_INTERVAL_S, at_s / 4))
                meter.sample(at_s, record, last=False)
                due_s = meter.due_s
                if record.samples[-1].summed_rss_bytes > self.fatal_bytes:
                    # Before Slurm sees it, and kills the whole job.
                    signal_group(child, signal.SIGKILL)
                    out_of_memory = True
            stopping_s = time.monotonic() - (self.signals.stopped_at or time.monotonic())
            if stopping_s > (KILL_AFTER_S if warned else SIGNAL_LAG_S):
                signal_group(child, signal.SIGKILL if warned else signal.SIGTERM)
                warned = True
            if at_s > limit_s + OVERDUE_KILL_AFTER_S * timed_out:
                signal_group(child, signal.SIGKILL if timed_out else signal.SIGTERM)
                timed_out = True
            self.signals.sleep(min(due_s - at_s, SIGNAL_LAG_S))
        at_s = time.monotonic() - origin + 0.001
        if meter:
            meter.sample(at_s, record, last=True)
            for process in meter.tree.members.values():
                process.close()
        # What it left in the background would take from the next task's slot.
        signal_group(child, signal.SIGKILL)
        _, wait_status, usage = os.wait4(child.pid, 0)
        killed_by = os.WTERMSIG(wait_status) if os.WIFSIGNALED(wait_status) else None
        child.returncode = 128 + killed_by if killed_by else os.WEXITSTATUS(wait_status)

        cpu_s = max(usage.ru_utime + usage.ru_stime, sum(each.cpu_s for each in record.samples))
        peak_bytes = max((each.rss_bytes for each in record.samples), default=0)
        # The kernel's peak misses no spike, but it starts at the size of the worker that forked.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + 1024:
            mapped_files = self.cgroup.most_mapped if self.cgroup else 0
            peak_bytes = max(peak_bytes, usage.ru_maxrss * 1024 - mapped_files)
        if not meter:
            whole = Sample(at_s, at_s, cpu_s, cpu_s / at_s, peak_bytes, 0, 0, None, None)
            record.add(whole)
            record.close()
        return {
            "exit_status": TIMED_OUT if timed_out else child.returncode,
            "timed_out": timed_out,
            "signal": killed_by,
            "out_of_memory": out_of_memory,
            "cpu_s": round(cpu_s, 3),
            "peak_memory_bytes": peak_bytes or None,
        }


if __name__ == "__main__":
    if sys.argv[1] == "only":
        sys.exit(Worker().take_only(int(sys.argv[2])))
    else:
        Worker().take_tasks()
