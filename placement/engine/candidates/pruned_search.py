"""The search for trees where demands compete for room, or constraints rule out most choices."""

import itertools
from collections.abc import Iterable, Iterator

from placement.engine.budget import Budget
from placement.engine.candidates.constraints import Constraint, SharedCapacity, could_fit
from placement.engine.candidates.eligibility import Options
from placement.model.search.trees import Choice, ProviderNode


class PrunedSearch:
    """Backtracking over the demands of one tree, with forward checking and memoized dead ends.

    It checks forward once before it starts. After its first dead end it does so before every step,
    so that easy trees pay for one check and hard ones are not searched blindly.
    """

    def __init__(
        self,
        options: Options,
        constraints: list[Constraint],
        capacities: list[SharedCapacity],
        budget: Budget,
    ) -> None:
        self._options, self._constraints, self._budget = options, constraints, budget
        # Each shared capacity, with the room that is left on each provider.
        self._ledgers: list[tuple[SharedCapacity, dict[ProviderNode, int]]] = []
        for shared in capacities:
            reachable = set().union(*map(options.__getitem__, shared.amounts))
            self._ledgers.append((shared, {each: shared.room(each) for each in reachable}))
        indexes = range(len(options))
        # For each demand: the room that it draws on, and the amount that it takes.
        self._debits = [
            [(left, each.amounts[index]) for each, left in self._ledgers if index in each.amounts]
            for index in indexes
        ]
        # For each demand: the constraints that can be checked once it has a provider.
        self._due = [[each for each in constraints if each.last == index] for index in indexes]
        self._chosen = [providers[0] for providers in options]
        self._equal_from = len(options)  # the demands from here to the end are interchangeable
        self._found = 0
        self._checks_forward = False  # set at the first dead end
        self._dead_ends: set[object] = set()

    def start(self) -> Iterator[Choice]:
        """Return a lazy stream of all the choices."""
        pruned = self._forward_check(0)
        if pruned is None:
            return iter(())
        self._options = pruned
        self._equal_from = last = len(pruned) - 1
        while self._equal_from and self._are_equal(self._equal_from - 1, last):
            self._equal_from -= 1
        return itertools.chain.from_iterable(self._extend(0))

    def _are_equal(self, one: int, other: int) -> bool:
        """Return whether the demands at these two indexes are interchangeable."""
        return (
            not (self._due[one] or self._due[other])
            and self._options[one] == self._options[other]
            and all(each.amounts.get(one) == each.amounts.get(other) for each, _ in self._ledgers)
        )

    def _extend(self, index: int) -> Iterator[Iterable[Choice]]:
        """Yield, in batches, the choices that start with the providers chosen before `index`."""
        chosen, debits, due = self._chosen, self._debits[index], self._due[index]
        providers, remaining = self._with_room(index), len(chosen) - index
        if (
            index >= self._equal_from
            and not due
            and len(providers) >= remaining
            and (remaining == 1 or self._each_takes_one(providers, index))
        ):
            # Every permutation of these providers is a choice, so the rest needs no search.
            self._found += 1
            yield map(tuple(chosen[:index]).__add__, itertools.permutations(providers, remaining))
            return
        found_before, checked = self._found, self._checks_forward
        for provider in providers:
            if self._checks_forward and not checked:
                # This level was entered without a check. One now may rule out its other options.
                checked = True
                if not self._may_succeed(index):
                    break
            chosen[index] = provider
            if due and not all(constraint.holds(chosen) for constraint in due):
                continue
            if remaining == 1:
                self._found += 1
                yield [tuple(chosen)]
                continue
            for left, amount in debits:
                left[provider] -= amount
            if not self._checks_forward or self._may_succeed(index + 1):
                yield from self._extend(index + 1)
            for left, amount in debits:
                left[provider] += amount
        if self._found == found_before:
            self._checks_forward = True
            self._budget.spend(len(self._options[index]))
            if not self._constraints:
                self._dead_ends.add(self._memo_key(index))

    def _each_takes_one(self, providers: list[ProviderNode], index: int) -> bool:
        """Return True if none of the providers has room for this demand twice.

        Equal demands can then take them in any order, with nothing left to check.
        """
        return any(
            max(map(left.__getitem__, providers)) < 2 * amount
            for left, amount in self._debits[index]
        )

    def _with_room(self, index: int) -> list[ProviderNode]:
        """Return the demand's options that still have room for it."""
        providers = self._options[index]
        for left, amount in self._debits[index]:
            providers = [provider for provider in providers if left[provider] >= amount]
        return providers

    def _memo_key(self, index: int) -> object:
        """Return all that the demands from `index` on depend on, if there are no constraints."""
        return index, *(tuple(left.values()) for _, left in self._ledgers)

    def _may_succeed(self, index: int) -> bool:
        """Return False if the providers chosen before `index` are sure to lead to a dead end."""
        if self._memo_key(index) not in self._dead_ends and self._forward_check(index):
            return True
        self._budget.spend(sum(map(len, self._options[index:])))
        return False

    def _forward_check(self, index: int) -> Options | None:
        """Return the options that remain, given the providers chosen before `index`.

        Return None if they cannot serve all the demands.
        """
        options = [[provider] for provider in self._chosen[:index]]
        later = range(index, len(self._options))
        options += map(self._with_room, later) if index else self._options
        for constraint in self._constraints:
            constraint.prune(options)
        if all(options) and all(
            could_fit([(n, options[at]) for at, n in shared.amounts.items() if at >= index], left)
            for shared, left in self._ledgers
        ):
            return options
        return None
