import pytest

from tools.common.units import GIB, MIB
from tools.easybuild.software import split
from tools.model import Software
from tools.sizing import measurements as history_module
from tools.sizing.measurements import Measurement, MeasurementIndex
from tools.sizing.policy import comparison, more_memory, more_time, predict, regression

TORCH = split("PyTorch-2.6.0-foss-2024a.eb")
OLD_TORCH = split("PyTorch-2.1.2-foss-2023a.eb")
ZLIB = split("zlib-1.3.1-GCCcore-13.3.0.eb")
NEW = split("New-1.0.eb")


def built(software, gib, minutes=60, node="zen4", cores=16, **more):
    return Measurement(software, node, cores, gib and int(gib * GIB), minutes * 60, **more)


def killed(software, gib):
    return built(software, gib, 5, finished=False, killed_for_memory=True, limit_bytes=gib * GIB)


def filled(software, gib):
    return built(software, gib * 0.99, includes_page_cache=True, limit_bytes=int(gib * GIB))


def ask(builds, *easyconfigs, cores=16):
    return predict(MeasurementIndex(builds), easyconfigs, "zen4", cores)


def gib(builds, *easyconfigs, cores=16):
    return ask(builds, *easyconfigs, cores=cores).memory_bytes / GIB


def test_without_history_or_easyconfigs_the_site_decides():
    assert ask([], TORCH) is None
    nothing = ask([built(TORCH, 27)])
    assert (nothing.memory_bytes, nothing.time_s) == (None, None)


def test_a_prediction_is_round_and_says_why():
    prediction = ask([built(TORCH, peak) for peak in (25, 27, 26)], TORCH)
    assert (prediction.memory_bytes, prediction.time_s) == (30 * GIB, 2 * 3600)
    assert prediction.evidence == (
        "`PyTorch-2.6.0` peaked at 27 GiB in 3 earlier builds on this node type.",
        "Earlier builds took up to 1 h.",
        "The time includes 10 min for dependencies and the job's own work.",
    )


def test_memory_is_the_largest_and_time_the_sum():
    builds = [built(TORCH, 20, 40), built(ZLIB, 1, 20)]
    assert gib(builds, ZLIB, TORCH) == gib(builds, TORCH) == 25
    assert ask(builds, ZLIB, TORCH, TORCH).time_s == 165 * 60
    assert ask(builds, TORCH).time_s == 120 * 60


def test_tiny_builds_get_the_floors():
    prediction = ask([built(ZLIB, 0.01, 0.05)], ZLIB)
    assert (prediction.memory_bytes, prediction.time_s) == (256 * MIB, 15 * 60)


def test_the_closest_builds_count():
    old, elsewhere = built(OLD_TORCH, 40), built(TORCH, 20, node="a64fx")
    assert gib([old, elsewhere, *(built(TORCH, 9) for _ in range(3))], TORCH) == 10
    assert gib([old, elsewhere], TORCH) == 25
    assert gib([old], TORCH) == 55
    assert ask([old], TORCH).evidence[0].startswith("Other versions of `PyTorch` peaked at 40 GiB")


def test_new_software_gets_what_nine_in_ten_builds_needed():
    builds = [built(Software(f"s{peak}"), peak) for peak in (1, 1, 1, 1, 1, 1, 1, 1, 4, 30)]
    assert gib(builds, NEW) == 4.25
    assert "`New` has not been measured here" in ask(builds, NEW).evidence[0]


def test_a_build_that_ended_between_two_samples_is_small_and_not_unknown():
    def without_peak(duration_s):
        return [built(TORCH, 8), Measurement(ZLIB, "zen4", 8, None, duration_s)]

    assert gib(without_peak(0.7), ZLIB) == 0.25
    assert "too quickly" in ask(without_peak(0.7), ZLIB).evidence[0]
    assert gib(without_peak(600), ZLIB) >= 8


def test_small_builds_get_room_from_the_site_but_not_without_bound():
    site = [built(TORCH, 2) for _ in range(8)]
    assert gib([*site, built(ZLIB, 1)], ZLIB) == 2.5
    assert gib([*site, built(ZLIB, 0.125)], ZLIB) == 0.5
    assert gib([built(TORCH, 30), built(ZLIB, 2)], ZLIB) == 4


def test_a_rare_large_spike_is_left_to_the_retry_unless_it_is_the_latest():
    usual = [built(TORCH, 12) for _ in range(19)]
    assert gib([built(TORCH, 21), *usual], TORCH) == 12.75
    assert "apart from 1 of up to 21 GiB" in ask([built(TORCH, 21), *usual], TORCH).evidence[0]
    assert gib([*usual, built(TORCH, 21)], TORCH) == 22.5
    assert (
        more_memory(MeasurementIndex([built(TORCH, 21), *usual]), TORCH, "zen4", 12 * GIB, 2)
        > 21 * GIB
    )


def test_core_counts_only_ever_raise_a_request():
    builds = [built(TORCH, 10, cores=4)]
    assert [gib(builds, TORCH, cores=n) for n in (1, 4, None, 16, 128)] == [12.5] * 3 + [25] * 2
    assert ask(builds, TORCH, cores=16).time_s == ask(builds, TORCH, cores=4).time_s == 165 * 60
    assert ask(builds, TORCH, cores=2).time_s == 6 * 3600


def test_a_kill_is_a_lower_bound_until_a_build_is_measured():
    assert gib([killed(TORCH, 8)], TORCH) == 12
    assert gib([built(TORCH, 4), killed(TORCH, 8)], TORCH) == 12
    assert gib([killed(OLD_TORCH, 8)], TORCH) == 12
    assert gib([killed(TORCH, 8), built(TORCH, 8.5)], TORCH) == 10.75


