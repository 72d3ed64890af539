"""What the original bot leaves behind: job directories, links, comments and jobs in the queue."""

import itertools
import uuid
from dataclasses import dataclass
from pathlib import Path

_IDS = itertools.count(90_000_001)
_ROWS = {
    "submitted": "job id `{id}` awaits release by job manager",
    "released": "job awaits launch by Slurm scheduler",
    "running": "job `{id}` is running",
    "finished": "SUCCESS",
}
_JOB = """#!/bin/bash
{work}
printf '[RESULT]\\ncomment_description = built\\nstatus = SUCCESS\\n' >_bot_job$SLURM_JOB_ID.result
"""


@dataclass
class OriginalJob:
    id: str
    directory: Path
    link: Path
    comment: object

    @property
    def statuses(self):
        lines = self.comment.body.partition("|date|")[2].splitlines()[2:]
        return [line.split("|")[2] for line in lines]

    def write_metadata(self, repo, number, comment_id):
        (self.directory / f"_bot_job{self.id}.metadata").write_text(
            f"[PR]\nrepo = {repo}\npr_number = {number}\npr_comment_id = {comment_id}\n"
            "job_owner = maintainer\n"
        )


class OriginalBot:
    def __init__(self, site):
        self.site = site
        self.ids_dir = site.directory / "ids"
        site.configure(job_manager={"job_ids_dir": self.ids_dir, "poll_interval": 1})

    def finished(self, pr, listed="finished", rows=tuple(_ROWS), **options):
        """A successful job that Slurm has long forgotten."""
        job = self._job(pr, lambda _: str(next(_IDS)), listed, rows, **options)
        (job.directory / f"_bot_job{job.id}.result").write_text(
            "[RESULT]\ncomment_description = built\nstatus = SUCCESS\n"
            "artefacts =\n    eessi-2025.06-software-1756113243.tar.gz\n"
        )
        return job

    def submitted(self, pr, *sbatch, work="true", listed=None, rows=("submitted",)):
        """A real job. By default the original's manager has not seen it."""

        def submit(directory):
            script = directory / "job.sh"
            script.write_text(_JOB.format(work=work))
            name = self.site.settings["buildenv"].get("job_name", "eessi-bot")
            command = ["sbatch", "--parsable", "--mem=50M", f"--job-name={name}"]
            command += [f"--chdir={directory}", *sbatch, script]
            return self.site.slurm.run(*command).strip().partition(";")[0]

        return self._job(pr, submit, listed, rows)

    def _job(self, pr, submit, listed, rows, month="2025.08", legacy=False):
        pull = self.site.jobs_dir / month / f"pr_{pr.number}"
        arch = "linux_x86_64_amd_zen4" if legacy else "x86_64/amd/zen4"
        directory = pull / f"event_{uuid.uuid4()}" / "run_000" / arch / "default"
        (directory / "cfg").mkdir(parents=True)
        (directory / "cfg" / "job.cfg").write_text(
            "[repository]\nrepo_id = default\n\n[architecture]\n"
            + ("" if legacy else "node_type = zen4\n")
            + "software_subdir = x86_64/amd/zen4\nos_type = linux\naccelerator = \n"
        )
        (directory / ".git").mkdir()
        (directory / ".git" / "config").write_text(
            f'[remote "origin"]\n\turl = https://github.com/{pr.repo.full_name}\n'
        )
        job_id = submit(directory)
        (pull / job_id).symlink_to(directory)
        if listed:
            (self.ids_dir / listed).mkdir(parents=True, exist_ok=True)
            (self.ids_dir / listed / job_id).symlink_to(directory)
        lines = [
            "New job on instance `old` for repository `default`",
            "Building on: `amd-zen4`",
            "Building for: `x86_64/amd/zen4`",
            f"Job dir: `{pull / job_id}`",
            "|date|job status|comment|",
            "|----------|----------|------------------------|",
            *(f"|Aug 25 09:14:03 UTC 2025|{row}|{_ROWS[row].format(id=job_id)}|" for row in rows),
        ]
        comment = pr.comment("\n".join(lines), by=self.site.github.bot_login, is_bot=True)
        job = OriginalJob(job_id, directory, pull / job_id, comment)
        job.write_metadata(pr.repo.full_name, pr.number, comment.id)
        return job
