"""Choosing the fewest consumers whose leaving makes a request fit one host.

That is a covering problem, and NP-hard. A greedy cover comes first. Iterative deepening then looks
for fewer victims, or for as few that are less valuable, for as long as its steps last. Sums of what
the candidates free rule out most subsets, and a given test judges the rest.
"""

import bisect
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from placement.engine.budget import STEPS_FOR_A_HOST, Budget, SoftBudget
from placement.model.requests.victims import violations

_MOST_COVERS = 4  # of the greedy ones, that are tested

Amounts = Mapping[Hashable, int]  # of anything that can be counted
Shortfall = Sequence[Amounts]  # the victims must free all of at least one of these

_Vector = Sequence[int]  # an amount of each thing that some shortfall counts
_Need = Sequence[tuple[int, int]]  # positions in a vector, with amounts


class Candidate(NamedTuple):
    frees: Amounts
    kind: Hashable  # equal for those that the test cannot tell apart
    budgets: tuple[str, ...] = ()  # the disruption budgets that it counts against
    is_required: bool = False
    cost: int = 1  # how many victims it counts as, if it is a gang


class Disruptions(NamedTuple):
    """A victim is one *violation* if one of its budgets is used up by the victims before it."""

    allowed: Mapping[str, int]  # by budget
    most_violations: int

    def violations(self, victims: Sequence[Candidate]) -> int:
        """Return their number, counting from the most valuable victim, which is the last."""
        return violations((each.budgets for each in reversed(victims)), self.allowed)


_UNLIMITED = Disruptions({}, 0)


