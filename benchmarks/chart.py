"""Line charts as SVG."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

Line = Sequence[tuple[float, float]]

_WIDTH, _HEIGHT = 780, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 580, 20, 345
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#56b4e9", "#e69f00", "#cc79a7")
_ROUND_NUMBERS = [digit * 10.0**power for power in range(-3, 9) for digit in (1, 2, 5)]
_MOST_INTERVALS = 6


class Labels(NamedTuple):
    title: str
    across: str
    up: str


class LinearAxis:
    def __init__(self, values: Sequence[float], start: int, end: int) -> None:
        self._start, self._end = start, end
        self.marks = self._marks(min(values), max(values))

    def at(self, value: float) -> float:
        low, high, own = map(self._scaled, (self.marks[0], self.marks[-1], value))
        return round(self._start + (own - low) / (high - low) * (self._end - self._start), 1)

    def _marks(self, least: float, most: float) -> list[float]:
        step = next(each for each in _ROUND_NUMBERS if each * _MOST_INTERVALS >= most - least)
        first = math.floor(least / step)
        return [n * step for n in range(first, max(first + 1, math.ceil(most / step)) + 1)]

    def _scaled(self, value: float) -> float:
        return value


class LogarithmicAxis(LinearAxis):
    def _marks(self, least: float, most: float) -> list[float]:
        low = max(mark for mark in _ROUND_NUMBERS if mark <= least)
        high = min(mark for mark in _ROUND_NUMBERS if mark >= most and mark > low)
        return [mark for mark in _ROUND_NUMBERS if low <= mark <= high]

    def _scaled(self, value: float) -> float:
        return math.log(value)


def svg(lines: Mapping[str, Line], labels: Labels, axis: type[LinearAxis]) -> str:
    xs, ys = zip(*itertools.chain(*lines.values()), strict=True)
    across, up = axis(xs, _LEFT, _RIGHT), axis(ys, _BOTTOM, _TOP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        ' font-family="sans-serif" font-size="13">',
        f"<title>{escape(labels.title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        *_grid(across, up, labels),
    ]
    for number, (name, line) in enumerate(lines.items()):
        colour, legend = _COLOURS[number % len(_COLOURS)], _TOP + 10 + 22 * number
        points = [(across.at(x), up.at(y)) for x, y in line]
        path = " ".join(f"{x},{y}" for x, y in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        for x, y in [*points, (_RIGHT + 24, legend)]:
            parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>')
        parts.append(_text(_RIGHT + 34, legend + 4, name, "start"))
    return "\n".join([*parts, "</svg>\n"])


def _grid(across: LinearAxis, up: LinearAxis, labels: Labels) -> Iterator[str]:
    for mark in across.marks:
        yield f'<path d="M{across.at(mark)} {_TOP}V{_BOTTOM}" stroke="#ddd"/>'
        yield _text(across.at(mark), _BOTTOM + 20, f"{mark:,.9g}")
    for mark in up.marks:
        yield f'<path d="M{_LEFT} {up.at(mark)}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 8, up.at(mark) + 4, f"{mark:,.9g}", "end")
    yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 12, labels.across)
    yield f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 16, labels.up)}</g>'


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'
