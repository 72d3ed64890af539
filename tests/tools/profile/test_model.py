from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.profile.model import Profile, Sample

amounts = st.integers(0, 2**40)
rows = st.tuples(st.floats(0.01, 1000), st.floats(0, 256), amounts, amounts, amounts)


@st.composite
def profiles(draw):
    drawn = draw(st.lists(st.tuples(rows, st.floats(0, 1), amounts), max_size=40))
    ends = accumulate(row[0] for row, _, _ in drawn)
    samples = (Sample(end, *row[1:], *gpu) for end, (row, *gpu) in zip(ends, drawn, strict=True))
    return Profile("sampler", 0, tuple(samples))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(profiles(), st.integers(1, 12))
def test_thinning_keeps_peaks_and_totals(profile, max_points):
    thin = profile.thinned(max_points)

    assert len(thin.samples) <= max_points
    for exact in (
        "duration_s",
        "peak_cores",
        "peak_rss_bytes",
        "peak_gpu_memory_bytes",
        "read_bytes",
        "written_bytes",
    ):
        assert getattr(thin, exact) == getattr(profile, exact)
    assert thin.cpu_seconds == pytest.approx(profile.cpu_seconds)
    assert thin.gpu_busy == pytest.approx(profile.gpu_busy)


def test_averages_are_weighted_by_time_and_leave_out_the_unknown():
    samples = (Sample(1, 4, 9), Sample(2, 1, 9, gpu_busy=1.0), Sample(5, 2, 9, gpu_busy=0.0))
    profile = Profile("sampler", 0, samples)

    assert (profile.cpu_seconds, profile.gpu_busy, profile.too_short) == (11, 0.25, False)


@pytest.mark.parametrize(("count", "rss_bytes"), [(0, 9), (2, 9), (5, 0)])
def test_few_or_empty_samples_are_too_short(count, rss_bytes):
    assert Profile("slurm", 0, tuple(Sample(n + 1, 1, rss_bytes) for n in range(count))).too_short
