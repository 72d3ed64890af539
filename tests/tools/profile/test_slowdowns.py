from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.profile.model import Mark, Profile, Sample
from tools.profile.phases import by_easyconfig
from tools.profile.slowdowns import slowdowns


def profile(cores, marks=()):
    samples = tuple(Sample(at + 1, each, 1) for at, each in enumerate(cores))
    return Profile("sampler", 0, samples, marks)


def of(whole):
    return slowdowns(whole, whole.spans)


def test_the_same_mean_can_need_few_cores_or_many():
    assert of(profile([2] * 70)) == (2, 1)
    assert of(profile([1] * 60 + [8] * 10)) == pytest.approx((2, 1.429, 1.143, 1))


def test_waiting_does_not_make_up_for_work():
    assert of(profile([0] * 10 + [2] * 10)) == (1.5, 1)


def test_each_easyconfig_has_its_own_part():
    marks = Mark(0, "easyconfig", "A"), Mark(10, "easyconfig", "B"), Mark(20, "easyconfig", "C")
    used = by_easyconfig(profile([1] * 10 + [4] * 12, marks))

    assert [each.slowdowns for each in used] == [(1,), (4, 2, 1), ()]


def test_slurms_profile_says_nothing():
    assert of(replace(profile([1] * 60), source="slurm")) == ()


@given(st.lists(st.integers(1, 32), min_size=20, max_size=40))
def test_merged_samples_never_promise_more_than_the_single_ones(cores):
    exact, merged = of(profile(cores)), of(profile(cores).thinned(6))

    assert list(exact) == sorted(exact, reverse=True)
    assert all(rough >= fine - 0.002 for rough, fine in zip(merged, exact, strict=True))
