"""The cheapest hosts for a request that lies on one, by best-first search over their bounds."""

import bisect
import functools

from placement.engine.preemption.bounds import Bounds
from placement.engine.preemption.lenders import (
    Choice,
    Lenders,
    Price,
    Victims,
    price,
    without_needless,
)
from placement.engine.preemption.sharing import Sharing
from placement.model.search.host_table import Mask

# Hosts that are examined once enough have been found: those that may be newer, and may cost less.
_MOST_NEWER, _MOST_CHEAPER = 32, 256


def cheapest(
    lenders: Lenders, sharing: Sharing, bounds: Bounds, hosts: Mask, copies: int, limit: int
) -> list[Choice]:
    """Return the victims on each of up to `limit` hosts that then hold the copies, best first."""
    found: list[tuple[Price, int, Choice]] = []
    rivals = misfits = 0
    for row in lenders.each_loaded(bounds.in_order(hosts)):
        if len(found) >= limit:
            bound, worst, rivals = bounds.price(row), found[limit - 1][0], rivals + 1
            if bound >= worst or rivals > (_MOST_CHEAPER if bound[0] < worst[0] else _MOST_NEWER):
                break
        if (victims := _on_host(lenders, sharing, row, copies)) is not None:
            bisect.insort(found, (price(victims), row, Choice(victims, {row})))
        elif found and (misfits := misfits + 1) > _MOST_CHEAPER:
            break  # before the budget ends, and takes those with it
    return [choice for _, _, choice in found[:limit]]


def _on_host(lenders: Lenders, sharing: Sharing, row: int, copies: int) -> Victims | None:
    openings = lenders.openings(row, frozenset(), copies)
    if sharing.frees:  # of which a dearer opening may free more
        completed = (sharing.for_host(row, each, copies) for each in openings)
        return min((each for each in completed if each is not None), key=price, default=None)
    for each in openings:
        is_paid_for = all(victim.cost for victim in each)  # and so has none to spare
        holds = functools.partial(lenders.holds, row, copies=copies)
        return each if is_paid_for else without_needless(each, holds)
    return None
