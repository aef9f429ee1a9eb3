"""Upper bounds on the consumers of every host, from what is free on each of its NUMA nodes.

Each class has a row for each node, or for each place, and a column for each host.
"""

import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Mapping

import numpy as np

from placement.model.search.host_table import Floats

Unit = tuple[tuple[str, int], ...]  # amounts by class, which must come from one place together
Free = Mapping[str, Floats]

_MOST_PACKED = 3  # consumers, up to which different units are packed together
_MOST_SUMS = 256  # that the packing takes, of whole columns


def tightened(most: Floats, free: Free, units: Counter[Unit]) -> Floats:
    """Return the bounds, lowered to the consumers for whose units the places have room."""
    for unit, times in units.items():
        most = np.minimum(most, np.floor(_copies(free, unit).sum(0) / times))
    return most


def packed(most: Floats, free: Free, units: Counter[Unit]) -> Floats:
    """Return the bounds, lowered where a few consumers' units do not fit the places together.

    It is dynamic programming over the places. For each mix of all the units but the last, it keeps
    how many of the last fit beside that.
    """
    (last, last_times), others = [*units.items()][-1], [*units.items()][:-1]
    places = len(next(iter(free.values())))

    def sums_for(count: int) -> int:
        return math.prod(count * times + 1 for _, times in others) ** 2 * places

    counts = [
        e for e in range(1, min(_MOST_PACKED, int(most.max())) + 1) if sums_for(e) <= _MOST_SUMS
    ]
    if not (others and counts):
        return most
    beside = {}
    for mix in itertools.product(*(range(counts[-1] * times + 1) for _, times in others)):
        left = dict(free)
        for (unit, _), times in zip(others, mix, strict=True):
            left |= {name: left[name] - times * amount for name, amount in unit}
        fits = functools.reduce(np.minimum, left.values()) >= 0
        beside[mix] = np.where(fits, _copies(left, last), -np.inf)
    best = {mix: own[0] for mix, own in beside.items()}
    for place in range(1, places):
        best = {mix: _best_split(mix, best, beside, place) for mix in beside}
    for count in counts:
        is_short = best[tuple(count * times for _, times in others)] < count * last_times
        most = np.where(is_short, np.minimum(most, count - 1), most)
    return most


_ByMix = Mapping[tuple[int, ...], Floats]


def _best_split(mix: tuple[int, ...], earlier: _ByMix, beside: _ByMix, place: int) -> Floats:
    parts = itertools.product(*(range(times + 1) for times in mix))
    sums = (earlier[tuple(map(operator.sub, mix, own))] + beside[own][place] for own in parts)
    best: Floats = functools.reduce(np.maximum, sums)
    return best


def _copies(free: Free, unit: Unit) -> Floats:
    copies: Floats = functools.reduce(np.minimum, (np.floor(free[name] / n) for name, n in unit))
    return copies
