"""The pruned search, for trees where slots compete or rules rule most combinations out."""

import itertools
from collections.abc import Iterable, Iterator

from placement.engine.budget import Budget
from placement.engine.candidates.constraints import Contest, Rule, could_fit
from placement.engine.candidates.eligibility import Options
from placement.model.trees import Choice, Node


class Walk:
    """Depth first over the slots.

    It looks ahead once before it starts. After its first dead end it does so before every step,
    so easy trees pay for one look and hard ones are not searched blindly.
    """

    def __init__(
        self, options: Options, rules: list[Rule], contests: list[Contest], budget: Budget
    ) -> None:
        self._options, self._rules, self._budget = options, rules, budget
        self._ledgers = [
            (c, {n: c.room(n) for n in set().union(*map(options.__getitem__, c.amounts))})
            for c in contests
        ]
        self._debits = [
            [(left, c.amounts[slot]) for c, left in self._ledgers if slot in c.amounts]
            for slot in range(len(options))
        ]
        self._due = [[r for r in rules if r.last == slot] for slot in range(len(options))]
        self._chosen = [nodes[0] for nodes in options]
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

    def _fill(self, slot: int) -> Iterator[Iterable[Choice]]:
        """Runs of choices that all start with the providers chosen so far."""
        chosen, debits, due = self._chosen, self._debits[slot], self._due[slot]
        nodes, unfilled = self._affordable(slot), len(chosen) - slot
        if (
            slot >= self._equal_from
            and not due
            and len(nodes) >= unfilled
            and (unfilled == 1 or self._each_takes_one(nodes, slot))
        ):
            self._found += 1
            yield map(tuple(chosen[:slot]).__add__, itertools.permutations(nodes, unfilled))
            return
        found_before, looked = self._found, self._careful
        for node in nodes:
            if self._careful and not looked:
                # This level was entered blindly. One look may spare all its other options.
                looked = True
                if not self._is_hopeful(slot):
                    break
            chosen[slot] = node
            if due and not all(rule.holds(chosen) for rule in due):
                continue
            if unfilled == 1:
                self._found += 1
                yield [tuple(chosen)]
                continue
            for left, amount in debits:
                left[node] -= amount
            if not self._careful or self._is_hopeful(slot + 1):
                yield from self._fill(slot + 1)
            for left, amount in debits:
                left[node] += amount
        if self._found == found_before:
            self._careful = True
            self._budget.spend(len(self._options[slot]))
            if not self._rules:
                self._dead_ends.add(self._state(slot))

    def _each_takes_one(self, nodes: list[Node], slot: int) -> bool:
        """Equal groups on such devices can be filled in any order, with nothing left to check."""
        return any(max(map(left.__getitem__, nodes)) < 2 * n for left, n in self._debits[slot])

    def _affordable(self, slot: int) -> list[Node]:
        nodes = self._options[slot]
        for left, amount in self._debits[slot]:
            nodes = [node for node in nodes if left[node] >= amount]
        return nodes

    def _state(self, slot: int) -> object:
        """With no rules, this is all that the slots from here on depend on."""
        return slot, *(tuple(left.values()) for _, left in self._ledgers)

    def _is_hopeful(self, slot: int) -> bool:
        if self._state(slot) not in self._dead_ends and self._look_ahead(slot):
            return True
        self._budget.spend(sum(map(len, self._options[slot:])))
        return False

    def _look_ahead(self, slot: int) -> Options | None:
        """The options that may still work once the slots before `slot` are settled, or None."""
        options = [[node] for node in self._chosen[:slot]]
        later = range(slot, len(self._options))
        options += map(self._affordable, later) if slot else self._options
        for rule in self._rules:
            rule.narrow(options)
        if all(options) and all(
            could_fit([(n, options[s]) for s, n in contest.amounts.items() if s >= slot], left)
            for contest, left in self._ledgers
        ):
            return options
        return None
