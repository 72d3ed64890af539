"""Turns the output of `sacct -P`, Slurm 20.11 to 25.11, into one record per attempt at a job."""

import re
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

from tools.slurm.record import LIVE_STATES, JobRecord
from tools.slurm.sacct import cells
from tools.slurm.sacct.rows import JOB_ID, Table

# For `sacct --parsable2 --noconvert --delimiter=DELIMITER --format=FIELDS`. Free text comes last.
FIELDS = (
    "JobID",
    "JobIDRaw",
    "Cluster",
    "User",
    "Account",
    "Partition",
    "QOS",
    "State",
    "ExitCode",
    "Submit",
    "Start",
    "End",
    "ElapsedRaw",
    "Timelimit",
    "AllocCPUS",
    "ReqCPUS",
    "NNodes",
    "NTasks",
    "NodeList",
    "ReqMem",
    "ReqTRES",
    "AllocTRES",
    "TotalCPU",
    "MaxRSS",
    "TRESUsageInTot",
    "JobName",
    "WorkDir",
)
DELIMITER = "^|~"

# The columns that are read, in groups that are each fetched from a row with one call.
_LABELS = "jobidraw cluster jobname user account partition qos state exitcode nodelist workdir"
_TIMES = "submit start end elapsedraw elapsed timelimitraw timelimit"
_GRANT = "alloctres reqtres alloccpus ncpus reqcpus nnodes allocnodes reqnodes reqmem"
_USAGE = "state maxrss ntasks tresusageintot totalcpu usercpu systemcpu elapsedraw elapsed"
_READ = frozenset(f"jobid {_LABELS} {_TIMES} {_GRANT} {_USAGE}".split())

_MIG = re.compile(r"\dg\.\d+gb")
_NO_TIME = frozenset({"", "00:00:00", "00:00.000"})


def parse_sacct(
    lines: Iterable[str],
    *,
    delimiter: str = "|",
    on_problem: Callable[[int, str], None] | None = None,
    keep_text: bool = False,
) -> Iterator[JobRecord]:
    """Read a header and the rows under it, with any choice of columns that includes a job id.

    A row that can't be read is left out and given to `on_problem`, as its line number and what
    is wrong. A step without its job is left out in silence. Times that are not Unix times are
    taken to be in this machine's time zone. With `keep_text`, `extra` has every column.
    """
    numbered = enumerate(lines, start=1)
    header = next((line for _, line in numbered if line.strip() and line[:7] != "sacct: "), None)
    if header is None:
        return
    table = Table(header, delimiter)
    reader, width, id_at = _Reader(table, keep_text), table.width, table.id_at
    for number, row in table.rows(numbered):
        try:
            if len(row) != width:
                raise ValueError(f"expected {width} fields, found {len(row)}")
            job_id, dot, _ = row[id_at].partition(".")
            if dot and "[" not in job_id and reader.is_reading(job_id):
                reader.add_step(row)
            elif JOB_ID.fullmatch(row[id_at]):
                if record := reader.finish():
                    yield record
                reader.begin(row)
            elif not (dot and JOB_ID.fullmatch(job_id)) and row != table.titles:
                raise ValueError(f"{row[id_at][:40]!r} is not a job id")
        except ValueError as error:
            if on_problem:
                on_problem(number, str(error))
            # If that was the job's next attempt, the steps to come are not this attempt's.
            if len(row) > id_at and reader.is_reading(row[id_at]) and (record := reader.finish()):
                yield record
    if record := reader.finish():
        yield record


