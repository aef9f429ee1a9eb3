"""The search for candidates that meet so many of a query's preferred traits."""

import dataclasses
from collections.abc import Iterator

from placement.engine.budget import Budget
from placement.engine.candidates.search import Search
from placement.model.requests.queries import CandidateQuery
from placement.model.search.trees import Choice, SearchContext, Tree

Preference = tuple[str, str]  # a group's suffix and a trait that it prefers
_Subset = frozenset[Preference]
_Offers = tuple[frozenset[_Subset], ...]  # for each demand, what each of its options would meet

_STEPS_FOR_A_SEARCH = 10


def preferences_of(query: CandidateQuery) -> list[Preference]:
    return [(suffix, t) for suffix, group in query.groups.items() for t in sorted(group.preferred)]


class PreferenceSearch:
    """One query with preferences, put to one tree after another. No candidate is given twice.

    Ask for the most preferences first, and for one fewer only once every tree is exhausted. Each
    choice then meets exactly as many as were asked for.
    """

    def __init__(
        self, query: CandidateQuery, budget: Budget, context: SearchContext, *, shuffled: bool
    ) -> None:
        self._query, self._budget, self._context = query, budget, context
        self._shuffled = shuffled
        self._plain = Search(query, budget, context, shuffled=shuffled)
        self._searches: dict[tuple[Preference, ...], Search] = {(): self._plain}
        self._unions: dict[_Offers, list[tuple[Preference, ...]]] = {}
        self._seen: set[object] = set()

    def choices(self, tree: Tree, met: int) -> Iterator[Choice]:
        """Yield the tree's new choices that meet `met` preferences.

        It searches once for each attainable subset of that size, as if those traits were required.
        """
        for required in self._attainable(tree) if met else [()]:
            if len(required) == met:
                self._budget.allowance.left -= _STEPS_FOR_A_SEARCH
                for choice in self._requiring(required).choices(tree):
                    if (key := self._plain.key_of(choice)) not in self._seen:
                        self._seen.add(key)
                        yield choice

    def _attainable(self, tree: Tree) -> list[tuple[Preference, ...]]:
        """Return the subsets of the preferences that one option for each demand meets exactly."""
        self._budget.allowance.left -= _STEPS_FOR_A_SEARCH
        options = zip(self._plain.demands, self._plain.options(tree) or (), strict=False)
        offers = tuple(
            frozenset(
                frozenset((demand.suffix, t) for t in preferred & each.traits) for each in own
            )
            for demand, own in options
            if (preferred := self._query.groups[demand.suffix].preferred)
        )
        if offers not in self._unions:
            unions = {_Subset()}
            for subsets in offers:
                self._budget.allowance.left -= len(unions) * len(subsets)
                unions = {union | subset for union in unions for subset in subsets}
            self._unions[offers] = sorted(tuple(sorted(union)) for union in unions)
        return self._unions[offers]

    def _requiring(self, preferences: tuple[Preference, ...]) -> Search:
        """Return the search for the query with these preferred traits required."""
        if preferences not in self._searches:
            groups = {
                suffix: group.requiring(trait for each, trait in preferences if each == suffix)
                for suffix, group in self._query.groups.items()
            }
            query = dataclasses.replace(self._query, groups=groups)
            search = Search(query, self._budget, self._context, shuffled=self._shuffled)
            self._searches[preferences] = search
        return self._searches[preferences]
