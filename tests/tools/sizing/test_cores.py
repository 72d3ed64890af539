from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.common.units import GIB
from tools.model import Software
from tools.sizing.cores import fewer_cores
from tools.sizing.measurements import Measurement, MeasurementIndex
from tools.sizing.policy import predict, regression

APP, LIB = Software("App", "1"), Software("Lib", "1")
POWERS = 1, 2, 4, 8


class Site:
    """A build has a serial part, and work that it can spread over up to `width` cores."""

    def __init__(self):
        self.history, self.jobs = MeasurementIndex(), 0

    def choice(self, *software, slack=0, node="zen4"):
        return fewer_cores(self.history, software, node, 16, POWERS, slack)

    def cores(self, *software, **more):
        return getattr(self.choice(*software, **more), "count", 16)

    def build(self, software=APP, width=1, serial_s=100, work_s=3200, cores=None, **changes):
        cores, self.jobs = cores or self.cores(software), self.jobs + 1

        def time_s(on):
            return serial_s + work_s / min(on, cores, width)

        shape = tuple(time_s(on) / time_s(cores) for on in (*POWERS, 16))
        self.latest = Measurement(software, "zen4", cores, GIB, time_s(cores), slowdowns=shape)
        self.latest = replace(self.latest, job=self.jobs, had_fewer_cores=cores < 16, **changes)
        self.history.add(self.latest)
        return cores


@pytest.fixture
def site():
    return Site()


@pytest.mark.parametrize(("width", "cores"), [(1, 1), (2, 2), (3, 4), (8, 8), (16, 16)])
def test_a_build_gets_what_it_used_and_every_fifth_gets_all(site, width, cores):
    assert [site.build(width=width) for _ in range(30)] == [16, *[cores] * 4] * 6


def test_a_brief_parallel_part_is_not_worth_the_cores(site):
    site.build(width=16, serial_s=3600, work_s=320)

    assert site.choice(APP).evidence == (
        "Earlier builds show that `App-1` would take about 4 % longer on 2 cores instead of 16."
    )


def test_slack_is_used_only_where_it_saves_cores(site):
    site.build(APP, width=16, serial_s=600)
    site.build(LIB, width=16, serial_s=0)

    assert [site.cores(APP, slack=slack) for slack in (0, 0.3, 0.8, 100)] == [16, 8, 4, 4]
    assert "Other jobs of this build take longer" in site.choice(APP, slack=0.3).evidence
    assert site.cores(LIB, slack=100) == 16


def test_an_easyconfig_that_becomes_parallel_is_found_out(site):
    site.build(width=1)

    assert [site.build(width=16) for _ in range(8)] == [1] * 4 + [16] * 4


def test_a_new_version_gets_room_to_show_that_it_needs_more(site):
    def version(number, width):
        return site.build(Software("App", str(number)), width)

    assert [version(number, width=1) for number in range(8)] == [16, 16] + [2] * 6
    assert [version(number, width=16) for number in (8, 9, 8, 10)] == [2, 16, 16, 16]


def test_another_toolchain_or_node_type_is_alike_but_not_a_variant(site):
    site.build()

    assert site.cores(replace(APP, toolchain="GCC-14"), node="a64fx") == 1
    assert site.cores(replace(APP, suffix="-CUDA-12")) == 16


def test_easyconfigs_in_one_job_count_by_their_time(site):
    site.build(APP)
    assert site.cores(APP, LIB) == 16
    site.build(LIB, width=16, serial_s=0, work_s=160, slowdowns=())

    assert (site.cores(APP), site.cores(LIB), site.cores(APP, LIB)) == (1, 16, 2)


@pytest.mark.parametrize("changes", [{"slowdowns": ()}, {"shared_cores": True}, {"cores": 1}])
def test_a_build_that_could_not_show_its_use_is_no_evidence(site, changes):
    site.build(**changes)

    assert site.cores(APP) == 16


def test_a_failure_on_few_cores_is_remembered_but_not_one_on_all(site):
    site.build(finished=False)
    site.build()
    assert site.build(finished=False) == 1

    assert [site.build() for _ in range(3)] == [16] * 3


def test_cores_that_cost_more_time_than_predicted_are_raised(site):
    site.build()
    site.build(duration_s=5000)

    assert site.cores(APP) == 2


def test_time_follows_the_profile_and_memory_stays(site):
    site.build(width=2)
    on_all = predict(site.history, [APP], "zen4", 16)
    on_two, on_one = (predict(site.history, [APP], "zen4", 16, fewer_cores=n) for n in (2, 1))

    assert on_two == on_all and on_one.memory_bytes == on_all.memory_bytes
    assert "Earlier builds would take up to 55 min on 1 core." in on_one.evidence
    site.build(width=2, cores=1)
    assert regression(site.history, site.latest) is None
    assert predict(site.history, [APP], "zen4", 16).memory_bytes <= on_all.memory_bytes


@given(st.integers(1, 16), st.integers(0, 5000), st.integers(1, 50_000))
def test_repeated_builds_never_drift_towards_a_longer_time(width, serial_s, work_s):
    site, times = Site(), []
    for _ in range(25):
        site.build(APP, width, serial_s, work_s)
        times.append(site.latest.duration_s)

    assert max(times) <= 1.0401 * times[0]
