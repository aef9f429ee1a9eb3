"""The pruned search, for trees where slots compete or rules rule most combinations out."""

import itertools
from collections.abc import Iterable, Iterator

from placement.engine.budget import Budget
from placement.engine.candidates.constraints import Rule, SharedCapacity, could_fit
from placement.engine.candidates.eligibility import Options
from placement.model.trees import Choice, ProviderNode


class PrunedSearch:
    """Depth first over the slots.

    It looks ahead once before it starts. After its first dead end it does so before every step,
    so easy trees pay for one look and hard ones are not searched blindly.
    """

    def __init__(
        self, options: Options, rules: list[Rule], contests: list[SharedCapacity], budget: Budget
    ) -> None:
        self._options, self._rules, self._budget = options, rules, budget
        self._ledgers = [
            (c, {n: c.room(n) for n in set().union(*map(options.__getitem__, c.amounts))})
            for c in contests
        ]
        self._debits = [
            [(left, c.amounts[demand]) for c, left in self._ledgers if demand in c.amounts]
            for demand in range(len(options))
        ]
        self._due = [[r for r in rules if r.last == demand] for demand in range(len(options))]
        self._chosen = [providers[0] for providers in options]
        self._equal_from = len(options)  # the slots from here to the end ask the same
        self._found = 0
        self._careful = False
        self._dead_ends: set[object] = set()

    def start(self) -> Iterator[Choice]:
        narrowed = self._look_ahead(0)
        if narrowed is None:
            return iter(())
        self._options = narrowed
        self._equal_from = last = len(narrowed) - 1
        while self._equal_from and self._are_equal(self._equal_from - 1, last):
            self._equal_from -= 1
        return itertools.chain.from_iterable(self._fill(0))

    def _are_equal(self, one: int, other: int) -> bool:
        return (
            not (self._due[one] or self._due[other])
            and self._options[one] == self._options[other]
            and all(c.amounts.get(one) == c.amounts.get(other) for c, _ in self._ledgers)
        )

    def _fill(self, demand: int) -> Iterator[Iterable[Choice]]:
        """Runs of choices that all start with the providers chosen so far."""
        chosen, debits, due = self._chosen, self._debits[demand], self._due[demand]
        providers, unfilled = self._affordable(demand), len(chosen) - demand
        if (
            demand >= self._equal_from
            and not due
            and len(providers) >= unfilled
            and (unfilled == 1 or self._each_takes_one(providers, demand))
        ):
            self._found += 1
            yield map(tuple(chosen[:demand]).__add__, itertools.permutations(providers, unfilled))
            return
        found_before, looked = self._found, self._careful
        for provider in providers:
            if self._careful and not looked:
                # This level was entered blindly. One look may spare all its other options.
                looked = True
                if not self._is_hopeful(demand):
                    break
            chosen[demand] = provider
            if due and not all(rule.holds(chosen) for rule in due):
                continue
            if unfilled == 1:
                self._found += 1
                yield [tuple(chosen)]
                continue
            for left, amount in debits:
                left[provider] -= amount
            if not self._careful or self._is_hopeful(demand + 1):
                yield from self._fill(demand + 1)
            for left, amount in debits:
                left[provider] += amount
        if self._found == found_before:
            self._careful = True
            self._budget.spend(len(self._options[demand]))
            if not self._rules:
                self._dead_ends.add(self._state(demand))

    def _each_takes_one(self, providers: list[ProviderNode], demand: int) -> bool:
        """Equal groups on such devices can be filled in any order, with nothing left to check."""
        return any(
            max(map(left.__getitem__, providers)) < 2 * n for left, n in self._debits[demand]
        )

    def _affordable(self, demand: int) -> list[ProviderNode]:
        providers = self._options[demand]
        for left, amount in self._debits[demand]:
            providers = [provider for provider in providers if left[provider] >= amount]
        return providers

    def _state(self, demand: int) -> object:
        """With no rules, this is all that the slots from here on depend on."""
        return demand, *(tuple(left.values()) for _, left in self._ledgers)

    def _is_hopeful(self, demand: int) -> bool:
        if self._state(demand) not in self._dead_ends and self._look_ahead(demand):
            return True
        self._budget.spend(sum(map(len, self._options[demand:])))
        return False

    def _look_ahead(self, demand: int) -> Options | None:
        """The options that may still work once the slots before `slot` are settled, or None."""
        options = [[provider] for provider in self._chosen[:demand]]
        later = range(demand, len(self._options))
        options += map(self._affordable, later) if demand else self._options
        for rule in self._rules:
            rule.narrow(options)
        if all(options) and all(
            could_fit([(n, options[s]) for s, n in contest.amounts.items() if s >= demand], left)
            for contest, left in self._ledgers
        ):
            return options
        return None
