"""Counting the hosts that are left after each host filter, for an explanation."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search import filters
from placement.db.search.view import FleetView
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, batches
from placement.db.tables import inventories, pools, provider_traits, providers
from placement.model.errors import listed
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests import wording
from placement.model.requests.explanations import Step, until_blocked
from placement.model.requests.scheduling import ALWAYS_COUNTED
from placement.model.search.host_table import EqualHosts, Ints, Mask
from placement.model.search.trees import Tree

_ANY_HOST = "any host"
_MOST_SEARCHED = ALWAYS_COUNTED  # sets, since each may have only one host
# The trees that have nothing but sharing providers to offer, such as a shared disk.
_ONLY_SHARING = Prepared(
    sa.select(provider_traits.c.root_id).where(
        provider_traits.c.trait == SHARES_VIA_AGGREGATE,
        ~conditions.probe(
            inventories,
            inventories.c.root_id == provider_traits.c.root_id,
            inventories.c.sharing == sa.false(),
        ),
    )
)
_NAMES = Prepared(sa.select(*providers.c["id", "name"]).where(providers.c.id.in_(KEYS)))
_POOLS = Prepared(
    sa.select(*pools.c["aggregate", "name", "topology_policy"]).where(pools.c.aggregate.in_(KEYS))
)


class FilterCounts:
    """How many of the host filters each host passes. Alike hosts are judged once.

    A request that names its hosts is explained by those alone. A shared disk is no host, unless the
    request names it, or it serves the request and no host does.
    """

    def __init__(self, view: FleetView) -> None:
        self.view, table, shared = view, view.table, view.stats.shared
        self.names = _names(view)
        self._confined = confined = view.confined_to()
        self._asked = view.shape.unconfined(shared), shared, view.tree_conditions
        self.filters = list(filters.host_filters(*self._asked, in_detail=True))
        judged = np.ones(len(table), np.bool_) if confined is None else confined
        self._alike = alike = EqualHosts.by(view.alike(), judged)
        self._firsts = np.minimum.reduceat(alike.rows, alike.starts)  # the same ones stay cached
        self.passed = np.zeros(len(table), np.int16)  # not counting the root's status
        self.passed[alike.rows] = np.repeat(self._passed(self._firsts), alike.sizes)
        self._all_hosts = _all_hosts(view, confined)
        self.hosts = judged & self._all_hosts  # those that count
        self._passing = judged & (self.passed == len(self.filters))
        self._survivors = self._passing & view.offered()

    def _passed(self, rows: Ints) -> Ints:
        """Return how many filters each row passes. SQL is spared where the totals tell."""
        first = len([*itertools.takewhile(lambda each: each.is_of_sum, self.filters)])
        lacking = np.full(len(rows), len(self.filters))  # the first sum that each row lacks
        for number, each in enumerate(self.filters[: None if self.view.window else first]):
            if each.is_of_sum:
                ((name, amount),) = each.asked.resources
                lacking[(lacking > number) & (self.view.totals_of(name).free[rows] < amount)] = (
                    number
                )
        passed = np.where(lacking < first, lacking, -1)
        root_ids = self.view.table.root_ids[rows[passed < 0]].tolist()
        by_root = filters.count_passed(self.view.connection, *self._asked, root_ids)
        passed[passed < 0] = [by_root[root_id] for root_id in root_ids]
        return np.where(lacking < passed, lacking, passed)

    def survivors_that(self, fits: Callable[[Tree], bool]) -> tuple[Mask, bool]:
        """Return the offered hosts that pass every filter and `fits`, and whether those are all.

        Once some fit, it searches no more than _MOST_SEARCHED sets of alike hosts, the largest.
        """
        alike, found = self._alike, np.zeros(len(self.passed), np.bool_)
        sizes = np.add.reduceat(self._survivors[alike.rows], alike.starts, dtype=np.int64)
        runs = (-sizes).argsort(kind="stable")[: np.count_nonzero(sizes)]
        is_fitting, is_exact = np.zeros(len(sizes), np.bool_), True
        for some in batches(runs.tolist(), _MOST_SEARCHED):
            if not (is_exact := not is_fitting.any()):
                break
            is_fitting[some] = list(map(fits, self.view.each_tree(self._firsts[some])))
        found[alike.rows] = np.repeat(is_fitting, alike.sizes)
        return found & self._survivors, is_exact

    def steps(self, last: str | None, fitting: Mask, is_exact: bool = True) -> list[Step]:
        """Return how many hosts there are at first, after each filter, and `fitting` at `last`.

        Nothing is counted after a step that leaves no host.
        """
        return until_blocked(self._each_step(last, fitting, is_exact))

    def _each_step(self, last: str | None, fitting: Mask, is_exact: bool) -> Iterator[Step]:
        hosts = self.hosts if (fitting & self.hosts).any() else self.hosts | fitting
        stopped = np.bincount(self.passed[hosts], minlength=len(self.filters) + 1)
        first, *lefts = stopped[::-1].cumsum()[::-1].tolist()
        yield Step(_ANY_HOST, int((self._all_hosts | hosts).sum()))
        if self._confined is not None:
            yield Step(self._describe_confinement(), first)
        yield from map(Step, map(self.description, self.filters), lefts)
        if self.view.stats.has_states:
            left = self._passing & ~self.view.table.among(self.view.stats.out_of_service)
            yield Step("enabled and not down", int((left & hosts).sum()))
        passing = self._passing & hosts
        closures = [
            e for e in self.view.closures if (self.view.table.among(e.root_ids) & passing).any()
        ]
        if closures:
            words = f"not in maintenance {listed(each.maintenance.name for each in closures)}"
            yield Step(words, int((self._survivors & hosts).sum()))
        if last:
            yield Step(last, int((fitting & hosts).sum()), is_exact)

    def description(self, host_filter: filters.HostFilter) -> str:
        """Return a filter's words. For a window, SQL can only ask what an empty host would have."""
        words, asked = host_filter.description(self.names), host_filter.asked
        is_of_room = (asked.resources or "room" in host_filter.words) and not host_filter.is_of_sum
        is_inexact = is_of_room and self.view.tree_conditions.as_if_empty
        return f"{words}, when empty" if is_inexact else words

    def _describe_confinement(self) -> str:
        shape = self.view.shape
        uuids = shape.confining_uuids(self.view.stats.shared)
        phrases = [f"the host {self.names.get(each, f'of {each}')}" for each in uuids]
        if shape.hosts:
            which = "one of the hosts" if len(shape.hosts) > 1 else "the host"
            phrases.append(f"{which} {listed(shape.hosts)}")
        is_resize = self.view.relocation and self.view.relocation.kept
        whose = "its own host" if is_resize else "the host of the gang's members"
        phrases += [whose] * bool(shape.only_on) + ["another host"] * bool(shape.leaves)
        phrases += ["a host that reaches its sharing providers"] * bool(shape.reaches)
        phrases += ["a host that no member of the gang is on"] * bool(shape.not_on)
        phrases += self.view.domain_rules.confinements if self.view.domain_rules else ()
        return ", and ".join(dict.fromkeys(phrases))


