"""The cheapest hosts for a request that lies on one, by best-first search over their bounds."""

import bisect
import functools

from placement.engine.preemption.bounds import Bounds
from placement.engine.preemption.lenders import Choice, Lenders, Price, price, without_needless
from placement.model.search.host_table import Mask

# Hosts that are examined once enough have been found: those that may be newer, and may cost less.
_MOST_NEWER, _MOST_CHEAPER = 32, 256


def cheapest(
    lenders: Lenders, bounds: Bounds, hosts: Mask, copies: int, limit: int
) -> list[Choice]:
    """Return the victims on each of up to `limit` hosts that then hold the copies, best first."""
    found: list[tuple[Price, int, Choice]] = []
    rivals = misfits = 0
    for row in lenders.each_loaded(bounds.in_order(hosts)):
        if len(found) >= limit:
            bound, worst, rivals = bounds.price(row), found[limit - 1][0], rivals + 1
            if bound >= worst or rivals > (_MOST_CHEAPER if bound[0] < worst[0] else _MOST_NEWER):
                break
        if (victims := lenders.opening(row, frozenset(), copies)) is not None:
            bisect.insort(found, (price(victims), row, Choice(victims, {row})))
        elif found and (misfits := misfits + 1) > _MOST_CHEAPER:
            break  # before the budget ends, and takes those with it
    return [
        Choice(without_needless(victims, functools.partial(lenders.holds, row, copies=copies)), own)
        for _, row, (victims, own) in found[:limit]
    ]
