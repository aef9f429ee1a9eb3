"""The victims that free enough of sharing providers, once the hosts have been chosen."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping

from placement.engine.preemption.lenders import Lenders, Victim, Victims
from placement.engine.schedule import victims as covering
from placement.model.search.trees import InventoryKey

_STEPS = 50_000
_MOST_CANDIDATES = 200  # of the newest and of the largest, unless those free too little


def cover(
    lenders: Lenders, rows: Collection[int], gone: Victims, amounts: Mapping[InventoryKey, int]
) -> Victims:
    """Return the victims with those that the trees in some rows need, to give the amounts."""
    frees, lacking = defaultdict[Victim, Counter[Hashable]](Counter), dict[Hashable, int]()
    gone = gone.union(each for each in lenders.victims_on(rows) if not each.cost)
    for row in rows:
        site = lenders.site(row, gone)
        pairs = zip(site.ground.keys, site.slack, strict=True)
        lacking |= {key: amounts[key] - n for key, n in pairs if amounts.get(key, n) > n}
        for part in (each for each in lenders[row].parts if each.victim not in gone):
            own = {site.ground.keys[at]: amount for at, amount in part.spot}
            frees[part.victim].update({key: n for key, n in own.items() if key in lacking})
    newest = sorted((each for each, own in frees.items() if own), reverse=True)
    largest = sorted(newest, key=lambda each: -frees[each].total() / each.cost)
    for some in sorted({*newest[:_MOST_CANDIDATES], *largest[:_MOST_CANDIDATES]})[::-1], newest:
        candidates = [covering.Candidate(frees[each], None, cost=each.cost) for each in some]
        search = covering.Search(candidates, [[lacking]], lambda _: True, lenders.budget)
        if search.least() is not None:
            return gone.union(some[at] for at in next(search.each(_STEPS), range(len(some))))
    return gone.union(newest)
