"""The facts about the fleet that a view of it reads first, in one statement."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.connection.errors import NeedsSnapshot
from placement.db.search.cache import TreeCache
from placement.db.search.domains import HAS_TOPOLOGY, MapRevisions
from placement.db.search.facts import CLASSES, NO_TEXT, ROOTS, TRAITS, Names, fact, flag, names_in
from placement.db.search.index import CHECKSUM, IS_RECENT, News, Reader
from placement.db.search.maintenance import REVISION, Closure
from placement.db.search.shape import Shape
from placement.db.sql.availability import (
    ANY_LEASE_EXPIRED,
    ANY_MAINTENANCE,
    ANY_NON_ROOT_WITHHELD,
    ANY_STATE,
    HAS_COPIES,
    WITHHELD_ROOTS,
)
from placement.db.sql.batches import BATCH_SIZE, KEYS
from placement.db.sql.dialects import DATABASE_MS, NOW_MS, as_text
from placement.db.sql.id_lists import id_list, ids_in
from placement.db.tables import (
    consumers,
    copies,
    pools,
    quotas,
    reservations,
    topology,
    trees,
    waiters,
)
from placement.model.descriptions.pools import PoolTopology
from placement.model.holdings.quotas import Quota, quotas_of
from placement.model.holdings.reservations import Window
from placement.model.search.host_table import Ints

_first_end = sa.func.min(reservations.c.ends_at)
_IS_OVER = sa.select(flag(_first_end <= NOW_MS, 16)).where(HAS_COPIES).scalar_subquery()
_ANY_COPY = sa.select(sa.func.max(copies.c.host_id)).scalar_subquery().is_not(None)
_policy = sa.func.coalesce(pools.c.topology_policy, sa.literal_column("''"), type_=sa.String)
# KEYS holds the request's classes, traits, uuids and projects alike.
_OF_ANY_SEARCH = (
    CLASSES,
    fact(
        "fleet",
        id_list(WITHHELD_ROOTS),
        flag(ANY_STATE, 1)
        + flag(ANY_NON_ROOT_WITHHELD, 2)
        + flag(ANY_LEASE_EXPIRED, 4)
        + flag(_ANY_COPY, 8)
        + _IS_OVER,
        DATABASE_MS,
        sa.cast(CHECKSUM, sa.BigInteger),
    ),
    fact("tree", *trees.c["totals", "id", "tree_revision", "fingerprint"]).where(IS_RECENT),
    fact("maintenance", NO_TEXT, REVISION, NOW_MS).where(ANY_MAINTENANCE),
    fact("topology", NO_TEXT, topology.c.revision, REVISION).where(HAS_TOPOLOGY),
)
_CONSUMERS = fact("consumer", consumers.c.uuid).where(consumers.c.uuid.in_(KEYS))
_WAITERS = fact("consumer", waiters.c.consumer).where(waiters.c.consumer.in_(KEYS))
_pool = as_text(pools.c.aggregate, _policy, *pools.c["topology_scope", "name"], separator=" ")
_POOLS = fact("pool", _pool)
_newest = sa.select(sa.func.max(consumers.c.id)).scalar_subquery()
_NEWEST = fact("newest", NO_TEXT, _newest)
_quota = as_text(*quotas.c["resource_class", "preemptible", "project_id"], separator=" ")
_QUOTAS = fact("quota", _quota, *quotas.c["most", "used", "borrow"]).where(
    quotas.c.project_id.in_(KEYS)
)


Pools = Mapping[str, PoolTopology]  # by name


class Stats(NamedTuple):
    names_exist: bool  # every class and trait that the request names
    shared: frozenset[str]  # the wanted classes that some sharing provider has
    roots: dict[str, int]  # root ids, by each `in_tree` that names a provider
    has_states: bool  # some provider has a row in provider_states
    has_withheld_non_roots: bool
    has_expired_leases: bool  # or reservations, or holds
    has_bookings: bool
    out_of_service: Ints  # the ids of the roots that are disabled, down or missing
    closures: Sequence[Closure]  # the maintenance that has not ended
    now: int  # read only if there is maintenance
    topology: MapRevisions | None  # if the fleet has one
    reader: Reader  # of the index, at this moment
    # These four are read only for a schedule request.
    has_consumers: bool  # one of its consumers exists, or waits for victims
    pools: Pools
    quotas: list[Quota]  # of its projects
    newest_consumer_id: int
    on_snapshot: bool  # whether the connection's later reads are of the same moment

    def require_snapshot(self) -> None:
        if not self.on_snapshot:
            raise NeedsSnapshot

    def binding(self, *, preemptible: bool) -> "Stats":
        """Return the stats with the quotas as they bind a request that is preemptible, or not."""
        if not preemptible:
            return self
        return self._replace(quotas=[each.for_preemptible() for each in self.quotas])

    def closures_in(self, window: Window | None = None) -> list[Closure]:
        """Return the maintenance that overlaps what is left of a window, or else the present."""
        start, end = (
            (max(window.start, self.now), window.end) if window else (self.now, self.now + 1)
        )
        found = (e for e in self.closures if e.maintenance.window.overlaps(Window(start, end)))
        return list(found) if start < end else []

    def withheld_roots(self, window: Window | None = None) -> Ints:
        """Return the ids of the roots that are out of service, or in those `closures_in` it."""
        if not self.closures:
            return self.out_of_service
        return np.concatenate(
            [self.out_of_service, *(e.root_ids for e in self.closures_in(window))]
        )

    def withheld_until(self, time: int) -> Ints:
        """Return the ids of the roots that are withheld now, or will be before some time."""
        return self.withheld_roots(Window(self.now, max(self.now + 1, time)))


def read_stats(
    connection: sa.Connection,
    cache: TreeCache,
    shapes: Sequence[Shape],
    consumer_uuids: Collection[str] = (),
    projects: Collection[str] = (),
    *,
    on_snapshot: bool = True,
    earlier: Reader | None = None,
) -> Stats:
    """Return the facts, and bring the index up to date, or an `earlier` reader of the snapshot."""
    names, is_schedule = functools.reduce(Names.union, map(names_in, shapes)), shapes[0].is_schedule
    named = names.custom_traits, names.in_trees, consumer_uuids, projects
    statement = _statement(*map(bool, named), is_schedule, is_schedule)
    keys = [*names.classes, *itertools.chain(*named)] or [""]
    if len(keys) > BATCH_SIZE and not on_snapshot:
        raise NeedsSnapshot  # each batch of keys would be read at another moment
    facts: dict[str, dict[str, int]] = defaultdict(dict)
    index, maintained, mapped = cache.index, None, None
    with index.reading(earlier) as reader:
        written, limits = [], []
        for row in statement.rows_for(connection, keys, since=reader.rows.since):
            if row[0] == "tree":
                written.append(row[1:])
            elif row[0] == "fleet":
                _, flags, now, checksum, withheld = row
            elif row[0] == "quota":
                limits.append(row[1:])
            elif row[0] == "maintenance":
                maintained = row
            elif row[0] == "topology":
                mapped = MapRevisions(*row[1:3])
            else:
                facts[row[0]][row[-1]] = row[1]
        news = News(now, checksum or 0, written)
        index.catch_up(reader, connection, news, on_snapshot=on_snapshot)
    closures = cache.closures.get(connection, maintained[1]) if maintained else ()
    now = maintained[2] if maintained else 0
    return Stats(
        names.exist(facts),
        names.shared(facts),
        names.roots(facts),
        has_states=bool(flags & 1),
        has_withheld_non_roots=bool(flags & 2),
        has_expired_leases=bool(flags & (4 | 16)),
        has_bookings=bool(flags & 8),
        out_of_service=ids_in(withheld),
        closures=[each for each in closures if each.maintenance.window.end > now],
        now=now,
        topology=mapped,
        reader=reader,
        has_consumers=not facts["consumer"].keys().isdisjoint(consumer_uuids),
        pools={
            name: PoolTopology.of(aggregate, policy, scope)
            for aggregate, policy, scope, name in (text.split(" ", 3) for text in facts["pool"])
        },
        quotas=quotas_of(
            (project, name, *numbers, int(preemptible))
            for *numbers, text in limits
            for name, preemptible, project in [text.split(" ", 2)]
            if project in projects
        ),
        newest_consumer_id=facts["newest"].get("") or 0,
        on_snapshot=on_snapshot,
    )


@functools.cache
def _statement(*wanted: bool) -> Prepared:
    """Return the statement with those of the optional facts that are wanted."""
    optional = [TRAITS], [ROOTS], [_CONSUMERS, _WAITERS], [_QUOTAS], [_POOLS], [_NEWEST]
    parts = itertools.chain(_OF_ANY_SEARCH, *itertools.compress(optional, wanted))
    return Prepared(sa.union_all(*parts))
