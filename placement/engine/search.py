"""Combining the providers around one tree into candidates, lazily."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping

from placement.engine.budget import Budget
from placement.engine.contests import Contest, contests_of, could_fit
from placement.engine.eligibility import Eligibility, Options, Pools, no_pools, slots_of
from placement.engine.rules import Rule, rules_of
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.queries import CandidateQuery
from placement.model.trees import Choice, Node, Tree

# Up to this many combinations, trying them all is quicker than pruning.
_FEW_COMBINATIONS = 32


class Search:
    """One query, put to one tree after another. No candidate is given twice."""

    def __init__(
        self,
        query: CandidateQuery,
        budget: Budget,
        roots: Mapping[str, int] | None = None,
        pools: Pools = no_pools,
        *,
        shuffled: bool = False,
    ) -> None:
        self.slots = slots_of(query)
        self._eligibility = Eligibility(query, self.slots, roots or {}, pools)
        self._rules = list(rules_of(query, self.slots))
        self._checks = [rule.holds for rule in reversed(self._rules)]
        self._contests = contests_of(query, self.slots)
        self._budget, self._shuffled = budget, shuffled
        self._by_allocations = not query.with_mappings and bool(self._contests)
        self._may_repeat = self._by_allocations or pools is not no_pools
        self._seen: set[object] = set()

    def choices(self, tree: Tree) -> Iterator[Choice]:
        options = self._eligibility.options(tree)
        if options is None:
            return iter(())
        if self._shuffled:
            options = [random.sample(nodes, len(nodes)) for nodes in options]
        found: Iterator[Choice]
        if self._contests or (self._rules and math.prod(map(len, options)) > _FEW_COMBINATIONS):
            found = _Walk(options, self._rules, self._contests, self._budget).start()
        else:
            found = itertools.product(*options)
            for holds in self._checks:
                found = filter(holds, found)
        return filter(self._is_new, found) if self._may_repeat else found

    def _is_new(self, choice: Choice) -> bool:
        key: object
        if self._by_allocations:
            taken: Counter[tuple[int, str]] = Counter()
            for slot, node in zip(self.slots, choice, strict=True):
                for resource_class, amount in slot.resources:
                    taken[node.id, resource_class] += amount
            key = frozenset(taken.items())
        else:
            # Only sharing providers can be reached from two trees.
            for node in choice:
                if SHARES_VIA_AGGREGATE not in node.traits:
                    return True
            key = tuple(node.id for node in choice)
        if key in self._seen:
            self._budget.spend(1)
            return False
        self._seen.add(key)
        return True


class _Walk:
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
        self._found = 0
        self._careful = False
        self._dead_ends: set[object] = set()

    def start(self) -> Iterator[Choice]:
        narrowed = self._look_ahead(0)
        if narrowed is None:
            return iter(())
        self._options = narrowed
        return self._fill(0)

    def _fill(self, slot: int) -> Iterator[Choice]:
        chosen, debits, due = self._chosen, self._debits[slot], self._due[slot]
        is_last = slot == len(chosen) - 1
        found_before, looked = self._found, self._careful
        for node in self._affordable(slot):
            if self._careful and not looked:
                # This level was entered blindly. One look may spare all its other options.
                looked = True
                if not self._is_hopeful(slot):
                    break
            chosen[slot] = node
            if due and not all(rule.holds(chosen) for rule in due):
                continue
            if is_last:
                self._found += 1
                yield tuple(chosen)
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
