"""What a submission's directory needs for its job to run, with nothing installed on the nodes."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS
from tools.jobdir.sampler import write_sampler
from tools.runs.directory import Submission, write_tasks
from tools.runs.task_list import Task
from tools.slurm.options import parse_options, value_of

# Slurm names a job after its script.
SCRIPT = "eessi-bot-run"


def write_batch_script(
    directory: Path, submission: Submission, tasks: Sequence[Task], local_slots: int
) -> Path:
    write_tasks(directory, tasks)
    write_sampler(directory / "sampler.py")
    for name in ("run-worker.sh", "run_worker.py"):
        safe_files.write(directory / name, (JOB_SCRIPTS / name).read_bytes())
    if submission.mode == "tacc":
        # The launcher evaluates its lines, so they hold nothing but a number.
        jobs = "".join(f"bash run-worker.sh only {task.number}\n" for task in tasks)
        safe_files.write(directory / "launcher-jobs", jobs.encode())
    options = parse_options(submission.options, "the run")
    lines = [
        "#!/bin/bash",
        f"run_mode={submission.mode}",
        f"run_count={submission.count}",
        f"run_local_slots={local_slots}",
        f"run_gpus={shlex.quote(value_of(options, 'gpus-per-task') or '')}",
        f"run_container={shlex.join(submission.prefix[:1])}",
        "",
        (JOB_SCRIPTS / "run-job.sh").read_text(),
    ]
    safe_files.write(directory / SCRIPT, os.fsencode("\n".join(lines)), 0o755)
    return directory / SCRIPT
