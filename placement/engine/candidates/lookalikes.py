"""Searching only one of all the trees that look alike to a query (memoization).

All that a query sees of a provider is its place in the tree, which of the amounts it has room for,
and which of the named traits and aggregates it has. Trees that agree in that have the same choices,
position for position, however else they differ. A large fleet has few such looks.
"""

import functools
import itertools
import math
import operator
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from placement.engine.budget import Budget
from placement.engine.candidates.search import FEW_COMBINATIONS, Search
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.queries import CandidateQuery
from placement.model.search.trees import Choice, InventoryState, ProviderNode, SearchContext, Tree

_Providers = tuple[ProviderNode, ...]
_Picker = Callable[[_Providers], _Providers]  # takes the providers at fixed positions
# What takes a tree's providers that are ever chosen, and what takes each choice from those and the
# sharing providers. The others are never touched, and so need not come from the main memory.
_Solution = tuple[_Picker, list[_Picker]]
_Look = tuple[object, ...]

_MANY = 64  # candidates. For fewer, too few trees are searched for their looks to repeat.


def search_for(
    query: CandidateQuery, budget: Budget, context: SearchContext, wanted: int, *, shuffled: bool
) -> Search:
    """Return the quickest search for so many candidates."""
    names_a_tree = any(group.in_tree for group in query.groups.values())
    classes = [name for group in query.groups.values() for name, _ in group.resources]
    # Demands that compete depend on how much room there is, which a look does not tell.
    competes = query.isolate or len(set(classes)) < len(classes)
    kind = Search if wanted < _MANY or names_a_tree or competes else LookalikeSearch
    return kind(query, budget, context, shuffled=shuffled)


@dataclass(frozen=True, slots=True, eq=False)
class _Profile:
    """What a provider is, whatever the query. Equal providers share one (a flyweight)."""

    parent: int  # its position among the tree's providers, or -1
    traits: frozenset[str]
    aggregates: frozenset[str]
    inventories: Mapping[str, InventoryState]


class LookalikeSearch(Search):
    """A Search for a query that names no tree, and whose demands do not compete."""

    def __init__(
        self, query: CandidateQuery, budget: Budget, context: SearchContext, *, shuffled: bool
    ) -> None:
        super().__init__(query, budget, context, shuffled=shuffled)
        self._look_of = look_of = _Looks(query).__getitem__
        self._withheld = context.withheld
        self._solutions: dict[_Look, _Solution | None] = {}

        @functools.cache
        def sharing(aggregates: frozenset[str]) -> tuple[_Providers, _Look | None]:
            """Return the sharing providers, and their look unless one lies within another tree."""
            found = tuple(context.sharing_providers(aggregates))
            if any(each.parent for each in found):
                return found, None
            return found, tuple(look_of(_profile_of(each, -1)) for each in found)

        self._sharing = sharing

    def choices(self, tree: Tree) -> Iterator[Choice]:
        sharing, their_look = self._sharing(tree.aggregates)
        if their_look is None or (self._withheld and self._has_withheld(tree)):
            return super().choices(tree)
        look = their_look, *map(self._look_of, tree.profiles or _profiles_of(tree))
        try:
            solution = self._solutions[look]
        except KeyError:
            solution = self._solutions[look] = self._solve(tree, sharing)
        if solution is None:
            return super().choices(tree)
        chosen, pickers = solution
        if self._shuffled:
            pickers = random.sample(pickers, len(pickers))
        return map(operator.call, pickers, itertools.repeat(chosen(tree.providers) + sharing))

    def _has_withheld(self, tree: Tree) -> bool:
        return any(each.id in self._withheld for each in tree.providers)

    def _solve(self, tree: Tree, sharing: _Providers) -> _Solution | None:
        """Return the tree's choices by position, or None if such trees must each be searched.

        That is so if they have many choices, or one that another tree could give too.
        """
        if tree.sharing_providers:
            return None
        if (options := self.options(tree)) is None:
            return _picker([]), []
        if math.prod(map(len, options)) > FEW_COMBINATIONS:
            return None
        found = list(self._product(options))
        if any(map(set(sharing).issuperset, found)):
            return None
        own = tuple(set().union(*found).difference(sharing))
        pickers = [_picker([*map((own + sharing).index, choice)]) for choice in found]
        return _picker([*map(tree.providers.index, own)]), pickers


class _Looks(dict[object, int]):
    """Numbers profiles by what a query sees of them."""

    def __init__(self, query: CandidateQuery) -> None:
        groups = query.groups.values()
        self._amounts = list({resource for group in groups for resource in group.resources})
        self._traits = query.traits | {SHARES_VIA_AGGREGATE}
        self._aggregates = frozenset().union(*(group.aggregates.names for group in groups))
        self._numbers: dict[_Look, int] = {}

    def __missing__(self, profile: _Profile) -> int:
        own = profile.inventories
        room = [name in own and amount in own[name].sizes for name, amount in self._amounts]
        labels = profile.traits & self._traits, profile.aggregates & self._aggregates
        look = profile.parent, *labels, *room
        self[profile] = number = self._numbers.setdefault(look, len(self._numbers))
        return number


def _profiles_of(tree: Tree) -> tuple[_Profile, ...]:
    """Return a profile for each provider, and keep them on the tree."""
    at = {each.lineage: number for number, each in enumerate(tree.providers)}
    tree.profiles = found = tuple(
        _profile_of(each, at.get(each.lineage[:-1], -1)) for each in tree.providers
    )
    return found


def _profile_of(provider: ProviderNode, parent: int) -> _Profile:
    # Equal inventories are mostly one object, whose id stays its own while a profile holds it.
    slot = _slot(parent, provider.traits, provider.aggregates, id(provider.inventories))
    if not slot:
        slot.append(_Profile(parent, provider.traits, provider.aggregates, provider.inventories))
    return slot[0]


@functools.lru_cache(maxsize=2048)
def _slot(*_key: object) -> list[_Profile]:
    return []


def _picker(positions: Sequence[int]) -> _Picker:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    first = min(positions, default=0)  # for fewer, only a slice gives a tuple
    return operator.itemgetter(slice(first, first + len(positions)))
