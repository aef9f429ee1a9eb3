"""The entry points of a candidates query: `Search` within a tree, `RoundRobin` across trees."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator

from placement.engine.budget import Budget
from placement.engine.candidates.constraints import constraints_of, shared_capacities_of
from placement.engine.candidates.eligibility import Eligibility, Options, demands_of
from placement.engine.candidates.pruned_search import PrunedSearch
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.queries import CandidateQuery
from placement.model.search.trees import Choice, SearchContext, Tree, no_sharing_providers

# Up to this many combinations, trying them all is quicker than pruning.
FEW_COMBINATIONS = 32
_MOST_ROUNDS = 64  # that RoundRobin takes in one batch


class Search:
    """One candidates query, put to one tree after another. No candidate is given twice."""

    def __init__(
        self,
        query: CandidateQuery,
        budget: Budget,
        context: SearchContext,
        *,
        shuffled: bool = False,
    ) -> None:
        self.demands = demands_of(query)
        self.options = Eligibility(query, self.demands, context).options
        self._constraints = list(constraints_of(query, self.demands))
        self._checks = [constraint.holds for constraint in reversed(self._constraints)]
        self._capacities = shared_capacities_of(query, self.demands)
        self._budget, self._shuffled = budget, shuffled
        self._by_allocations = not query.with_mappings and bool(self._capacities)
        self._may_repeat = (
            self._by_allocations or context.sharing_providers is not no_sharing_providers
        )
        self._seen: set[object] = set()

    def choices(self, tree: Tree) -> Iterator[Choice]:
        """Return a lazy stream of the choices that the tree and its sharing providers allow.

        Where demands do not compete and there is little to rule out, it filters the Cartesian
        product of their options. Otherwise it uses PrunedSearch.
        """
        options = self.options(tree)
        if options is None:
            return iter(())
        if self._shuffled:
            options = [random.sample(providers, len(providers)) for providers in options]
        found: Iterator[Choice]
        constraints, capacities = self._constraints, self._capacities
        if capacities or (constraints and math.prod(map(len, options)) > FEW_COMBINATIONS):
            found = PrunedSearch(options, constraints, capacities, self._budget).start()
        else:
            found = self._product(options)
        return filter(self._is_new, found) if self._may_repeat else found

    def finds_any(self, tree: Tree) -> bool:
        """Return whether the tree has a candidate, even one that another tree has also given."""
        self._seen.clear()
        return next(self.choices(tree), None) is not None

    def key_of(self, choice: Choice) -> object:
        """Return a key that is equal for choices that an answer would show alike."""
        if not self._by_allocations:
            return tuple(provider.id for provider in choice)
        taken: Counter[tuple[int, str]] = Counter()
        for demand, provider in zip(self.demands, choice, strict=True):
            for resource_class, amount in demand.resources:
                taken[provider.id, resource_class] += amount
        return frozenset(taken.items())

    def _product(self, options: Options) -> Iterator[Choice]:
        """Return the combinations of the options that meet the constraints."""
        found: Iterator[Choice] = itertools.product(*options)
        for holds in self._checks:
            found = filter(holds, found)
        return found

    def _is_new(self, choice: Choice) -> bool:
        """Return whether no equal candidate has been given, and remember this one."""
        if not self._by_allocations:
            # Only sharing providers can be reached from two trees.
            for provider in choice:
                if SHARES_VIA_AGGREGATE not in provider.traits:
                    return True
        key = self.key_of(choice)
        if key in self._seen:
            self._budget.spend(1)
            return False
        self._seen.add(key)
        return True


class RoundRobin:
    """Takes `wanted` choices from many trees in turn, so that one host cannot fill an answer.

    Each stream holds the choices of one tree.
    """

    def __init__(self, wanted: int) -> None:
        self.missing = wanted
        self.taken: list[Choice] = []
        self._waiting: list[Iterator[Choice]] = []

    def take_one_each(self, streams: Iterable[Iterator[Choice]]) -> None:
        """Take one choice from each stream, until enough are taken."""
        for stream in streams:
            if (choice := next(stream, None)) is not None:
                self.taken.append(choice)
                self._waiting.append(stream)
                self.missing -= 1
                if not self.missing:
                    return

    def drain(self, streams: Iterable[Iterator[Choice]]) -> None:
        """Take each stream to its end, which is quicker where all will be taken anyway."""
        found = list(itertools.islice(itertools.chain.from_iterable(streams), self.missing))
        self.taken += found
        self.missing -= len(found)

    def finish(self) -> list[Choice]:
        """Go round the streams until enough is taken or none has more, and return it all."""
        while self.missing and self._waiting:
            streams, self._waiting = self._waiting, []
            if (rounds := min(self.missing // len(streams), _MOST_ROUNDS)) < 2:
                self.take_one_each(streams)
                continue
            # Many rounds at once: the same result, with less switching between streams.
            runs = [list(itertools.islice(stream, rounds)) for stream in streams]
            self.taken += filter(None, itertools.chain(*itertools.zip_longest(*runs)))
            self.missing -= sum(map(len, runs))
            self._waiting = [
                stream for stream, run in zip(streams, runs, strict=True) if len(run) == rounds
            ]
        return self.taken
