"""Time against fleet size as SVG, with both axes logarithmic."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

Line = Sequence[tuple[float, float]]  # hosts and milliseconds

_WIDTH, _HEIGHT = 780, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 580, 20, 345
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#56b4e9", "#e69f00", "#cc79a7")


class _Axis:
    def __init__(self, values: Sequence[float], start: int, end: int) -> None:
        marks = [digit * 10.0**power for power in range(-3, 9) for digit in (1, 2, 5)]
        self._low = max(mark for mark in marks if mark <= min(values))
        self._high = min(mark for mark in marks if mark >= max(values) and mark > self._low)
        self._start, self._end = start, end
        self.marks = [mark for mark in marks if self._low <= mark <= self._high]

    def at(self, value: float) -> float:
        share = math.log(value / self._low, self._high / self._low)
        return round(self._start + share * (self._end - self._start), 1)


def svg(lines: Mapping[str, Line]) -> str:
    hosts, times = zip(*itertools.chain(*lines.values()), strict=True)
    across, up = _Axis(hosts, _LEFT, _RIGHT), _Axis(times, _BOTTOM, _TOP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        ' font-family="sans-serif" font-size="13">',
        "<title>Median time of a candidate query against the number of hosts</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        *_grid(across, up),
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


def _grid(across: _Axis, up: _Axis) -> Iterator[str]:
    for mark in across.marks:
        yield f'<path d="M{across.at(mark)} {_TOP}V{_BOTTOM}" stroke="#ddd"/>'
        yield _text(across.at(mark), _BOTTOM + 20, f"{mark:,.9g}")
    for mark in up.marks:
        yield f'<path d="M{_LEFT} {up.at(mark)}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 8, up.at(mark) + 4, f"{mark:,.9g}", "end")
    yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 12, "hosts")
    yield f'<g transform="rotate(-90)">{_text(-(_TOP + _BOTTOM) / 2, 16, "median ms")}</g>'


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'
