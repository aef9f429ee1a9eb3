"""The further victims that free enough of sharing providers. They may be on any host."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from placement.engine import covering
from placement.engine.budget import SoftBudget
from placement.engine.numa.plan import amounts_of
from placement.engine.preemption.lenders import Lenders, Victim, Victims, in_order_to_spare, price
from placement.model.search.trees import InventoryKey

_STEPS, _FEW = 20_000, 6  # for the exact search, which is made if so few victims are enough
_MOST_CANDIDATES = 50  # in that, of the newest and of the largest
_CANDIDATES_FOR_A_STEP = 20

_Amounts = Counter[Hashable]  # by inventory


class Sharing:
    """Some trees with sharing providers, of which `lenders` takes all victims to have left."""

    def __init__(self, lenders: Lenders, rows: Iterable[int]) -> None:
        self._lenders, self.frees = lenders, defaultdict[Victim, _Amounts](Counter)
        self._slack: dict[InventoryKey, int] = {}
        for site, parts in map(lenders.__getitem__, rows):
            self._slack |= zip(site.ground.keys, site.slack, strict=True)
            for each in parts:
                self.frees[each.victim].update({site.ground.keys[at]: n for at, n in each.spot})
        self._covers: dict[Hashable, Victims] = {}

    def for_host(self, row: int, victims: Victims, copies: int) -> Victims | None:
        """Return what `completed` does for a host's victims, or None if they make no room."""
        want = self._lenders.want
        plans = want.state.plans(want.tree_of(self._lenders.site(row, victims)), copies)
        return self.completed(victims, {row: copies}, amounts_of(plans)) if plans else None

    def lacking(self, taken: Mapping[InventoryKey, int]) -> Counter[Hashable]:
        """Return what victims must free of each inventory, for some amounts to be taken."""
        return +_Amounts({k: n - self._slack[k] for k, n in taken.items() if k in self._slack})

    def completed(
        self, victims: Victims, copies: Mapping[int, int], taken: Mapping[InventoryKey, int]
    ) -> Victims:
        """Return victims with which what is `taken` is free too, and none that is then needless.

        The given ones make room for so many `copies`, by row.
        """
        rest = (lacking := self.lacking(taken)) - self.freed(victims)
        # The cover for the same amounts will usually serve many hosts.
        if not victims.isdisjoint(cover := self._cover_of(rest, frozenset())):
            cover = self._cover_of(rest, victims)
        gone, where = {*victims, *cover}, self._lenders.rows_by_victim(copies)
        freed = self.freed(gone)
        self._lenders.budget.spend(len(gone))
        for each in in_order_to_spare(gone):
            gone.remove(each)
            without = freed - self.frees.get(each, Counter())
            still_fit = (self._lenders.holds(row, gone, copies[row]) for row in where.get(each, ()))
            if without >= lacking and all(still_fit):
                freed = without
            else:
                gone.add(each)
        return frozenset(gone)

    def freed(self, victims: Iterable[Victim]) -> _Amounts:
        found = _Amounts()
        for each in victims:
            found.update(self.frees.get(each, ()))
        return found

    def _cover_of(self, lacking: _Amounts, but: Victims) -> Victims:
        if (key := (frozenset(lacking.items()), but)) not in self._covers:
            self._lenders.budget.spend(len(self.frees) // _CANDIDATES_FOR_A_STEP)
            useful = [e for e, own in self.frees.items() if e not in but and own.keys() & lacking]
            costless = self._greedily([each for each in useful if not each.cost], lacking)
            paying = [each for each in useful if each.cost]
            self._covers[key] = costless | self._cheapest(paying, lacking - self.freed(costless))
        return self._covers[key]

    def _cheapest(self, candidates: Sequence[Victim], lacking: _Amounts) -> Victims:
        found = self._greedily(candidates, lacking)
        if not 0 < len(found) <= _FEW:
            return found
        newest, largest = sorted(candidates, reverse=True), self._by_use(candidates, lacking)
        some = sorted({*newest[:_MOST_CANDIDATES], *largest[:_MOST_CANDIDATES]}, reverse=True)
        given = [covering.Candidate(self.frees[e], None, cost=e.cost) for e in some]
        search = covering.Search(given, [[lacking]], lambda _: True, self._lenders.budget)
        with SoftBudget(self._lenders.budget, _STEPS) as steps:
            for chosen in search.exactly(steps):
                return min(found, frozenset(map(some.__getitem__, chosen)), key=price)
        return found

    def _greedily(self, candidates: Sequence[Victim], lacking: _Amounts) -> Victims:
        found = set()
        for each in self._by_use(candidates, lacking):
            if self.frees[each].keys() & lacking:
                found.add(each)
                lacking = lacking - self.frees[each]
        return frozenset(found)

    def _by_use(self, candidates: Sequence[Victim], lacking: _Amounts) -> list[Victim]:
        """Return first those that cover most for their cost, and of those the newest."""

        def use(victim: Victim) -> tuple[float, int]:
            own = self.frees[victim]
            covered = sum([min(1, own[key] / amount) for key, amount in lacking.items()])
            return covered / max(1, victim.cost), victim.first_id

        return sorted(candidates, key=use, reverse=True)
