"""`data/two-nodes.h5` is from Slurm 22.05: 3 s on one core with 100 MiB in the batch step, then
4 s with 60 MiB in a task on each of two nodes, then 1 s of sleep."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from tools.common.units import KIB, MIB
from tools.profile.hdf5 import read_hdf5

REAL = Path(__file__).parent / "data" / "two-nodes.h5"
ROW = [(name, "f8") for name in ("ElapsedTime", "EpochTime", "CPUTime", "RSS", "ReadMB", "WriteMB")]
BATCH = "Steps/batch/Nodes/n1/Tasks/0"


def table(start, cpu_s, rss_kib, every_s=1):
    ends = [every_s * (n + 1) for n in range(len(cpu_s))]
    rows = [(at, start + at, cpu, rss_kib, 1, 2) for at, cpu in zip(ends, cpu_s, strict=True)]
    return np.array(rows, dtype=ROW)


def read(tmp_path, tables):
    with h5py.File(tmp_path / "job.h5", "w") as file:
        file.update(tables)
    return read_hdf5(tmp_path / "job.h5")


def test_steps_and_nodes_are_summed_on_one_time_line():
    profile = read_hdf5(REAL)

    assert (profile.source, profile.started_at, profile.duration_s) == ("slurm", 1798171529, 8)
    assert [round(sample.cores) for sample in profile.samples] == [1, 1, 1, 2, 2, 2, 2, 0]
    assert profile.peak_rss_bytes == (69464 + 69636 + 12416) * KIB
    assert profile.cpu_seconds == pytest.approx(10.26, rel=0.02)  # by the tasks' own clocks


def test_tasks_sampled_at_different_moments_add_up(tmp_path):
    step = table(1015, [60, 60], 50, every_s=30)
    profile = read(
        tmp_path, {BATCH: table(1000, [30] * 3, 100, every_s=30), "Steps/0/Nodes/n1/Tasks/0": step}
    )

    assert [sample.cores for sample in profile.samples] == [1, 3, 3, 3, 3, 1]
    assert (profile.peak_rss_bytes, profile.written_bytes) == (150 * KIB, 10 * MIB)


def test_a_requeued_job_gives_its_last_attempt(tmp_path):
    later = "Steps/batch/Nodes/n2/Tasks/0"
    profile = read(tmp_path, {BATCH: table(1000, [1] * 9, 900), later: table(1200, [1] * 4, 100)})

    assert (profile.started_at, profile.duration_s, profile.peak_rss_bytes) == (1200, 4, 100 * KIB)


def test_a_long_job_is_thinned_and_keeps_its_peak(tmp_path):
    rows = table(1000, [2] * 20_000, 100)
    rows["RSS"][12_345] = 999
    profile = read(tmp_path, {BATCH: rows})

    assert len(profile.samples) <= 4000
    assert (profile.peak_rss_bytes, profile.cpu_seconds) == (999 * KIB, pytest.approx(40_000))


def test_a_job_without_rows_is_too_short(tmp_path):
    assert read(tmp_path, {BATCH: table(1000, [], 0)}).too_short


def test_bad_rows_and_tables_are_left_out(tmp_path):
    profile = read(
        tmp_path,
        {
            BATCH: table(1000, [1, np.nan, -5, np.inf, 1], 100),
            "Steps/0/Nodes/n1/Tasks/0": np.zeros((3, 3)),
            "Steps/1/Nodes": "not a group",
        },
    )

    assert (profile.cpu_seconds, profile.duration_s) == (2, 5)


def test_other_files_are_not_followed(tmp_path):
    rows = table(1000, [1] * 4, 100)
    (tmp_path / "raw").write_bytes(rows.tobytes())
    with h5py.File(tmp_path / "job.h5", "w") as file:
        file["Steps/0"] = h5py.ExternalLink(REAL, "Steps/0")
        file.create_dataset(BATCH, (4,), ROW, external=[(tmp_path / "raw", 0, rows.nbytes)])
    (tmp_path / "link.h5").symlink_to(REAL)

    assert read_hdf5(tmp_path / "job.h5").samples == ()
    assert read_hdf5(tmp_path / "link.h5") is None


def test_a_table_that_claims_terabytes_gives_its_beginning(tmp_path):
    with h5py.File(tmp_path / "job.h5", "w") as file:
        file.create_dataset(BATCH, (2**40,), ROW, chunks=(4096,))[:4] = table(1000, [1] * 4, 100)

    assert read_hdf5(tmp_path / "job.h5").cpu_seconds == 4


def test_a_truncated_file_is_no_profile(tmp_path):
    (tmp_path / "job.h5").write_bytes(REAL.read_bytes()[:9000])

    assert read_hdf5(tmp_path / "job.h5") is None
