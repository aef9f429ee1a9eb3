"""The search for candidates that meet so many of a query's preferred traits."""

import dataclasses
import itertools
from collections.abc import Iterator

from placement.engine.budget import Budget
from placement.engine.candidates.search import Search
from placement.model.queries import CandidateQuery
from placement.model.trees import Choice, SearchContext, Tree

Preference = tuple[str, str]  # a group's suffix and a trait that it prefers

_STEPS_FOR_A_SUBSET = 10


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
        self._preferences = preferences_of(query)
        self._seen: set[object] = set()

    def choices(self, tree: Tree, met: int) -> Iterator[Choice]:
        """Yield the tree's new choices that meet `met` preferences.

        It searches once for each subset of that size, as if those traits were required.
        """
        for required in itertools.combinations(self._attainable(tree) if met else (), met):
            self._budget.allowance.left -= _STEPS_FOR_A_SUBSET
            for choice in self._requiring(required).choices(tree):
                if (key := self._plain.key_of(choice)) not in self._seen:
                    self._seen.add(key)
                    yield choice

    def _attainable(self, tree: Tree) -> list[Preference]:
        """Return the preferences that some provider which could serve the group meets."""
        options = zip(self._plain.demands, self._plain.options(tree) or (), strict=False)
        offered = [(demand.suffix, each.traits) for demand, own in options for each in own]
        return [
            (suffix, trait)
            for suffix, trait in self._preferences
            if any(suffix == own and trait in traits for own, traits in offered)
        ]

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