def first_step(view: FleetView) -> Step:
    """Return how many hosts there are, without judging any."""
    return Step(_ANY_HOST, int(_all_hosts(view, view.confined_to()).sum()))


def _all_hosts(view: FleetView, confined: Mask | None) -> Mask:
    """Return the trees that offer more than sharing providers, and those that the request names."""
    is_host = ~view.table.among([each for (each,) in _ONLY_SHARING.rows(view.connection)])
    is_named = view.shape.hosts or any(view.shape.confining_uuids(view.stats.shared))
    return is_host | confined if is_named and confined is not None else is_host


def _names(view: FleetView) -> wording.Names:
    """Return the host of each `in_tree` of the request, and the pool of each of its aggregates.

    A pool that a schedule request keeps out of has its topology policy, which may be the cause.
    """
    shape, roots = view.shape, view.stats.roots
    by_id = dict(_NAMES.rows_for(view.connection, set(roots.values())))
    names = {uuid: by_id[root_id] for uuid, root_id in roots.items()}
    aggregates = {name for each in (shape.root, *shape.groups) for name in each.aggregates.names}
    for aggregate, name, policy in _POOLS.rows_for(view.connection, aggregates):
        is_avoided = shape.is_schedule and policy and aggregate in shape.root.aggregates.forbidden
        names[aggregate] = f"pool {name}" + (f" (topology policy {policy})" if is_avoided else "")
    return names
