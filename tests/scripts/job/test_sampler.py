"""The sampler's parts. tests/tools/jobdir/test_batch_script.py runs it whole."""

import ast
import os
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sampler.gpus import Gpus
from sampler.processes import Tree
from sampler.record import MAX_SAMPLES, Record, Sample, thin

from tools.common.bundled import JOB_SCRIPTS
from tools.common.units import MIB
from tools.profile.samples_file import read_samples

BURN = "import time\nwhile time.process_time() < 0.2: pass\n"


def sample(at_s, cores=1.0, rss_bytes=100):
    return Sample(at_s, 1.0, cores, cores, rss_bytes, 3, 5, None, None)


def test_the_syntax_is_that_of_python_3_6():
    for path in (JOB_SCRIPTS / "sampler").glob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 6))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 256), st.integers(0, 2**40)), min_size=1), st.integers(1, 9))
def test_thinning_keeps_peaks_and_totals(rows, most):
    thinned = thin([sample(n + 1, *row) for n, row in enumerate(rows)], most)

    assert len(thinned) <= most
    assert max(s.peak_cores for s in thinned) == max(cores for cores, _ in rows)
    assert max(s.rss_bytes for s in thinned) == max(rss for _, rss in rows)
    assert sum(s.cpu_s for s in thinned) == pytest.approx(sum(cores for cores, _ in rows))


def test_a_long_job_gives_a_bounded_file_that_is_always_up_to_date(tmp_path):
    record = Record(str(tmp_path / "samples"), 1e9)
    for second in range(1, 15_001):
        record.add(sample(second, 64, 999) if second == 77 else sample(second))
    profile = read_samples(tmp_path / "samples")
    record.close()

    assert len(profile.samples) <= MAX_SAMPLES
    assert (profile.duration_s, profile.peak_cores, profile.peak_rss_bytes) == (15_000, 64, 999)
    assert (profile.cpu_seconds, profile.written_bytes) == (pytest.approx(15_063), 75_000)


def test_samples_that_could_not_be_written_are_written_later(tmp_path):
    record = Record(str(tmp_path / "absent" / "samples"), 1e9)
    record.add(sample(1))
    (tmp_path / "absent").mkdir()
    record.add(sample(2))
    record.close()

    assert len(read_samples(tmp_path / "absent" / "samples").samples) == 2


@pytest.mark.parametrize("seen_alive", [False, True])
def test_a_childs_work_is_counted_once(seen_alive):
    child = BURN + "open('/dev/null', 'w').write('x' * 2**24); print(flush=True); input()"
    command = ["bash", "-c", '"$0" -IS -c "$1"; echo; read', sys.executable, child]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        tree = Tree(job.pid, b"NO=MARK")
        job.stdout.readline()
        rounds = [tree.measure()] if seen_alive else []
        job.stdin.write(b"\n")
        job.stdout.readline()
        rounds += [tree.measure(), tree.measure()]

    assert 0.16 <= sum(cpu_s for cpu_s, *_ in rounds) < 0.35
    assert sum(written for *_, written in rounds) // MIB == 16


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, (0.5, 700 * MIB)),
        ({"CUDA_VISIBLE_DEVICES": "1,2"}, (0.8, 600 * MIB)),
        ({"CUDA_VISIBLE_DEVICES": "GPU-aa", "SLURMD_NODENAME": "n1"}, (0.2, 100 * MIB)),
        ({"CUDA_VISIBLE_DEVICES": ""}, (None, None)),
        ({"SLURMD_NODENAME": "n1"}, (None, None)),
    ],
)
def test_only_the_jobs_gpus_count(tmp_path, monkeypatch, environment, expected):
    (tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\necho '0, GPU-aa1, 20, 100\n1, GPU-bb2, 80, 200\n2, GPU-cc3, [N/A], 400'"
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    gpus = Gpus(environment, pace=1000)
    gpus.measure()
    gpus.program = None  # one question is enough
    while gpus.query:
        time.sleep(0.01)
        gpus.measure()

    assert gpus.measure() == expected


def test_a_hanging_nvidia_smi_holds_nothing_up(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nexec sleep 600")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    gpus = Gpus({}, pace=0)

    assert [gpus.measure(), gpus.measure()] == [(None, None)] * 2
    gpus.close()
    gpus.query.communicate()