class _Reader:
    """Builds one record at a time, from a job's row and the rows of its steps."""

    def __init__(self, table: Table, keep_text: bool) -> None:
        def getter(names: str) -> Callable[[list[str]], tuple[str, ...]]:
            # An absent column reads the empty cell that is appended to each row.
            return itemgetter(*(table.columns.get(name, -1) for name in names.split()))

        self._labels, self._times = getter(_LABELS), getter(_TIMES)
        self._grant, self._usage = getter(_GRANT), getter(_USAGE)
        self._id_at = table.id_at
        self._further = [
            (table.titles[at], at)
            for name, at in table.columns.items()
            if name and (keep_text or name not in _READ)
        ]
        self._job: JobRecord | None = None
        self._job_row: list[str] = []
        self._largest_step: list[str] = []

    def is_reading(self, job_id: str) -> bool:
        return self._job is not None and self._job.job_id == job_id

    def begin(self, row: list[str]) -> None:
        row.append("")
        raw_id, cluster, name, user, account, partition, qos, state, code, nodes, work_dir = (
            self._labels(row)
        )
        job = JobRecord(
            job_id=row[self._id_at],
            job_id_raw=raw_id or None,
            cluster=cluster or None,
            name=name or None,
            user=user or None,
            account=account or None,
            partition=partition or None,
            qos=qos or None,
            work_dir=work_dir or None,
        )
        job.state, job.cancelled_by = cells.state(state)
        if job.state not in LIVE_STATES:
            job.exit_status, job.exit_signal = cells.exit_code(code)
        self._read_times(job, row)
        self._read_grant(job, row)
        if nodes != "None assigned":
            job.node_list = nodes or None
        elif job.start == job.end:  # how Slurm before 22.05 shows a job that never started
            job.start = None
        _, max_rss, _, usage, total, in_user, in_system, _, _ = self._usage(row)
        job.cpu_used_s = _cpu_time(total, in_user, in_system)
        if max_rss or usage:  # before 21.08, a job started by a bare srun could be a single row
            self._add_usage(job, row, add_times=False)
        self._job, self._job_row, self._largest_step = job, row, row

    def add_step(self, row: list[str]) -> None:
        job = self._job
        assert job
        row.append("")
        peak = job.peak_memory_bytes
        self._add_usage(job, row, add_times=True)
        if self._largest_step is self._job_row or job.peak_memory_bytes != peak:
            self._largest_step = row

    def finish(self) -> JobRecord | None:
        job, self._job = self._job, None
        if job is None:
            return None
        if not job.cpu_used_s and job.max_rss_bytes is None:
            job.cpu_used_s = None  # nothing was gathered
        if not job.gpu_used_s and _MIG.search(job.gpu_type or ""):
            job.gpu_used_s = None  # Slurm writes 0, since it does not measure a slice
        # Columns about usage, such as MaxVMSize, are filled only on steps.
        row, step = self._job_row, self._largest_step
        job.extra = {title: row[at] or step[at] for title, at in self._further}
        return job

    def _read_times(self, job: JobRecord, row: list[str]) -> None:
        submit, start, end, elapsed_raw, elapsed, limit_raw, limit = self._times(row)
        job.submit = cells.timestamp(submit)
        job.start = cells.timestamp(start)
        job.end = cells.timestamp(end)
        job.elapsed_s = cells.elapsed(elapsed_raw, elapsed)
        job.time_limit_s = cells.time_limit(limit_raw, limit)
        if job.start is None:
            return
        # Local times repeat for an hour in autumn. Where the first pass can't be, it's the second.
        early = job.submit is not None and job.start < job.submit
        if early or (job.end and job.end - job.start - 3600 == job.elapsed_s):
            job.start = cells.timestamp(start, fold=1) or job.start
        if job.end and job.end - job.start + 3600 == job.elapsed_s:
            job.end = cells.timestamp(end, fold=1)

    def _read_grant(self, job: JobRecord, row: list[str]) -> None:
        allocated, asked, alloc_cpus, ncpus, req_cpus, nnodes, alloc_nodes, req_nodes, req_mem = (
            self._grant(row)
        )
        count, granted = cells.count, cells.resources(allocated)
        job.cpus = count(alloc_cpus) or count(ncpus) or granted.cpus or count(req_cpus) or None
        job.nodes = count(nnodes) or count(alloc_nodes) or granted.nodes or count(req_nodes) or None
        job.memory_bytes = granted.memory_bytes or cells.requested_memory(
            req_mem, job.cpus, job.nodes
        )
        gpus = granted if allocated else cells.resources(asked)
        job.gpus, job.gpu_type = gpus.gpus, gpus.gpu_type

    def _add_usage(self, job: JobRecord, row: list[str], *, add_times: bool) -> None:
        state, max_rss, tasks, usage, total, in_user, in_system, elapsed_raw, elapsed = self._usage(
            row
        )
        if state == "OUT_OF_MEMORY":
            job.step_out_of_memory = True
        rss = cells.amount(max_rss) if max_rss else None
        if rss and rss > (job.max_rss_bytes or 0):  # zero means that it was never sampled
            job.max_rss_bytes = rss
        memory = cells.amount(cells.usage(usage, "mem")) if usage else None
        memory = memory or (rss or 0) * (cells.count(tasks) or 1)
        if memory > (job.peak_memory_bytes or 0):
            job.peak_memory_bytes = memory
        if not usage or not add_times:
            return
        # The job's TotalCPU sums those of its steps, which some 25.05 sites leave at zero.
        if total in _NO_TIME and in_user in _NO_TIME and in_system in _NO_TIME:
            cpu = cells.usage(usage, "cpu")
            if cpu not in _NO_TIME:
                job.cpu_used_s = (job.cpu_used_s or 0) + (cells.duration(cpu) or 0)
        if "gres/gpu" in usage:
            _add_gpu_usage(job, usage, cells.elapsed(elapsed_raw, elapsed))


def _cpu_time(total: str, in_user: str, in_system: str) -> float | None:
    if total:
        return cells.duration(total)
    user_s, system_s = cells.duration(in_user), cells.duration(in_system)
    return None if user_s is None else user_s + (system_s or 0)


def _add_gpu_usage(job: JobRecord, usage: str, elapsed_s: int | None) -> None:
    percent = cells.count(cells.usage(usage, "gres/gpuutil"))
    if percent is not None and elapsed_s is not None:
        job.gpu_used_s = (job.gpu_used_s or 0) + percent / 100 * elapsed_s
    if memory := cells.amount(cells.usage(usage, "gres/gpumem")):
        job.gpu_memory_bytes = max(job.gpu_memory_bytes or 0, memory)
