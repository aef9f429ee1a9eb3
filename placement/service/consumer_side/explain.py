"""Explaining why a request does not fit, by counting the hosts left after each host filter."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.cache import TreeCache
from placement.db.search.filters import HostFilter, host_filters
from placement.db.search.loader import TreeLoader
from placement.db.search.shape import Shape, shape_of_query
from placement.db.search.stats import PlanStats, read_stats
from placement.db.sql.batches import batches
from placement.db.tables import provider_traits, trees
from placement.engine import near_misses
from placement.engine.budget import Budget
from placement.engine.candidates.search import Search
from placement.engine.near_misses import Miss
from placement.engine.numa.host import Host, host_of
from placement.model.explanations import Explanation, Step
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.queries import CandidateQuery, Group
from placement.model.settings import Settings
from placement.model.trees import Tree
from placement.service.consumer_side import candidates
from placement.service.reads import catalog

_HOSTS_EXAMINED, _MISSES_SHOWN = 40, 5
_SHARING_PROVIDERS = Prepared(
    sa.select(provider_traits.c.provider_id).where(provider_traits.c.trait == SHARES_VIA_AGGREGATE)
)

Diagnosis = Callable[[Host, Sequence[Group]], Miss | None]


class _Progress(NamedTuple):
    passed: int  # how many filters, before the first that it failed
    root_id: int
    revision: int


def of_query(
    connection: sa.Connection, cache: TreeCache, settings: Settings, query: CandidateQuery
) -> Explanation:
    """Return the explanation of a candidates query. It has near misses only if no host fits."""
    catalog.require_known_in(connection, query)
    shape = shape_of_query(query)
    stats = read_stats(connection, shape.parameterized()[0])
    counts = FilterCounts(connection, shape, stats)
    budget, fitting = Budget(settings.limits.search_budget), 0
    for page in batches(counts.survivors()):
        # A loader for each page, so that the whole fleet is never held at once.
        loader = candidates.loader_for(connection, cache, query, stats)
        search = Search(query, budget, loader.context)
        fitting += sum(map(search.finds_any, loader.load(dict(page)).values()))
    last = Step(_describe_last_step(query), fitting)
    if fitting:
        return Explanation([*counts.steps(), last], True, [])
    loader = candidates.loader_for(connection, cache, query, stats)
    return Explanation(
        [*counts.steps(), last],
        candidates.fits_empty_fleet(connection, cache, settings, query),
        counts.near_misses(loader, last.constraint, near_misses.of_whole_amounts),
    )


class FilterCounts:
    """How many of the host filters each host of the fleet passes."""

    def __init__(self, connection: sa.Connection, shape: Shape, stats: PlanStats) -> None:
        self._shape = shape
        self._filters: list[HostFilter] = list(host_filters(shape, stats, in_detail=True))
        parameterized, amounts = shape.parameterized()
        sharing_providers = {provider_id for (provider_id,) in _SHARING_PROVIDERS.rows(connection)}
        rows = _count_statement(parameterized, stats).rows(connection, **amounts)
        # A sharing provider counts as a host only for a request that it can serve itself.
        self._hosts = [
            _Progress._make(row)
            for row in rows
            if row[1] not in sharing_providers or row[0] == len(self._filters)
        ]

    def survivors(self) -> list[tuple[int, int]]:
        """Return the root id and revision of each host that passes every filter."""
        return [(h.root_id, h.revision) for h in self._hosts if h.passed == len(self._filters)]

    def steps(self) -> list[Step]:
        """Return the number of hosts at the start, and the number left after each filter."""
        stopped = Counter(host.passed for host in self._hosts)
        lefts = itertools.accumulate(
            range(len(self._filters)), lambda left, at: left - stopped[at], initial=len(self._hosts)
        )
        descriptions = ["any host", *(host_filter.description for host_filter in self._filters)]
        return list(map(Step, descriptions, lefts))

    def near_misses(self, loader: TreeLoader, last_step: str, diagnose: Diagnosis) -> list[str]:
        """Return a sentence on each of the few hosts that got furthest and lack the least."""
        furthest = sorted(self._hosts, key=lambda host: -host.passed)[:_HOSTS_EXAMINED]
        loaded = loader.load({host.root_id: host.revision for host in furthest})
        misses = [
            (-passed, *self._miss(loader, loaded[root_id], passed, last_step, diagnose))
            for passed, root_id, _ in furthest
            if root_id in loaded
        ]
        return [text for _, _, text in sorted(misses)[:_MISSES_SHOWN]]

    def _miss(
        self, loader: TreeLoader, tree: Tree, passed: int, last_step: str, diagnose: Diagnosis
    ) -> Miss:
        """Return what the host lacks for the first filter that it failed, or for the last step."""
        context = loader.context
        sharing_providers = context.sharing_providers(tree.aggregates)
        # Not is_schedulable: a host filter names COMPUTE_STATUS_DISABLED, and a host that fails an
        # earlier one must not be said to lack what it has.
        host = host_of(tree, sharing_providers, self._shape.classes, context.is_offered, {})
        if passed == len(self._filters):
            return diagnose(host, self._shape.groups) or _fails(tree, last_step)
        host_filter = self._filters[passed]
        miss = host_filter.need and diagnose(host, [host_filter.need])
        return miss or _fails(tree, host_filter.description)


@functools.lru_cache(maxsize=32)
def _count_statement(shape: Shape, stats: PlanStats) -> Prepared:
    """Return the statement for each tree's number of filters passed, its id and its revision."""
    in_order = list(enumerate(host_filters(shape, stats, in_detail=True)))
    stops = ((host_filter.condition.is_not(sa.true()), number) for number, host_filter in in_order)
    passed = sa.case(*stops, else_=len(in_order))
    # The search's own filters are fewer, and a host that passes them passes every one.
    own = [host_filter.condition for host_filter in host_filters(shape, stats)]
    if len(own) < len(in_order):
        passed = sa.case((sa.and_(*own), len(in_order)), else_=passed)
    return Prepared(sa.select(passed, trees.c.id, trees.c.revision).order_by(trees.c.id))


def _describe_last_step(query: CandidateQuery) -> str:
    """Return the words for what only the search checks: that the groups fit together."""
    terms = [f"groups {', '.join(sorted(each))} in one subtree" for each in query.same_subtrees]
    if query.isolate:
        terms.append("a provider of its own for each suffixed group")
    return ", with ".join(["all of it at once", *terms])


def _fails(tree: Tree, constraint: str) -> Miss:
    """Return the miss of a host whose shortfall cannot be put as an amount."""
    return Miss(0.5, f"{tree.root.name} does not meet: {constraint}")
