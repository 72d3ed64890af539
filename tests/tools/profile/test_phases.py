import shutil
from pathlib import Path

import pytest

from tools.model import EasyconfigUsage, JobFiles
from tools.profile.model import Granted, Mark, Profile, Sample
from tools.profile.phases import (
    Position,
    SerialStretch,
    by_easyconfig,
    last_position,
    longest_serial_stretch,
    position,
)
from tools.profile.samples_file import read_samples
from tools.profile.sources import ProfileFiles

HEAD = "eessi-bot-samples 1\nstart 1000\n"
RUNNING = HEAD + (
    "easyconfig 0.5 Big-1.eb\nstep 0.6 building\n"
    "sample 1 4 4 900 0 0 - -\nsample 2 4 4 800 0 0 - -\n"
    "end 2.1 completed\neasyconfig 2.1 Brief-1.eb\nend 2.2 failed\n"
    "easyconfig 2.5 Small-1.eb\nstep 2.75 testing\n"
    "sample 3 1 1 10 0 0 - -\nsample 4 1 1 20 0 0 - -\n"
)


@pytest.fixture
def files(tmp_path):
    return JobFiles(tmp_path, "42")


def read(files, content, **more):
    files.samples.write_text(content)
    return ProfileFiles(files.samples, files.hdf5, Granted(4, 1000), **more).read()


def test_a_running_job_is_read_by_easyconfig(files):
    found = read(files, RUNNING + "sample 5 1 1 99")

    assert tuple(by_easyconfig(found)) == (
        EasyconfigUsage("Big-1.eb", 1.6, pytest.approx(6.1 / 1.6), 900, "completed", "building"),
        EasyconfigUsage("Brief-1.eb", 0.1, None, None, "failed", "starting"),
        EasyconfigUsage("Small-1.eb", 1.5, 1, 20, "unfinished", "testing"),
    )
    assert last_position(found) == Position("Small-1.eb", "testing", 1002.75)
    assert longest_serial_stretch(found) == SerialStretch(2, "Small-1.eb", "testing")


def test_one_easyconfig_can_be_cut_out_of_a_job(files):
    found = read(files, RUNNING, easyconfig="Small-1.eb")

    assert by_easyconfig(found) == by_easyconfig(read(files, RUNNING))[-1:]
    assert (found.marks[0].at_s, found.peak_rss_bytes) == (0, 20)
    assert read(files, RUNNING, easyconfig="Other.eb") is None


def test_a_job_too_short_to_sample_still_has_its_easyconfigs(files):
    found = read(files, HEAD + "easyconfig 1 A.eb\nstep 1.5 building\nend 2 failed\n")

    assert tuple(by_easyconfig(found)) == (
        EasyconfigUsage("A.eb", 1, None, None, "failed", "building"),
    )
    assert (last_position(found), longest_serial_stretch(found)) == (None, None)
    assert read(files, HEAD) is None


def test_marks_are_laid_over_slurms_profile_by_their_time(files):
    shutil.copy(Path(__file__).parent / "data" / "two-nodes.h5", files.hdf5)
    found = read(
        files,
        "eessi-bot-samples 1\nstart 1798171531\n"  # 2 s after Slurm's start
        "easyconfig 1 A.eb\nend 5 completed\n",
        slurm_first=True,
    )

    assert found.source == "slurm"
    assert [mark.at_s for mark in found.marks] == [3, 7]
    assert round(by_easyconfig(found)[0].cores) == 2


def test_slurms_samples_beside_a_boundary_count_for_neither_side():
    # The row at 4 s was really taken at 4.9 s.
    memory = (10, 20, 10, 900, 900, 800, 800)
    samples = tuple(Sample(n + 1, 1, rss) for n, rss in enumerate(memory))
    marks = (Mark(0, "easyconfig", "A.eb"), Mark(4.2, "easyconfig", "B.eb"))

    assert [u.peak_rss_bytes for u in by_easyconfig(Profile("slurm", 0, samples, marks))] == [
        20,
        800,
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", None),
        (HEAD, None),
        (RUNNING, Position("Small-1.eb", "testing", 1002.75)),
        (RUNNING + "end 5 compl", Position("Small-1.eb", "testing", 1002.75)),
        (RUNNING + "end 5 completed\nstep 6 building\n", None),
        (RUNNING + "easyconfig 5 Next.eb\n", Position("Next.eb", "starting", 1005)),
    ],
)
def test_the_position(files, content, expected):
    files.samples.write_text(content)

    assert position(files.samples) == expected


@pytest.mark.parametrize(
    "line",
    [
        "easyconfig 9 <b>@all.eb",
        f"easyconfig 9 {'x' * 200}.eb",
        "easyconfig nan A.eb",
        "easyconfig 1 Earlier.eb",
        "step 9 bot: build",
        "end 9 well",
    ],
)
def test_a_mark_that_the_job_forged_is_checked_too(files, line):
    files.samples.write_text(f"{RUNNING}{line}\n")

    assert read_samples(files.samples).marks[-1] == Mark(2.75, "step", "testing")


def with_cores(cores, marks=()):
    return Profile("sampler", 0, tuple(Sample(n + 1, c, 1) for n, c in enumerate(cores)), marks)


def test_a_serial_stretch_survives_a_blip_but_not_real_parallel_work():
    cores = [8] * 5 + [1] * 100 + [4] + [0.2] * 50 + [8] * 20 + [1] * 120

    assert longest_serial_stretch(with_cores(cores)) == SerialStretch(151, None, None)
    assert longest_serial_stretch(with_cores([8] * 9)) is None


def test_a_serial_stretch_is_not_blamed_on_one_of_many():
    marks = tuple(Mark(3 * n, "easyconfig", f"P-{n}.eb") for n in range(3))

    assert longest_serial_stretch(with_cores([1] * 9, marks)) == SerialStretch(9, None, None)
