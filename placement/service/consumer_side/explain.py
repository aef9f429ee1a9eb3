"""Explaining why a request does not fit, by counting the hosts left after each host filter."""

from collections.abc import Callable, Sequence

import numpy as np
import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.search import filters
from placement.db.search.cache import TreeCache
from placement.db.search.shape import shape_of_query
from placement.db.search.view import FleetView
from placement.db.sql import availability
from placement.db.sql.batches import batches
from placement.db.tables import provider_traits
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
from placement.service.consumer_side import candidates, leases
from placement.service.consumer_side.views import open_view, refuse_expired_leases

_HOSTS_EXAMINED, _MISSES_SHOWN = 40, 5
_NO_HOST = -1  # in place of a number of filters
_SHARING_PROVIDERS = Prepared(
    sa.select(provider_traits.c.provider_id).where(provider_traits.c.trait == SHARES_VIA_AGGREGATE)
)

Diagnosis = Callable[[Host, Sequence[Group]], Miss | None]


def of_query(
    database: Database, cache: TreeCache, settings: Settings, query: CandidateQuery
) -> Explanation:
    """Return the explanation of a candidates query. It has near misses only if no host fits."""
    budget = Budget(settings.limits.search_budget)

    def on_snapshot(connection: sa.Connection, minds_leases: bool) -> Explanation:
        view = open_view(connection, cache, query, shape_of_query(query))
        counts = FilterCounts(view)
        fitting = counts.survivors_that(Search(query, budget, view.context).finds_any)
        last = Step(_describe_last_step(query), fitting)
        if fitting:
            return Explanation([*counts.steps(), last], True, [])
        ever_fits = candidates.any_fits(view.when_empty(), query, budget)
        if minds_leases and ever_fits:
            refuse_expired_leases(view)
        misses = counts.near_misses(last.constraint, near_misses.of_whole_amounts)
        return Explanation([*counts.steps(), last], ever_fits, misses)

    return leases.read(database, on_snapshot)


class FilterCounts:
    """How many of the host filters each host of the fleet passes. Equal hosts are judged once."""

    def __init__(self, view: FleetView) -> None:
        self._view, table, connection = view, view.table, view.connection
        asked = view.shape, view.stats.shared, view.tree_conditions
        self._filters = [
            (each.description, each.need) for each in filters.host_filters(*asked, in_detail=True)
        ]
        self._equal = equal = table.equal_hosts(np.ones(len(table), np.bool_))
        firsts = table.root_ids[equal.firsts].tolist()
        by_root = filters.count_passed(connection, *asked, firsts)
        self._passed = passed = np.empty(len(table), np.int16)
        passed[equal.rows] = np.repeat([by_root[root_id] for root_id in firsts], equal.sizes)
        if view.stats.has_states:
            is_withheld = table.among(availability.withheld_roots(connection))
            passed += (passed == len(self._filters)) & ~is_withheld
            self._filters.append(("enabled and not down", None))
        # A sharing provider counts as a host only for a request that it can serve itself.
        shares = table.among(
            [provider_id for (provider_id,) in _SHARING_PROVIDERS.rows(connection)]
        )
        passed[shares & (passed < len(self._filters))] = _NO_HOST

    def survivors_that(self, fits: Callable[[Tree], bool]) -> int:
        """Return how many of the hosts that pass every filter also pass `fits`."""
        table, equal = self._view.table, self._equal
        if not len(table):
            return 0
        survivors = np.add.reduceat(self._passed[equal.rows] == len(self._filters), equal.starts)
        firsts = table.root_ids[equal.firsts[survivors > 0]].tolist()
        weights = dict(zip(firsts, survivors[survivors > 0].tolist(), strict=True))
        # A batch at a time, so that the whole fleet is never held at once.
        return sum(
            weights[root_id]
            for some in batches(firsts)
            for root_id, tree in self._view.loader.load(table.revisions_of(some)).items()
            if fits(tree)
        )

    def steps(self) -> list[Step]:
        """Return the number of hosts at the start, and the number left after each filter."""
        stopped = np.bincount(self._passed - _NO_HOST, minlength=len(self._filters) + 2)[1:]
        lefts = stopped[::-1].cumsum()[::-1].tolist()
        return list(map(Step, ["any host", *(words for words, _ in self._filters)], lefts))

    def near_misses(self, last_step: str, diagnose: Diagnosis) -> list[str]:
        """Return a sentence on each of the few hosts that got furthest and lack the least."""
        table = self._view.table
        rows = (-self._passed).argsort(kind="stable")[:_HOSTS_EXAMINED]
        rows = rows[self._passed[rows] != _NO_HOST]
        loaded = self._view.loader.load(table.revisions_of(table.root_ids[rows]))
        misses = [
            (-passed, *self._miss(tree, passed, last_step, diagnose))
            for passed, tree in zip(self._passed[rows].tolist(), loaded.values(), strict=True)
        ]
        return [text for _, _, text in sorted(misses)[:_MISSES_SHOWN]]

    def _miss(self, tree: Tree, passed: int, last_step: str, diagnose: Diagnosis) -> Miss:
        """Return what the host lacks for the first filter that it failed, or for the last step."""
        context, shape = self._view.context, self._view.shape
        sharing_providers = context.sharing_providers(tree.aggregates)
        # Not is_schedulable: a host filter names COMPUTE_STATUS_DISABLED, and a host that fails an
        # earlier one must not be said to lack what it has.
        host = host_of(tree, sharing_providers, shape.classes, context.is_offered, {})
        if passed == len(self._filters):
            return diagnose(host, shape.groups) or _fails(tree, last_step)
        description, need = self._filters[passed]
        return (need and diagnose(host, [need])) or _fails(tree, description)


def _describe_last_step(query: CandidateQuery) -> str:
    """Return the words for what only the search checks: that the groups fit together."""
    terms = [f"groups {', '.join(sorted(each))} in one subtree" for each in query.same_subtrees]
    if query.isolate:
        terms.append("a provider of its own for each suffixed group")
    return ", with ".join(["all of it at once", *terms])


def _fails(tree: Tree, constraint: str) -> Miss:
    """Return the miss of a host whose shortfall cannot be put as an amount."""
    return Miss(0.5, f"{tree.root.name} does not meet: {constraint}")
