"""The history of a real cluster."""

import io
import json
import secrets
import time

import pytest

from tools.common.errors import BotError
from tools.history.dump import read_dump
from tools.history.filters import Filters
from tools.history.store import HistoryStore
from tools.slurm.states import is_final


@pytest.mark.slow_start
def test_a_build_an_array_a_heterogeneous_job_and_a_requeue_are_collected(site, slurm):
    site.configure(history={"collect": "own", "collect_interval": 6})
    name = f"history-{secrets.token_hex(4)}"
    small = ("--mem=50M", "--time=2", f"--job-name={name}", f"--chdir={site.directory}")

    def submit(*options, script="true"):
        return slurm.run("sbatch", "--parsable", *small, *options, f"--wrap={script}").strip()

    def records(**filters):
        try:
            with HistoryStore(site.jobs_dir / ".state" / "history.sqlite") as store:
                return [job.record for job in store.jobs(Filters(**filters))]
        except BotError:
            return []

    def restart():
        slurm.run("scontrol", "requeuehold", requeued)
        site.wait_until(lambda: state_of(requeued) == "PENDING", "the requeue")
        slurm.run("scontrol", "update", f"JobId={requeued}", "StartTime=now+3")
        slurm.run("scontrol", "release", requeued)

    def state_of(job_id):
        return slurm.run("squeue", "-h", "-j", job_id, "-o", "%T").strip()

    array, het = submit("--array=1-3%1"), submit(":", *small)
    requeued = submit("--requeue", script="[ -e ran ] || { sleep 2; touch ran; sleep 100; }")
    site.wait_until((site.directory / "ran").exists, "the first attempt")
    restart()
    build = site.job_id(site.build(site.open_pr()))

    def all_ended():
        return sum(is_final(job.state) for job in records(name=name)) == 6 and records(builds=True)

    site.wait_until(all_ended, "the job manager to collect them")

    assert sorted((job.job_id, job.state) for job in records(name=name)) == sorted(
        [
            *((f"{array}_{task}", "COMPLETED") for task in (1, 2, 3)),
            *((f"{het}+{part}", "COMPLETED") for part in (0, 1)),
            *((requeued, state) for state in ("REQUEUED", "COMPLETED")),
        ]
    )
    site.stop()
    assert site.run("history", "collect").returncode == 0
    (job,) = json.loads(site.run("history", "jobs", "--job", build, "--format", "json").stdout)
    assert (job["repository"], job["node_type"]) == ("centre/stack", "zen4")


def test_slurms_own_dump_with_commas_reads_like_the_one_with_pipes(slurm, tmp_path):
    words = "sbatch", "--parsable", "--wait", "-N2", "-o/dev/null", "--wrap=srun true"
    job_id = slurm.run(*words).strip()
    while slurm.run("sacct", "-nXPj", job_id, "-oState").strip() != "COMPLETED":
        time.sleep(0.2)
    dump = slurm.run("sacct", "-P", "--delimiter=^", "-j", job_id, "--format=ALL")
    problems = []

    def read(delimiter):
        content = io.BufferedReader(io.BytesIO(dump.replace("^", delimiter).encode()))
        return list(read_dump(content, lambda *said: problems.append(said)))

    assert (read(","), problems) == (read("|"), [])
    assert read(",")[0].nodes == 2