def fewest(
    candidates: Sequence[Candidate],
    shortfalls: Sequence[Shortfall],
    disruptions: Disruptions,
    fits: Callable[[Sequence[int]], bool],
    budget: Budget,
    steps: int,
) -> list[int] | None:
    """Return the positions of the victims, or None if it finds none.

    The least valuable candidates come first. `fits` tells whether the request fits without some,
    and is asked only about those that meet every shortfall. The exact search has so many `steps`.
    Where they end first, no victim can be spared, but fewer others might have done.
    """
    search = Search(candidates, shortfalls, fits, budget, disruptions)
    found = search.greedily()
    # Without a cover the request most likely never fits, though more room can hurt a pod.
    with SoftBudget(budget, steps if found is not None else steps // 8) as own:
        return next(search.exactly(own), None)
    return found if found is None else search.cheapened(found)


class Search:
    """The sets of candidates that would do. Its arguments are those of `fewest`."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        shortfalls: Sequence[Shortfall],
        fits: Callable[[Sequence[int]], bool],
        budget: Budget,
        disruptions: Disruptions = _UNLIMITED,
    ) -> None:
        self._candidates, self._disruptions = candidates, disruptions
        self._fits, self._budget = fits, budget
        self._required = [at for at, each in enumerate(candidates) if each.is_required]
        self._optional = [at for at, each in enumerate(candidates) if not each.is_required]
        every = (some for own in shortfalls for some in own)
        keys = list({key: None for some in every for key, n in some.items() if n > 0})
        self._shortfalls: list[list[_Need]] = [
            [[(keys.index(key), n) for key, n in some.items() if n > 0] for some in own]
            for own in shortfalls
        ]
        self._frees = [[each.frees.get(key, 0) for key in keys] for each in candidates]
        self._size = len(keys)
        self._costs = [candidates[at].cost for at in self._optional]
        self._costs_up_to = list(itertools.accumulate(self._costs))
        self._largest_sums = functools.cache(self._sums_of_largest)
        # Of equal candidates the less valuable must go first (symmetry breaking).
        last: dict[Hashable, int] = {}
        self._equal_before: list[int | None] = []
        for rank, at in enumerate(self._optional):
            own = candidates[at]
            kind = own.kind, own.budgets, own.cost, *self._frees[at]
            self._equal_before.append(last.get(kind))
            last[kind] = rank

    def least(self) -> int | None:
        """Return a lower bound on the optional victims from sums alone, or None if none will do."""
        freed, count = self._freed(self._required), len(self._optional)
        if not self._meets(_plus(freed, self._largest_sums(count, sum(self._costs)))):
            return None
        sizes = self._sizes()
        return next(n for n in sizes if self._meets(_plus(freed, self._largest_sums(count, n))))

    def each(self, steps: int) -> Iterator[list[int]]:
        """Yield what `exactly` does in so many steps or, if it finds none in them, `greedily`."""
        is_found = False
        with SoftBudget(self._budget, steps) as own:
            for victims in self.exactly(own):
                is_found = True
                yield victims
            return
        if not is_found and (cover := self.greedily()):
            yield cover

    def greedily(self) -> list[int] | None:
        """Return few victims of which none can be spared: a cover's, or else some of all."""
        widest: Sequence[_Need] = max(self._shortfalls, key=len, default=[[]])
        covers = (self._cover(each) for each in widest)
        some = sorted((each for each in covers if each is not None), key=len)[:_MOST_COVERS]
        for victims in filter(self._frees_enough, [*some, list(range(len(self._candidates)))]):
            for at in sorted(victims, key=self._order_to_spare):
                fewer = [each for each in victims if each != at]
                if not self._candidates[at].is_required and self._frees_enough(fewer):
                    victims = fewer
            if self._is_allowed(victims):
                return victims
        return None

    def cheapened(self, victims: list[int]) -> list[int]:
        """Return the victims with each exchanged for the least valuable other that would do."""
        for at in sorted({*victims} - {*self._required}, reverse=True):
            rest = [each for each in victims if each != at]
            freed = self._freed(rest)
            others = (each for each in self._optional if each < at and each not in rest)
            enough = (e for e in others if self._meets(_plus(freed, self._frees[e])))
            trials = (sorted([*rest, each]) for each in itertools.islice(enough, 2))
            victims = next(filter(self._frees_enough, filter(self._is_allowed, trials)), victims)
        return victims

    def exactly(self, steps: Budget) -> Iterator[list[int]]:
        """Yield the sets of which none can be spared, the smallest first.

        Those of one size come in colexicographic order, which spares the valuable.
        """
        start = self._required, self._freed(self._required), self._shortfalls
        found: list[set[int]] = []
        for size in self._sizes():
            for victims in self._subsets(*start, size, len(self._optional), [], steps):
                if not any(each.issubset(victims) for each in found):
                    steps.spend(2 * STEPS_FOR_A_HOST)
                    if self._fits(victims):
                        found.append(set(victims))
                        yield victims

    def _sizes(self) -> Iterator[int]:
        """Yield the cost of each subset of the optional candidates, rising (subset sum by bits)."""
        sums = functools.reduce(lambda bits, cost: bits | bits << cost, self._costs, 1)
        return (size for size in range(sums.bit_length()) if sums >> size & 1)

    def _cover(self, first: _Need) -> list[int] | None:
        """Return victims that meet one need and then every shortfall, the most useful first."""
        victims, left = list(self._required), list(self._optional)
        while True:
            freed = self._freed(victims)
            lacking = [0] * self._size
            for own in ([first], *self._shortfalls):
                if len(own) == 1 or not (any(lacking) or self._meets(freed, [own])):
                    for key, amount in min(own, key=lambda need: _lack(need, freed)):
                        lacking[key] = max(lacking[key], amount - freed[key])
            if not any(lacking):
                return sorted(victims)
            self._budget.spend(len(left))
            gains = self._gains(left, lacking)
            useful = (at for at in sorted(left, key=gains.__getitem__, reverse=True) if gains[at])
            best = next((at for at in useful if self._is_allowed(sorted([*victims, at]))), None)
            if best is None:
                return None
            victims.append(best)
            left.remove(best)

    def _order_to_spare(self, at: int) -> tuple[bool, int, int]:
        return not self._candidates[at].budgets, -self._candidates[at].cost, -at

    def _gains(self, left: Sequence[int], lacking: _Vector) -> dict[int, float]:
        """Return what each would cover. A thing weighs by how many victims it still needs."""
        gains = dict.fromkeys(left, 0.0)
        for key in (key for key, amount in enumerate(lacking) if amount):
            covered = [min(self._frees[at][key], lacking[key]) for at in left]
            weight = lacking[key] / max([1, *covered]) ** 2
            for at, amount in zip(left, covered, strict=True):
                gains[at] += weight * amount / self._candidates[at].cost
        return gains

    def _subsets(
        self,
        chosen: list[int],
        freed: _Vector,
        shortfalls: Sequence[Sequence[_Need]],
        more: int,
        below: int,
        owed: list[int],
        steps: Budget,
    ) -> Iterator[list[int]]:
        """Yield `chosen` with optional candidates `below` a rank, which cost so much `more`.

        Those that are `owed` must be among them, as equal and more valuable ones are.
        """
        steps.spend(8 + 2 * sum(map(len, shortfalls)))
        most = _plus(freed, self._largest_sums(below, more))
        within_reach = [[need for need in own if not _lack(need, most)] for own in shortfalls]
        if len(owed) > more or not (all(within_reach) and self._is_allowed(chosen)):
            return
        if not more:
            yield chosen
            return
        first = bisect.bisect_left(self._costs_up_to, more)
        for rank in (e for e in range(max([first, *owed]), below) if self._costs[e] <= more):
            equal, others = self._equal_before[rank], [each for each in owed if each != rank]
            others += [] if equal is None else [equal]
            at = self._optional[rank]
            with_it = sorted([*chosen, at]), _plus(freed, self._frees[at]), within_reach
            yield from self._subsets(*with_it, more - self._costs[rank], rank, others, steps)

    def _sums_of_largest(self, below: int, count: int) -> _Vector:
        """Return the most of each thing that the first optional candidates free at some cost."""
        cheap = (at for at in self._optional[:below] if self._candidates[at].cost <= count)
        columns = zip(*map(self._frees.__getitem__, cheap), strict=True)
        return [sum(sorted(each, reverse=True)[:count]) for each in columns] or [0] * self._size

    def _freed(self, victims: Sequence[int]) -> _Vector:
        return functools.reduce(_plus, (self._frees[at] for at in victims), [0] * self._size)

    def _meets(self, freed: _Vector, shortfalls: Sequence[Sequence[_Need]] = ()) -> bool:
        return all(any(not _lack(e, freed) for e in own) for own in shortfalls or self._shortfalls)

    def _frees_enough(self, victims: Sequence[int]) -> bool:
        self._budget.spend(len(victims))
        if not self._meets(self._freed(victims)):
            return False
        self._budget.spend(STEPS_FOR_A_HOST)
        return self._fits(victims)

    def _is_allowed(self, victims: Sequence[int]) -> bool:
        own = [each for each in map(self._candidates.__getitem__, victims) if each.budgets]
        return not own or self._disruptions.violations(own) <= self._disruptions.most_violations


def _plus(some: _Vector, more: _Vector) -> _Vector:
    return list(map(operator.add, some, more))


def _lack(need: _Need, freed: _Vector) -> float:
    """Return the fractions of a need's amounts that are not freed, summed."""
    return sum([(amount - freed[key]) / amount for key, amount in need if freed[key] < amount])
