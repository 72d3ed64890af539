"""How the sampler finds EasyBuild's progress in a job's output, and keeps it."""

import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from sampler.output import CHUNK_BYTES, MAX_LINE_BYTES, Messages, Output
from sampler.output import STEPS as STEP_NAMES
from sampler.record import MAX_EASYCONFIGS, MAX_SAMPLES, MAX_STEPS, Mark, Record, Sample

from tools.common.units import MIB
from tools.profile.model import STEPS
from tools.profile.phases import by_easyconfig, position
from tools.profile.samples_file import read_samples

BEGIN = b"== processing EasyBuild easyconfig /ecs/%s.eb\n"
COMPLETED = b"== COMPLETED: Installation ended successfully (took 2 secs)\n"
LOG = (
    b"== Old/1.0 is already installed (module found), skipping\n"
    b"== building...\n"
    b"== processing EasyBuild easyconfig /ecs/zlib-1.3.eb\r\n"
    b"== building and installing zlib/1.3...\n"
    b"== configuring [skipped]\n"
    b"50 %\r\x1b[2K== building\x1b[33m...\x1b[0m\n"
    b"  >> echo == testing...\n"
    b"== ... (took < 1 sec)\n"
    b"== installing extension six 1.0 (1/2)...\n"
    b"== COMPLETED: Installation ended successfully (took 2 secs)\n"
    b"== processing EasyBuild easyconfig \n/a/long/pa\nth/App-2.e\nb\n"
    b"== taking care of extensions...\n"
    b"== FAILED: Installation ended unsuccessfully: shell command 'make ...' failed\n"
    b"== FAILED: Installation ended unsuccessfully: said again by a check\n"
)


def found(*pieces):
    messages = Messages()
    for piece in pieces:
        messages.feed(piece)
    return messages.found


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.integers(1, len(LOG)))
def test_progress_is_found_however_the_output_is_cut(size):
    assert found(*(LOG[at : at + size] for at in range(0, len(LOG), size))) == [
        ("easyconfig", "zlib-1.3.eb"),
        ("step", "building"),
        ("end", "completed"),
        ("easyconfig", "App-2.eb"),
        ("step", "installing extensions"),
        ("end", "failed"),
    ]


def test_the_reader_knows_the_samplers_steps():
    assert set(STEP_NAMES.values()) == set(STEPS)


@pytest.mark.parametrize("colour", [False, True])
def test_a_path_is_put_together_wherever_rich_wraps_it(colour):
    name = "SciPy-bundle-2024.05-gfbf-2024a.eb"
    for length in range(170):
        console = Console(file=io.StringIO(), width=80, force_terminal=colour)
        console.print(f"== processing EasyBuild easyconfig /a b/{'d' * length}/{name}")

        assert found(console.file.getvalue().encode()) == [("easyconfig", name)]


def test_any_name_becomes_a_harmless_one():
    odd = b"== processing EasyBuild easyconfig /no-suffix\n== building...\n"
    marks = found(BEGIN % b"<b>@a|`\xff", BEGIN % (b"x" * 999), BEGIN % b"", odd)

    assert [text for tag, text in marks if tag == "easyconfig"] == [
        "_b__a___.eb",
        "x" * 120 + ".eb",
        "unnamed.eb",
        "no-suffix.eb",
    ]


def test_a_killed_easybuild_ends_with_the_script_that_ran_it():
    ended = b"eessi-bot: bot/build.sh ended with exit status 137\n"

    assert found(BEGIN % b"A", ended)[1:] == [("end", "unfinished")]


def test_an_endless_line_takes_no_memory():
    messages = Messages()
    for _ in range(100):
        messages.feed(b"x" * CHUNK_BYTES)

    assert len(messages.rest) <= MAX_LINE_BYTES


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log"
    path.touch()
    output = Output(str(path), 0)
    with path.open("ab", buffering=0) as file:
        yield file, output
    os.close(output.descriptor)


def test_of_a_flood_the_beginning_and_the_end_are_read(log):
    file, output = log
    output.credit_s = 0.001
    file.write(BEGIN % b"A")
    file.truncate(2**36)
    file.write(b"\n" + COMPLETED)

    assert output.news(last=True) == [("easyconfig", "A.eb"), ("end", "completed")]


def test_an_output_that_was_emptied_is_read_from_its_start(log):
    file, output = log
    file.write(b"noise\n" * 99 + BEGIN % b"A")
    output.news()
    file.truncate(0)
    file.write(COMPLETED)

    assert output.news() == [("end", "completed")]


def record_easyconfigs(path, count, seconds):
    """Each uses a byte less than the one before, so a peak that moves on shows."""
    record, now = Record(str(path), 1e9), 0
    for number in range(1, count + 1):
        record.add_marks([Mark(now + 0.4, "easyconfig", f"P-{number}.eb")])
        for second in range(seconds(number)):
            record.add_marks([Mark(now + 0.5, "step", STEPS[second % len(STEPS)])])
            now += 1
            record.add(Sample(now, 1, 1, 1, 10**6 - number, 0, 0, None, None))
        if number < count:
            record.add_marks([Mark(now + 0.3, "end", "completed")])
    record.close()


def test_thinning_leaves_each_easyconfig_its_peak_and_its_last_step(tmp_path):
    record_easyconfigs(tmp_path / "samples", 500, lambda _: 21)
    profile = read_samples(tmp_path / "samples")

    assert len(profile.samples) <= MAX_SAMPLES + 1000
    assert len(profile.marks) <= MAX_STEPS + 1000
    for thinned in (profile, profile.thinned(50)):
        assert [(u.peak_rss_bytes, u.last_step) for u in by_easyconfig(thinned)] == [
            (10**6 - number, "testing") for number in range(1, 501)
        ]


def test_of_too_many_easyconfigs_the_long_ones_and_the_latest_stay(tmp_path):
    record_easyconfigs(tmp_path / "samples", 3000, lambda number: 9 if number == 7 else 1)
    usages = by_easyconfig(read_samples(tmp_path / "samples"))

    assert (tmp_path / "samples").stat().st_size < MIB
    assert len(usages) <= MAX_EASYCONFIGS
    assert "P-7.eb" in [usage.easyconfig for usage in usages]
    assert all(u.easyconfig == f"P-{10**6 - u.peak_rss_bytes}.eb" for u in usages)
    assert position(tmp_path / "samples").easyconfig == "P-3000.eb"


def test_the_jobs_end_does_not_carry_off_the_last_peak(tmp_path):
    record = Record(str(tmp_path / "samples"), 1e9)
    record.add_marks([Mark(0.1, "easyconfig", "A.eb")])
    record.add(Sample(1, 1, 1, 1, 999, 0, 0, None, None))
    record.add_marks([Mark(1.2, "end", "failed")])
    record.finish(Sample(1.3, 0.3, 0, 0, 1, 0, 0, None, None))

    assert by_easyconfig(read_samples(tmp_path / "samples"))[0].peak_rss_bytes == 999
