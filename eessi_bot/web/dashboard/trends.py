"""Efficiency, waste and what sizing saved, over time and by node type."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eessi_bot.web.dashboard.charts import Chart, Series
from eessi_bot.web.dashboard.display import HOUR_S
from tools.common.units import GIB
from tools.model import Amounts
from tools.store.findings import Waste, waste_by_software
from tools.store.overview import Filter, Overview, Totals

# How many steps, and the days in each.
PERIODS = {"30 days": (30, 1), "13 weeks": (13, 7), "52 weeks": (52, 7)}
_WORST = 15
_DAY_S = 24 * HOUR_S
_GIB_HOUR = GIB * HOUR_S


@dataclass(frozen=True)
class Trend:
    step: str
    # By the step's first day, the oldest first.
    steps: dict[str, Totals]
    node_types: dict[str, Totals]
    whole: Totals

    @property
    def efficiency(self) -> Chart:
        series = [
            self._series("CPU", "first", lambda each: each.cpu_efficiency, 0.01),
            self._series("memory", "second", lambda each: each.mem_efficiency, 0.01),
        ]
        return Chart("Efficiency", "%", list(self.steps), series, is_stacked=False)

    @property
    def cores(self) -> Chart:
        series = [
            self._series("used", "first", lambda each: each.used_core_s, HOUR_S),
            self._series("idle", "waste", lambda each: each.idle_core_s, HOUR_S),
        ]
        return Chart("CPU time", "core-hours", list(self.steps), series)

    @property
    def memory(self) -> Chart:
        series = [
            self._series("up to the peak", "second", lambda each: each.peak_byte_s, _GIB_HOUR),
            self._series("never used", "waste", lambda each: each.unused_byte_s, _GIB_HOUR),
        ]
        return Chart("Memory held", "GiB-hours", list(self.steps), series)

    @property
    def sizing(self) -> Chart:
        series = [
            self._series("saved", "good", lambda each: each.saved_byte_s, _GIB_HOUR),
            self._series("lost to retries", "bad", lambda each: -each.undersized_byte_s, _GIB_HOUR),
            self._series("only suggested", "waste", lambda each: each.forgone_byte_s, _GIB_HOUR),
        ]
        return Chart("What sizing saved", "GiB-hours", list(self.steps), series)

    def _series(
        self, name: str, colour: str, pick: Callable[[Amounts], float | None], unit: float
    ) -> Series:
        values = (pick(step.amounts) for step in self.steps.values())
        return Series(name, colour, [None if value is None else value / unit for value in values])


def trend(store: Overview, wanted: Filter, period: str, now: float) -> Trend:
    """The last step ends with today, in UTC."""
    count, days = PERIODS[period]
    step_s, end = days * _DAY_S, (int(now) // _DAY_S + 1) * _DAY_S
    found = {
        time.strftime("%Y-%m-%d", time.gmtime(start)): store.totals(start, start + step_s, wanted)
        for start in range(end - count * step_s, end, step_s)
    }
    everything = [each for step in found.values() for each in step]
    names = sorted({each.node_type for each in everything})
    return Trend(
        "day" if days == 1 else "week",
        {day: _added(step) for day, step in found.items()},
        {name: _added([each for each in everything if each.node_type == name]) for name in names},
        _added(everything),
    )


def worst_software(store: Overview, wanted: Filter, period: str, now: float) -> list[Waste]:
    count, days = PERIODS[period]
    found = waste_by_software(store, (int(now) // _DAY_S + 1 - count * days) * _DAY_S, wanted)
    cores = sum(each.idle_core_s for each in found) or 1
    memory = sum(each.unused_byte_s for each in found) or 1
    found.sort(key=lambda each: -each.idle_core_s / cores - each.unused_byte_s / memory)
    return found[:_WORST]


def _added(totals: Sequence[Totals]) -> Totals:
    columns = zip(*(vars(each.amounts).values() for each in totals), strict=True)
    builds, passed = sum(each.builds for each in totals), sum(each.passed for each in totals)
    return Totals("", builds, passed, Amounts(*map(sum, columns)))
