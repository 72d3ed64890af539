"""Lay out a chart. Places are in percent, so that it fills any width while its text stays as is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from eessi_bot.web.dashboard.display import amount


@dataclass(frozen=True)
class Series:
    name: str
    # A class of the stylesheet.
    colour: str
    values: Sequence[float | None]


@dataclass(frozen=True)
class Mark:
    """A bar from one corner to the other, or a piece of a line that ends in a point."""

    colour: str
    title: str
    x1: float
    y1: float
    x2: float
    y2: float


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    labels: Sequence[str]
    series: Sequence[Series]
    is_stacked: bool = True

    @property
    def ticks(self) -> list[tuple[float, str]]:
        low, high, step = self._scale()
        values = [step * count for count in range(round(low / step), round(high / step) + 1)]
        return [(100 * (high - value) / (high - low), _brief(value)) for value in values]

    @property
    def marks(self) -> Iterator[Mark]:
        low, high, _ = self._scale()
        width = 100 / len(self.labels)

        def height(value: float) -> float:
            return 100 * (high - value) / (high - low)

        stacked: dict[tuple[int, bool], float] = {}
        for series in self.series:
            last = None
            for index, value in enumerate(series.values):
                if value is None:
                    continue
                middle = (index + 0.5) * width
                title = f"{self.labels[index]}, {series.name}: {amount(value)} {self.unit}"
                if not self.is_stacked:
                    point = middle, height(value)
                    yield Mark(series.colour, title, *(last or point), *point)
                    last = point
                elif value:
                    base = stacked.get((index, value > 0), 0)
                    stacked[index, value > 0] = base + value
                    top, bottom = sorted((height(base), height(base + value)))
                    left, right = middle - 0.4 * width, middle + 0.4 * width
                    yield Mark(series.colour, title, left, top, right, bottom)

    def _scale(self) -> tuple[float, float, float]:
        """The axis's ends and its step, all round numbers."""
        columns = [
            [value or 0 for value in column]
            for column in zip(*(each.values for each in self.series), strict=True)
        ]
        low = min(sum(min(0, value) for value in column) for column in columns)
        high = max(sum(max(0, value) for value in column) for column in columns)
        if not self.is_stacked:
            high = max(100, *map(max, columns))
        rough = max((high - low) / 5, 0.01)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        return math.floor(low / step) * step, max(1, math.ceil(high / step)) * step, step


def _brief(value: float) -> str:
    for suffix, worth in (("M", 1e6), ("k", 1e3)):
        if abs(value) >= worth:
            return amount(value / worth) + suffix
    return amount(value)
