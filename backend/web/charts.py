"""Places series of points on a small chart, for the page to draw as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

LEFT, RIGHT, TOP, BOTTOM = 42, 408, 12, 148

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    """Positions are in a 420 × 190 view box. A tick is a position and its value."""

    series: dict[str, list[Point]]
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]


def chart(series: Mapping[str, Sequence[tuple[float, float | None]]]) -> Chart | None:
    """None if there is nothing to draw. Both axes include zero."""
    known = {name: [(x, y) for x, y in points if y is not None] for name, points in series.items()}
    if not (every := [point for points in known.values() for point in points]):
        return None
    xs, ys = (_ticks(values) for values in zip(*every, strict=True))

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (x - xs[0]) / (xs[-1] - xs[0]), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (y - ys[0]) / (ys[-1] - ys[0]), 1)

    return Chart(
        {name: [(across(x), up(y)) for x, y in points] for name, points in known.items()},
        [(across(x), x) for x in xs],
        [(up(y), y) for y in ys],
    )


def _ticks(values: Sequence[float]) -> list[float]:
    low, high = min(0, *values), max(1, *values)
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if (high - low) / (unit * times) <= 5)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
