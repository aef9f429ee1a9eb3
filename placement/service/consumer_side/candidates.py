"""Where does this fit? SQL picks the trees, and the search combines providers within each."""

import functools
import itertools
import random

import sqlalchemy as sa

from placement.db import availability
from placement.db.pools import SharingProviders
from placement.db.shapes import shape_of
from placement.db.tree_cache import TreeCache
from placement.db.tree_pages import TreePages
from placement.engine.budget import Budget
from placement.engine.eligibility import Surroundings, no_pools
from placement.engine.search import Search
from placement.engine.turns import Turns
from placement.model.errors import LimitExceeded
from placement.model.queries import CandidateQuery
from placement.model.settings import Settings
from placement.model.trees import Candidates, Tree
from placement.service import vocabulary

_SPARE_TREES = 4  # a few trees pass the sieves and still give nothing
_LARGEST_PAGE = 5000


def find(
    connection: sa.Connection, cache: TreeCache, settings: Settings, query: CandidateQuery
) -> Candidates:
    """It needs no snapshot: each tree is of one moment, and none is older than the request."""
    shuffled = settings.placement.randomize_allocation_candidates
    check_names = functools.partial(vocabulary.require_known_in, connection, query)
    pages = TreePages(connection, *shape_of(query), check_names, shuffled=shuffled)
    turns = Turns(_wanted(query, settings))
    sizes = (min((turns.missing + _SPARE_TREES) << n, _LARGEST_PAGE) for n in itertools.count())
    revisions = pages.take(next(sizes))
    if not revisions:
        return Candidates((), [], [])

    pools = SharingProviders(connection, cache)
    uses_pools = bool(pages.facts.shared) or not all(g.resources for g in query.groups.values())
    fleet = Surroundings(
        dict(pages.facts.roots),
        pools.in_aggregates if uses_pools else no_pools,
        availability.inner_withheld(connection) if pages.facts.reach.has_inner_out else frozenset(),
    )
    search = Search(query, Budget(settings.limits.search_budget), fleet, shuffled=shuffled)
    trees: dict[int, Tree] = {}
    take = turns.drain if turns.missing > settings.limits.max_candidates else turns.offer
    while revisions:
        page = cache.get(connection, revisions)
        if uses_pools:
            pools.load_for(page.values())
        take(map(search.choices, page.values()))
        trees |= page
        revisions = pages.take(next(sizes)) if turns.missing and not pages.exhausted else {}
    choices = turns.finish()
    if len(choices) > (most := settings.limits.max_candidates):
        raise LimitExceeded("Too many candidates; ask with a smaller limit", "max_candidates", most)
    if shuffled:
        random.shuffle(choices)
    # Without sharing providers, all of a choice lies in one tree.
    giving = [at for at, slot in enumerate(search.slots) if slot.resources] if uses_pools else [0]
    givers = {choice[at].root_id for at in giving for choice in choices}
    trees |= pools.trees
    return Candidates(search.slots, choices, [trees[root_id] for root_id in sorted(givers)])


def _wanted(query: CandidateQuery, settings: Settings) -> int:
    """One more than the most that is allowed, so that going past it is seen and not cut off."""
    bounds = (
        query.limit or 0,
        settings.placement.max_allocation_candidates,
        settings.limits.max_candidates + 1,
    )
    return min(bound for bound in bounds if bound > 0)
