"""Choosing the fewest consumers whose leaving makes a request fit one host.

It is iterative deepening over subsets, in the order that spares the more valuable ones
(colexicographic). Sums of what the candidates free rule out most subsets, and a given test judges
the rest. Where that takes too long, it starts from all of them and spares one after another.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from placement.engine.budget import STEPS_FOR_A_HOST, Budget, SoftBudget
from placement.model.requests.victims import violations

_STEPS_FOR_THE_FEWEST = 200 * STEPS_FOR_A_HOST

Amounts = Mapping[Hashable, int]  # of anything that can be counted
Shortfall = Sequence[Amounts]  # the victims must free all of at least one of these


class Candidate(NamedTuple):
    frees: Amounts
    kind: Hashable  # equal for those that the test cannot tell apart
    budgets: tuple[str, ...] = ()  # the disruption budgets that it counts against
    is_required: bool = False


class Disruptions(NamedTuple):
    """A victim is one *violation* if one of its budgets is used up by the victims before it."""

    allowed: Mapping[str, int]  # by budget
    most_violations: int

    def violations(self, victims: Sequence[Candidate]) -> int:
        """Return their number, counting from the most valuable victim, which is the last."""
        return violations((each.budgets for each in reversed(victims)), self.allowed)


def fewest(
    candidates: Sequence[Candidate],
    shortfalls: Sequence[Shortfall],
    disruptions: Disruptions,
    fits: Callable[[Sequence[int]], bool],
    budget: Budget,
) -> list[int] | None:
    """Return the positions of the victims, or None if it finds none.

    The least valuable candidates come first. `fits` tells whether the request fits without some,
    and is asked only about those that meet every shortfall. It must hold for all of them together.
    """
    search = _Search(candidates, shortfalls, disruptions, fits)
    everyone = list(range(len(candidates)))
    if not search.frees_enough(everyone, budget):
        return None
    with SoftBudget(budget, _STEPS_FOR_THE_FEWEST) as steps:
        return search.exactly(steps)
    return search.by_sparing(everyone, budget)


class _Search:
    def __init__(
        self,
        candidates: Sequence[Candidate],
        shortfalls: Sequence[Shortfall],
        disruptions: Disruptions,
        fits: Callable[[Sequence[int]], bool],
    ) -> None:
        self._candidates, self._shortfalls = candidates, shortfalls
        self._disruptions, self._fits = disruptions, fits
        self._required = [at for at, each in enumerate(candidates) if each.is_required]
        self._optional = [at for at, each in enumerate(candidates) if not each.is_required]
        self._counted = {key for own in shortfalls for some in own for key in some}
        self._largest_sums = functools.cache(self._sums_of_largest)
        # Of equal candidates the less valuable must go first (symmetry breaking).
        last: dict[Hashable, int] = {}
        self._equal_before: list[int | None] = []
        for rank, each in enumerate(map(candidates.__getitem__, self._optional)):
            kind = each.kind, each.budgets, *(each.frees.get(key, 0) for key in self._counted)
            self._equal_before.append(last.get(kind))
            last[kind] = rank

    def exactly(self, steps: Budget) -> list[int] | None:
        for size in range(len(self._optional) + 1):
            for victims in self._subsets(self._required, size, len(self._optional), [], steps):
                steps.spend(STEPS_FOR_A_HOST)
                if self._fits(victims):
                    return victims
        return None

    def by_sparing(self, victims: list[int], budget: Budget) -> list[int] | None:
        """Return victims of which none can be spared. Those with a budget are tried first."""
        for at in sorted(self._optional, key=lambda at: (not self._candidates[at].budgets, -at)):
            if self.frees_enough(fewer := [each for each in victims if each != at], budget):
                victims = fewer
        return victims if self._is_allowed(victims) else None

    def frees_enough(self, victims: Sequence[int], budget: Budget) -> bool:
        budget.spend(len(victims))
        if not self._could_free_enough(victims, 0, 0):
            return False
        budget.spend(STEPS_FOR_A_HOST)
        return self._fits(victims)

    def _subsets(
        self, chosen: list[int], more: int, below: int, owed: list[int], steps: Budget
    ) -> Iterator[list[int]]:
        """Yield `chosen` with so many `more` of the optional candidates `below` a rank.

        Those that are `owed` must be among them, as equal and more valuable ones are.
        """
        steps.spend(4 + len(chosen))
        if len(owed) > more or not self._could_free_enough(chosen, more, below):
            return
        if not self._is_allowed(chosen):
            return
        if not more:
            yield chosen
            return
        for rank in range(max([more - 1, *owed]), below):
            equal, others = self._equal_before[rank], [each for each in owed if each != rank]
            others += [] if equal is None else [equal]
            with_it = sorted([*chosen, self._optional[rank]])
            yield from self._subsets(with_it, more - 1, rank, others, steps)

    def _could_free_enough(self, chosen: Sequence[int], more: int, below: int) -> bool:
        """Return whether they meet the shortfalls, with the `more` that free most of each thing."""

        def most(key: Hashable) -> int:
            freed = sum([self._candidates[at].frees.get(key, 0) for at in chosen])
            return freed + (self._largest_sums(key, below)[more] if more else 0)

        return all(
            any(all(most(key) >= amount for key, amount in some.items()) for some in own)
            for own in self._shortfalls
        )

    def _sums_of_largest(self, key: Hashable, below: int) -> list[int]:
        own = (self._candidates[at].frees.get(key, 0) for at in self._optional[:below])
        return [0, *itertools.accumulate(sorted(own, reverse=True))]

    def _is_allowed(self, victims: Sequence[int]) -> bool:
        own = [each for each in map(self._candidates.__getitem__, victims) if each.budgets]
        return not own or self._disruptions.violations(own) <= self._disruptions.most_violations
