import pytest

from eessi_bot.web.dashboard.charts import Chart, Series
from eessi_bot.web.dashboard.trends import trend
from tools.common.units import GIB
from tools.model import Attempt, FinalReport, Setup, Sizing
from tools.slurm.ending import Ending
from tools.slurm.options import Requested, parse_options
from tools.slurm.record import JobRecord
from tools.store.overview import Filter, Overview

NOW, DAY, HOUR = 1_800_000_000, 86400, 3600
GIB_HOUR = GIB * HOUR
SITE = Requested(4, 64 * GIB, DAY)
SIZED = parse_options("--mem=8G --time=2:00:00", "sizing")
SIZING = Sizing(tuple(SIZED), (), SITE)


def ran(granted, peak, *, hours=1, cores=2, end=NOW, ending=None):
    usage = JobRecord("1", end=end, elapsed_s=hours * HOUR, cpus=4, memory_bytes=granted * GIB)
    usage.cpu_used_s, usage.peak_memory_bytes = cores and cores * hours * HOUR, peak and peak * GIB
    return FinalReport("FAILURE" if ending else "SUCCESS", ending, usage)


def looked_at(dashboard, period="30 days", **wanted):
    with Overview(dashboard.store.directory) as store:
        return trend(store, Filter(**wanted), period, NOW)


def test_efficiency_is_weighted_by_time_and_leaves_out_what_was_not_measured(dashboard):
    dashboard.add(report=ran(10, 5, hours=3, cores=4))
    dashboard.add(report=ran(10, 1, cores=1, end=NOW - DAY, ending=Ending.TIME_LIMIT), node="arm")
    dashboard.add(report=ran(10, None, cores=None))
    dashboard.add(report=ran(10, 1, end=NOW - 40 * DAY))

    found = looked_at(dashboard)
    sums = found.whole.amounts
    assert (found.whole.builds, found.whole.passed) == (3, 2)
    assert (sums.cpu_efficiency, sums.mem_efficiency) == (13 / 16, 16 / 40)
    assert (sums.idle_core_s, sums.lost_core_s, sums.core_s) == (3 * HOUR, 4 * HOUR, 20 * HOUR)
    assert found.efficiency.series[0].values[-3:] == [None, 25, 100]
    assert {name: each.builds for name, each in found.node_types.items()} == {"arm": 1, "zen4": 2}
    assert looked_at(dashboard, node_type="arm").whole.builds == 1
    assert looked_at(dashboard, "13 weeks").whole.builds == 4


def test_a_retry_is_charged_against_the_saving(dashboard):
    dashboard.add(
        report=ran(8, 8, ending=Ending.OUT_OF_MEMORY), setup=Setup(sizing=SIZING), options=SIZED
    )
    more = parse_options("--mem=16G", "the retry")
    attempt = Attempt(2, 3, "", tuple(more), SITE)
    dashboard.add(report=ran(16, 12, hours=2), attempt=attempt, options=more)

    sums = looked_at(dashboard).whole.amounts
    assert sums.net_byte_s == ((64 - 16) * 2 - 8) * GIB_HOUR
    assert (sums.sized, sums.undersized, sums.undersized_core_s) == (2, 1, 4 * HOUR)


@pytest.mark.parametrize(
    ("fields", "net", "forgone"),
    [
        ({"report": ran(8, 6), "options": SIZED}, 56, 0),
        ({"report": ran(8, 6, ending=Ending.TIME_LIMIT), "options": SIZED}, -8, 0),
        ({"report": ran(128, 99), "options": SIZED}, -64, 0),
        # The hook overruled the memory.
        ({"report": ran(4, 4, ending=Ending.OUT_OF_MEMORY), "options": SIZED[1:]}, 0, 0),
        ({"report": ran(64, 6)}, 0, 56),
        ({"report": ran(64, 9)}, 0, -8),
    ],
)
def test_sizing_gets_credit_and_blame_only_for_its_own_choice(dashboard, fields, net, forgone):
    dashboard.add(setup=Setup(sizing=SIZING), **fields)
    sums = looked_at(dashboard).whole.amounts
    assert (sums.net_byte_s, sums.forgone_byte_s) == (net * GIB_HOUR, forgone * GIB_HOUR)


def test_bars_stack_away_from_zero():
    series = [Series("a", "", [20, 0]), Series("b", "", [-10, None]), Series("c", "", [10, 0])]
    chart = Chart("", "", ["Monday", "Tuesday"], series)
    assert [(mark.y1, mark.y2) for mark in chart.marks] == [(25, 75), (75, 100), (0, 25)]
    assert (75, "0") in chart.ticks
    assert list(Chart("", "", ["Monday"], [Series("a", "", [0])]).marks) == []
