"""How the sampler counts memory. tests/vm has it on real cgroups."""

import subprocess
import sys

import pytest
from sampler.cgroup import Cgroup
from sampler.pages import Pages
from sampler.processes import Tree

from tools.common.units import MIB

V2 = "0::/system.slice/slurmstepd.scope/"
V1 = "5:cpu,cpuacct:/other\n4:memory:/slurm/uid_1000/"
FORKS = """import os, sys
held = bytearray(b"x") * (100 << 20)
wake, waking = os.pipe()
for _ in range(6):
    if not os.fork():
        os.read(wake, 1)
        held[::4096] = bytes(len(held[::4096]))
        print(flush=True)
        os.close(waking), os.read(wake, 1), os._exit(0)
print(flush=True)
input(), os.write(waking, b"x"), sys.stdin.read(), os.write(waking, b"x" * 6)
"""


def fill(directory, anon=0, shmem=0, cache=0, peak=0):
    """In MiB, and in the files of the directory's version."""
    directory.mkdir(parents=True, exist_ok=True)
    if "memory" in directory.parts:
        stat = {"total_rss": anon, "total_active_anon": anon, "total_inactive_anon": shmem}
        names = "usage_in_bytes", "max_usage_in_bytes"
    else:
        stat, names = {"anon": anon, "file": cache + shmem, "shmem": shmem}, ("current", "peak")
    (directory / "memory.stat").write_text("".join(f"{k} {v * MIB}\n" for k, v in stat.items()))
    for name, mib in zip(names, (anon + shmem + cache, peak or anon + shmem + cache), strict=True):
        (directory / f"memory.{name}").write_text(f"{mib * MIB}\n")


@pytest.mark.parametrize(
    ("own", "path", "scope"),
    [
        (V2, "job_1/step_batch/user/task_0", "job_1"),
        (V2, "sEK8Z6QH4M0100/step_batch/user/task_0", "sEK8Z6QH4M0100"),
        (V2, "job_1/step_0/user/task_3", "job_1/step_0/user/task_3"),
        (V2, "job_1/step_0/user/task_special", None),
        (V2, "session-4.scope", None),
        (V1, "job_1/step_batch/task_0", "job_1"),
        (V1, "job_1/step_2/task_1", "job_1/step_2/task_1"),
    ],
)
def test_a_cgroup_counts_anonymous_and_shared_memory_if_it_is_the_jobs_own(
    tmp_path, own, path, scope
):
    top = tmp_path / ("memory" if own is V1 else "") / own.rpartition(":/")[2]
    fill(top / path, anon=1)
    fill(top / (scope or path), anon=200, shmem=400, cache=1000)

    cgroup = Cgroup.of_slurm_task(f"{own}{path}\n".encode(), str(tmp_path))

    assert (cgroup and cgroup.measure(0) / MIB) == (scope and 600)


@pytest.mark.parametrize(("written", "expected"), [(0, 850), (300, 550), (5000, 100)])
def test_a_peak_between_samples_counts_unless_it_may_have_been_page_cache(
    tmp_path, written, expected
):
    fill(tmp_path, anon=100, cache=50)
    cgroup = Cgroup(str(tmp_path))

    fill(tmp_path, anon=100, cache=50, peak=900)

    assert [cgroup.measure(written * MIB) / MIB for _ in range(2)] == [expected, 100]


@pytest.mark.parametrize("has_smaps", [True, False])
def test_without_a_cgroup_a_shared_page_counts_once(has_smaps):
    command = [sys.executable, "-IS", "-c", FORKS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        tree, pages = Tree(job.pid, b"NO=MARK"), Pages()
        pages.budget.has_credit = lambda: has_smaps

        def measure():
            job.stdout.readline()
            *_, (_, summed, _, _) = tree.measure(), tree.measure()
            return pages.measure(tree.members) / MIB, summed / MIB

        once, summed = measure()
        job.stdin.write(b"\n")
        after_a_copy, _ = measure()

    assert 100 < once < 125 and summed > 700
    assert not has_smaps or 200 < after_a_copy < 225
