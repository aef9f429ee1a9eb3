"""Combining the providers around one tree into candidates, lazily.

Taking from many trees in turn, so that one wide host cannot fill an answer.
"""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator

from placement.engine.budget import Budget
from placement.engine.candidates.constraints import contests_of, rules_of
from placement.engine.candidates.eligibility import Eligibility, demands_of
from placement.engine.candidates.pruned_search import PrunedSearch
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.queries import CandidateQuery
from placement.model.trees import Choice, SearchContext, Tree, no_sharing_providers

# Up to this many combinations, trying them all is quicker than pruning.
_FEW_COMBINATIONS = 32


class Search:
    """One query, put to one tree after another. No candidate is given twice."""

    def __init__(
        self,
        query: CandidateQuery,
        budget: Budget,
        context: SearchContext,
        *,
        shuffled: bool = False,
    ) -> None:
        self.demands = demands_of(query)
        self._eligibility = Eligibility(query, self.demands, context)
        self._rules = list(rules_of(query, self.demands))
        self._checks = [rule.holds for rule in reversed(self._rules)]
        self._contests = contests_of(query, self.demands)
        self._budget, self._shuffled = budget, shuffled
        self._by_allocations = not query.with_mappings and bool(self._contests)
        self._may_repeat = (
            self._by_allocations or context.sharing_providers is not no_sharing_providers
        )
        self._seen: set[object] = set()

    def choices(self, tree: Tree) -> Iterator[Choice]:
        options = self._eligibility.options(tree)
        if options is None:
            return iter(())
        if self._shuffled:
            options = [random.sample(providers, len(providers)) for providers in options]
        found: Iterator[Choice]
        if self._contests or (self._rules and math.prod(map(len, options)) > _FEW_COMBINATIONS):
            found = PrunedSearch(options, self._rules, self._contests, self._budget).start()
        else:
            found = itertools.product(*options)
            for holds in self._checks:
                found = filter(holds, found)
        return filter(self._is_new, found) if self._may_repeat else found

    def finds_any(self, tree: Tree) -> bool:
        """Even if it is one that another tree has also given."""
        self._seen.clear()
        return next(self.choices(tree), None) is not None

    def _is_new(self, choice: Choice) -> bool:
        key: object
        if self._by_allocations:
            taken: Counter[tuple[int, str]] = Counter()
            for demand, provider in zip(self.demands, choice, strict=True):
                for resource_class, amount in demand.resources:
                    taken[provider.id, resource_class] += amount
            key = frozenset(taken.items())
        else:
            # Only sharing providers can be reached from two trees.
            for provider in choice:
                if SHARES_VIA_AGGREGATE not in provider.traits:
                    return True
            key = tuple(provider.id for provider in choice)
        if key in self._seen:
            self._budget.spend(1)
            return False
        self._seen.add(key)
        return True


_MOST_ROUNDS = 64


class RoundRobin:
    def __init__(self, wanted: int) -> None:
        self.missing = wanted
        self.taken: list[Choice] = []
        self._waiting: list[Iterator[Choice]] = []

    def offer(self, streams: Iterable[Iterator[Choice]]) -> None:
        """Give each stream one turn, until enough is taken."""
        for stream in streams:
            if (choice := next(stream, None)) is not None:
                self.taken.append(choice)
                self._waiting.append(stream)
                self.missing -= 1
                if not self.missing:
                    return

    def drain(self, streams: Iterable[Iterator[Choice]]) -> None:
        """Take from each stream to its end, which is quicker where all will be taken anyway."""
        found = list(itertools.islice(itertools.chain.from_iterable(streams), self.missing))
        self.taken += found
        self.missing -= len(found)

    def finish(self) -> list[Choice]:
        """Go round the streams that had something, until enough is taken or none has more."""
        while self.missing and self._waiting:
            streams, self._waiting = self._waiting, []
            if (rounds := min(self.missing // len(streams), _MOST_ROUNDS)) < 2:
                self.offer(streams)
                continue
            # Many rounds at once: the same result, with less switching between streams.
            runs = [list(itertools.islice(stream, rounds)) for stream in streams]
            self.taken += filter(None, itertools.chain(*itertools.zip_longest(*runs)))
            self.missing -= sum(map(len, runs))
            self._waiting = [s for s, run in zip(streams, runs, strict=True) if len(run) == rounds]
        return self.taken