def test_an_early_failure_lowers_nothing():
    failure = built(TORCH, 0.1, 1, finished=False)
    alone = ask([failure], TORCH)
    assert (alone.memory_bytes, alone.time_s) == (None, None)
    assert ask([built(TORCH, 27), *[failure] * 50], TORCH) == ask([built(TORCH, 27)], TORCH)


def test_a_timeout_is_a_lower_bound():
    assert (
        ask([built(TORCH, 8, 10), built(TORCH, 8, 100, finished=False)], TORCH).time_s == 210 * 60
    )


def test_one_easyconfig_without_an_estimate_keeps_the_sites_memory():
    assert ask([killed(ZLIB, 1)], ZLIB, NEW).memory_bytes is None
    assert ask([built(TORCH, None)], TORCH).memory_bytes is None


@pytest.mark.parametrize(
    ("builds", "expected"),
    [
        ([filled(TORCH, 8)], 8),
        ([built(TORCH, 4), filled(TORCH, 64)], 5),
        ([built(OLD_TORCH, 4), filled(OLD_TORCH, 64)], 5.5),
        ([built(TORCH, 4), killed(TORCH, 5), filled(TORCH, 15)], 15),
    ],
)
def test_page_cache_does_not_ratchet_requests_up(builds, expected):
    builds = list(builds)
    for _ in range(30):
        assert gib(builds, TORCH) == expected
        builds.append(filled(TORCH, expected))


def test_time_has_room_for_the_dependencies_of_earlier_jobs():
    named = built(TORCH, 8, 20, job=1)
    needed = [built(Software(name), 1, 30, job=1, was_dependency=True) for name in "ab"]
    assert ask([named], TORCH).time_s == 60 * 60
    assert ask([*needed, named], TORCH).time_s == 150 * 60


def test_the_last_retry_is_generous():
    history = MeasurementIndex([built(ZLIB, 1), built(TORCH, 20)])
    assert more_memory(history, ZLIB, "zen4", 2 * GIB, 2) == 3 * GIB
    assert more_memory(history, ZLIB, "zen4", 2 * GIB, 1) == 21 * GIB
    assert more_memory(history, NEW, "zen4", 2 * GIB, 2) == 21 * GIB
    assert more_memory(MeasurementIndex(), None, "zen4", 128 * MIB, 2) == 640 * MIB
    assert [more_time(3600, 2), more_time(3600, 1), more_time(60, 2)] == [7200, 14400, 600]


def test_a_clear_regression_is_named():
    history = MeasurementIndex(built(OLD_TORCH, 10, minutes) for minutes in (50, 60, 70))
    assert comparison(history, built(TORCH, 25)) == (3600, 10 * GIB)
    assert comparison(history, built(TORCH, 25, node="a64fx")) is None
    assert regression(history, built(TORCH, 25, 180)) == (
        "`PyTorch-2.6.0` took 3 h instead of 1 h and peaked at 25 GiB instead of 10 GiB, "
        "compared with 3 earlier builds on this node type."
    )


@pytest.mark.parametrize(
    "build",
    [
        built(TORCH, 14, 90),
        built(TORCH, 10, 180, cores=4),
        built(TORCH, 25, 180, finished=False),
        built(TORCH, 25, includes_page_cache=True, limit_bytes=64 * GIB),
        built(split("PyTorch-2.6.0-foss-2024a-CUDA-12.6.0.eb"), 25, 180),
        built(ZLIB, 0.3, 1),
    ],
)
def test_what_has_another_explanation_is_no_regression(build):
    history = MeasurementIndex([built(OLD_TORCH, 10), built(ZLIB, 0.01, 0.1)] * 3)
    assert regression(history, build) is None


def test_history_forgets_the_oldest(monkeypatch):
    monkeypatch.setattr(history_module, "MAX_GROUPS", 50)
    history = MeasurementIndex(built(Software(f"s{n}"), 1, job=n) for n in range(300))
    assert not history.of_software("s0", None)
    assert history.of_software("s299", None)
    assert (len(history.site_peaks()), len(history.dependency_times())) == (200, 100)
    assert (
        ask([built(TORCH, 9), *(built(TORCH, 8) for _ in range(20))], TORCH)
        .evidence[0]
        .startswith("`PyTorch-2.6.0` peaked at 8 GiB in 20 ")
    )


def test_a_peak_that_was_measured_the_old_way_gives_way_to_a_new_one():
    def measured(job, gib, is_exact):
        return Measurement(Software("A", "1"), "z", 1, gib * GIB, 60, job=job, is_exact=is_exact)

    index = MeasurementIndex([measured(1, 20, False), measured(2, 20, False)])
    assert predict(index, [Software("A", "1")], "z", 1).memory_bytes > 20 * GIB

    index.add(measured(3, 2, True))
    assert predict(index, [Software("A", "1")], "z", 1).memory_bytes < 5 * GIB


def test_a_complete_list_needs_no_time_for_unknown_dependencies():
    own, needed = Software("A", "1"), Software("B", "1")
    history = MeasurementIndex(
        [
            Measurement(own, "z", 1, GIB, 60, job=1),
            Measurement(needed, "z", 1, GIB, 7200, job=1, was_dependency=True),
        ]
    )

    assert predict(history, [own], "z", 1, is_complete=True).time_s == 15 * 60
    assert predict(history, [own], "z", 1).time_s > 3 * 3600
