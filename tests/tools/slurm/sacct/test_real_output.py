"""sacct output of real clusters, against values computed apart from this parser."""

import csv

import pytest

from tests.support.paths import SHARED_DATA
from tools.slurm.sacct.parse import parse_sacct

DATA = SHARED_DATA / "sacct"
NUMBERS = ("elapsed_s", "cpu_efficiency", "mem_efficiency", "max_rss_bytes")

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data/sacct is absent")


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.glob("*.txt")))
def test_a_real_dump_gives_the_derived_values(name):
    with (DATA / "derived.tsv").open() as file:
        expected = [row for row in csv.DictReader(file, delimiter="\t") if row["file"] == name]
    with (DATA / name).open() as file:
        jobs = list(parse_sacct(file, on_problem=lambda *problem: pytest.fail(str(problem))))

    assert [(job.job_id, job.state or "") for job in jobs] == [
        (row["job_id"], row["state"]) for row in expected
    ]
    for job, row in zip(jobs, expected, strict=True):
        wanted = {key: float(row[key]) if row[key] else None for key in NUMBERS}
        found = {key: getattr(job, key) for key in NUMBERS}
        assert found == pytest.approx(wanted, abs=1e-6), job.job_id
