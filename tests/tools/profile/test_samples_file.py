import math
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.profile.mermaid import charts
from tools.profile.model import Granted, Profile, Sample
from tools.profile.samples_file import read_samples

HEAD = b"eessi-bot-samples 1\nstart 1700000000.5\n"
VERSION_1 = HEAD + (
    b"sample 1.000 0.50 0.50 1024 10 20 - -\n"
    b"phase 1.5 a tag of a later version\n"
    b"sample 3.000 4.00 3.00 4096 30 40 0.250 2048 surplus\n"
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "file"

    def read(content):
        path.write_bytes(content)
        return read_samples(path)

    return read


def test_version_1_stays_readable(read):
    assert read(VERSION_1) == Profile(
        "sampler",
        1700000000.5,
        (Sample(1, 0.5, 1024, 10, 20), Sample(3, 2, 4096, 30, 40, 0.25, 2048, peak_cores=3)),
    )


def test_a_file_cut_anywhere_gives_its_whole_lines(read):
    whole = read(VERSION_1).samples
    for length in range(len(HEAD), len(VERSION_1)):
        samples = read(VERSION_1[:length]).samples
        assert samples in ((), whole[:1])


@pytest.mark.parametrize("content", [b"", b"\xff\0\n", VERSION_1.replace(b"s 1", b"s 2", 1)])
def test_another_format_is_no_profile(read, content):
    assert read(content) is None


def test_only_a_regular_file_is_read(tmp_path):
    (tmp_path / "real").write_bytes(VERSION_1)
    (tmp_path / "link").symlink_to("real")
    os.mkfifo(tmp_path / "pipe")

    for name in ("link", "pipe", "missing", "."):
        assert read_samples(tmp_path / name) is None


def test_a_huge_file_gives_its_beginning(tmp_path):
    (tmp_path / "huge").write_bytes(VERSION_1)
    os.truncate(tmp_path / "huge", 2**36)

    assert len(read_samples(tmp_path / "huge").samples) == 2


odd = st.sampled_from([b"nan", b"inf", b"-1", b"-0", b"1e400", b"1e-320", b"-", b"\xff", b"0"])
plain = st.floats(0, 1).map(lambda value: b"%f" % value)


@st.composite
def lines(draw):
    words = [b"sample", *(draw(plain) for _ in range(8))]
    words[1] = b"%d" % draw(st.integers(0, 10**6))
    words[4] = b"%d" % draw(st.integers(0, 2**62))
    if draw(st.booleans()):
        words[draw(st.integers(1, 8))] = draw(odd)
    return b" ".join(words)


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.lists(lines() | st.binary(max_size=20), min_size=6, max_size=20).map(sorted))
def test_whatever_is_read_is_sane_and_can_be_drawn(read, lines):
    profile = read(HEAD + b"\n".join(lines) + b"\n")

    for span_s, sample in profile.spans:
        assert span_s > 0
        assert math.isfinite(sample.cores)
        assert min(sample.cores, sample.rss_bytes, sample.read_bytes, sample.gpu_busy or 0) >= 0
    for values in re.findall(r"line \[(.*)\]", charts(profile, Granted(4, 2**30))):
        assert re.fullmatch(r"[0-9.,]+", values)
