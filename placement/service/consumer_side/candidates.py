"""GET /allocation_candidates: SQL picks the trees, and the search combines providers in each."""

import dataclasses
import functools
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

import sqlalchemy as sa

from placement.db.search.cache import TreeCache
from placement.db.search.loader import TreeLoader
from placement.db.search.scan import TreeScan
from placement.db.search.shape import shape_of_query
from placement.db.search.stats import PlanStats
from placement.engine.budget import Budget
from placement.engine.candidates.eligibility import demands_of
from placement.engine.candidates.search import RoundRobin, Search
from placement.model.errors import LimitExceeded
from placement.model.queries import CandidateQuery
from placement.model.settings import Settings
from placement.model.trees import Candidates, Choice, Demand, Tree
from placement.service.reads import catalog

_Preference = tuple[str, str]  # a group's suffix and a trait that it prefers


def find(
    connection: sa.Connection, cache: TreeCache, settings: Settings, query: CandidateQuery
) -> Candidates:
    """Return the query's candidates, with the trees that supply them.

    It needs no snapshot: each tree is loaded in one statement, and none is older than the request.
    """
    wanted = _count_wanted(query, settings)
    search = _by_preference if any(g.preferred for g in query.groups.values()) else _search
    choices, trees = search(connection, cache, settings, query, wanted)
    if len(choices) > (most := settings.limits.max_candidates):
        raise LimitExceeded("Too many candidates; ask with a smaller limit", "max_candidates", most)
    if not choices:
        return Candidates((), [], [])
    demands = demands_of(query)
    giving = [at for at, demand in enumerate(demands) if demand.resources]
    givers = {provider.root_id for at in giving for provider in set(map(itemgetter(at), choices))}
    return Candidates(demands, choices, [trees[root_id] for root_id in sorted(givers)])


def fits_empty_fleet(
    connection: sa.Connection, cache: TreeCache, settings: Settings, query: CandidateQuery
) -> bool:
    """Return whether the query would fit if nothing were allocated, disabled or down."""
    return bool(_search(connection, cache, settings, query, 1, as_if_empty=True)[0])


def loader_for(
    connection: sa.Connection, cache: TreeCache, query: CandidateQuery, stats: PlanStats
) -> TreeLoader:
    """Return a loader for the query, which loads sharing providers only if it could use one."""
    # A sharing provider can also be the one that a group without resources names.
    needs_sharing = bool(stats.shared) or not all(g.resources for g in query.groups.values())
    return TreeLoader(connection, cache, stats, with_sharing_providers=needs_sharing)


def _search(
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    query: CandidateQuery,
    wanted: int,
    *,
    as_if_empty: bool = False,
) -> tuple[list[Choice], dict[int, Tree]]:
    """Return up to `wanted` choices, taken from the trees round-robin, and the trees loaded."""
    shuffled = settings.placement.randomize_allocation_candidates
    require_known_names = functools.partial(catalog.require_known_in, connection, query)
    shape, amounts = shape_of_query(query).parameterized()
    scan = TreeScan(
        connection, shape, amounts, require_known_names, shuffled=shuffled, as_if_empty=as_if_empty
    )
    round_robin = RoundRobin(wanted)
    pages = scan.pages(lambda: round_robin.missing)
    if (first := next(pages, None)) is None:
        return [], {}
    loader = loader_for(connection, cache, query, scan.stats)
    budget = Budget(settings.limits.search_budget)
    search = Search(query, budget, loader.context, shuffled=shuffled)
    take = (
        round_robin.drain if wanted > settings.limits.max_candidates else round_robin.take_one_each
    )
    for page in itertools.chain([first], pages):
        take(map(search.choices, loader.load(page).values()))
    choices = round_robin.finish()
    if shuffled:
        random.shuffle(choices)
    return choices, loader.trees


def _by_preference(
    connection: sa.Connection,
    cache: TreeCache,
    settings: Settings,
    query: CandidateQuery,
    wanted: int,
) -> tuple[list[Choice], dict[int, Tree]]:
    """Return what `_search` does, with the choices that meet the most preferences first.

    It searches once for each subset of the preferences, as if those were required, the largest
    first. Supersets of a subset that has no candidate are skipped, as in the Apriori algorithm.
    """
    search = functools.partial(_search, connection, cache, settings)
    preferences = [(suffix, t) for suffix, g in query.groups.items() for t in sorted(g.preferred)]
    if len(preferences) > (most := settings.limits.max_preferred):
        raise LimitExceeded("The query prefers too many traits", "max_preferred", most)
    # Each preference doubles the subsets, so two shortcuts are worth their extra searches.
    # First, a complete answer can simply be sorted. That needs mappings: without them, one choice
    # stands for all that allocate the same.
    if len(preferences) > 2 and query.with_mappings:
        choices, trees = search(query, wanted)
        if len(choices) < wanted:
            met = functools.partial(_preferences_met, preferences, demands_of(query))
            return sorted(choices, key=met, reverse=True), trees
    # Second, single preferences and pairs that no candidate meets rule out their supersets.
    infeasible: list[set[_Preference]] = []
    if len(preferences) > 2:
        for size in (1, 2) if len(preferences) > 4 else (1,):
            sets = _subsets(preferences, [size], infeasible)
            infeasible += [set(each) for each in sets if not search(_requiring(query, each), 1)[0]]
    found: dict[tuple[int, ...], Choice] = {}
    trees = {}
    for required in _subsets(preferences, range(len(preferences), -1, -1), infeasible):
        # At most len(found) of these are found already, so they fill the answer if any can.
        choices, loaded = search(_requiring(query, required), wanted)
        trees |= loaded
        for choice in choices:
            found.setdefault(tuple(provider.id for provider in choice), choice)
        if len(found) >= wanted:
            break
    return list(found.values())[:wanted], trees


def _subsets(
    preferences: list[_Preference], sizes: Iterable[int], infeasible: list[set[_Preference]]
) -> Iterator[tuple[_Preference, ...]]:
    """Yield the subsets of each size in turn, except those that contain an infeasible one."""
    for size in sizes:
        for each in itertools.combinations(preferences, size):
            if not any(part.issubset(each) for part in infeasible):
                yield each


def _preferences_met(
    preferences: list[_Preference], demands: Sequence[Demand], choice: Choice
) -> int:
    serving = list(zip(demands, choice, strict=True))
    return sum(
        any(demand.suffix == suffix and trait in provider.traits for demand, provider in serving)
        for suffix, trait in preferences
    )


def _requiring(query: CandidateQuery, preferences: tuple[_Preference, ...]) -> CandidateQuery:
    """Return the query with these preferred traits required."""
    groups = {
        suffix: group.requiring(trait for each, trait in preferences if each == suffix)
        for suffix, group in query.groups.items()
    }
    return dataclasses.replace(query, groups=groups)


def _count_wanted(query: CandidateQuery, settings: Settings) -> int:
    """Return how many candidates to look for.

    At most it is one more than `max_candidates`, so that going past that is seen and not cut off.
    """
    bounds = (
        query.limit or 0,
        settings.placement.max_allocation_candidates,
        settings.limits.max_candidates + 1,
    )
    return min(bound for bound in bounds if bound > 0)
