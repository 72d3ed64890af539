"""Which job is meant."""

import re
from pathlib import PurePath
from typing import NamedTuple

from tools.common.errors import BotError
from tools.slurm.record import JobRecord
from tools.slurm.sacct.rows import JOB_ID

# Slurm takes 0, and numbers that overflow, to mean every job or another one.
_MAX_ID = 2**32 - 3


class JobId(NamedTuple):
    text: str
    # Empty for the host's own.
    cluster: str = ""

    def __str__(self) -> str:
        return f"{self.text};{self.cluster}" if self.cluster else self.text

    @property
    def parent(self) -> str:
        return JobRecord(self.text).parent_id

    def covers(self, record: JobRecord) -> bool:
        """Whether the record is this job, a part of it, or a range of tasks that has it."""
        if self.text in (record.job_id, record.parent_id, record.job_id_raw):
            return True
        if self.parent != record.parent_id:
            return False
        ours, theirs = JobRecord(self.text), record
        if theirs.array_task is not None:
            ours, theirs = theirs, ours
        if ours.array_task is None:
            return bool(ours.task_ranges and theirs.task_ranges)
        return any(ours.array_task in tasks for tasks in theirs.task_ranges or ())


def parse_job_id(given: str | int, cluster: str | None = None) -> JobId:
    """Also takes what `sbatch --parsable` prints."""
    text, _, named = str(given).strip().partition(";")
    job = JobId(re.sub(r"(?<![0-9])0+(?=[0-9])", "", text), cluster or named)
    if not JOB_ID.fullmatch(job.text) or not 0 < int(job.parent) <= _MAX_ID:
        raise BotError(
            f"{str(given)[:60]!r} is not a job id.",
            "Ids look like `123`, `123_4` for an array task, or `123+1` for a component.",
        )
    if job.cluster == "all" or not re.fullmatch(r"[\w.-]*", job.cluster):
        raise BotError(f"{job.cluster[:60]!r} is not the name of one cluster.")
    return job


def ids_in_name(name: str) -> list[str]:
    """The ids that the name of a log may hold. Anything else stays as it is."""
    if ";" in name or not re.search(r"\.[A-Za-z]\w*$", name):
        return [name]
    file = re.sub(f"_{_MAX_ID + 1}", "", PurePath(name).name)  # `%a` outside an array
    if default := re.fullmatch(r"slurm-([0-9]+(?:_[0-9]+)?)\.\w+", file):
        return [default[1]]
    found = re.findall(r"(?<![0-9])(?=([0-9]+_[0-9]+))", file) + re.findall("[0-9]+", file)
    return [e for e in dict.fromkeys(found) if 0 < int(e.partition("_")[0]) <= _MAX_ID] or [name]
