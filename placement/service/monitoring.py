"""The fleet's figures for a scrape. They are counted in SQL, and few trees are loaded."""

import heapq
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db.search.cache import TreeCache
from placement.db.sql import availability, conditions
from placement.db.sql.batches import KEYS, batches, rows_for
from placement.db.tables import (
    inventories,
    pool_hosts,
    provider_states,
    provider_traits,
    providers,
    trees,
)
from placement.model.fleet.cpus import PCPU, VCPU
from placement.model.fleet.hardware import DISK_GB, MEMORY_MB, is_device_class
from placement.model.fleet.states import OUTAGES, Liveness, Outage
from placement.model.holdings.quotas import Quota
from placement.model.holdings.reservations import ReservationQuery
from placement.model.identity import Owner
from placement.model.names import COMPUTE_STATUS_DISABLED, SHARES_VIA_AGGREGATE
from placement.model.search.totals import free_in
from placement.service.reads import quotas, reservations, usage

IN_SERVICE = "in_service"
HOST_STATES = *Liveness, Outage.DISABLED
DEVICE_STATES = IN_SERVICE, *Outage

_MOST_LOADED = 32  # hosts, for the largest amount of one class in one pool
_RESERVATIONS_AT_ONCE = 5000


def _ranked(provider_id: sa.ColumnElement[int], outage: Outage) -> sa.Select[int, int]:
    rank = sa.literal_column(str(OUTAGES.index(outage)), sa.Integer)
    return sa.select(provider_id.label("id"), rank.label("precedence"))


def _foremost(outages: sa.FromClause) -> sa.Subquery:
    first = sa.func.min(outages.c.precedence).label("precedence")
    return sa.select(outages.c.id, first).group_by(outages.c.id).subquery()


def _counted(rows: Any) -> Any:
    columns = rows.subquery().c
    return sa.select(*columns, sa.func.count()).group_by(*columns)


# `Status.outage` for the whole fleet at once, as an index into OUTAGES.
_state, _trait = provider_states.c, provider_traits.c
_own = sa.union_all(
    _ranked(_trait.provider_id, Outage.DISABLED).where(_trait.trait == COMPUTE_STATUS_DISABLED),
    _ranked(_state.provider_id, Outage.DISABLED).where(_state.enabled == sa.false()),
    _ranked(_state.provider_id, Outage.MISSING).where(_state.missing == sa.true()),
    _ranked(_state.provider_id, Outage.DOWN).where(availability.is_down(provider_states)),
).subquery()
_all, _child = sa.select(_own).cte("outages", recursive=True), providers.alias("child")
_all = _all.union(sa.select(_child.c.id, _all.c.precedence).where(_child.c.parent_id == _all.c.id))
_of_root, _of_device = _foremost(_own), _foremost(_all)

_POOLED = providers.outerjoin(pool_hosts, pool_hosts.c.host == providers.c.name)
_ROOTS = _POOLED.outerjoin(_of_root, _of_root.c.id == providers.c.id)
_HOSTS = _counted(
    sa.select(
        pool_hosts.c.pool,
        _of_root.c.precedence,
        _state.alive_until.is_not(None).label("is_monitored"),
        _state.waiting_for.is_not(None).label("waits"),
    )
    .select_from(_ROOTS.outerjoin(provider_states, _state.provider_id == providers.c.id))
    .where(providers.c.parent_id.is_(None))
    .where(~conditions.TRAITS.on_provider(providers.c.id, [SHARES_VIA_AGGREGATE]))
)
_DEVICES = _counted(
    sa.select(pool_hosts.c.pool, inventories.c.resource_class, _of_device.c.precedence)
    .select_from(_POOLED.join(inventories, inventories.c.root_id == providers.c.id))
    .outerjoin(_of_device, _of_device.c.id == inventories.c.provider_id)
    .where(inventories.c.resource_class.not_in([PCPU, VCPU, MEMORY_MB, DISK_GB]))
)
_TREES = sa.select(
    trees.c.id, pool_hosts.c.pool, _of_root.c.precedence.is_(None), trees.c.fingerprint
).select_from(_ROOTS.join(trees, trees.c.id == providers.c.id))
_TOTALS = sa.select(*trees.c["id", "tree_revision", "totals"]).where(trees.c.id.in_(KEYS))

ByPool = Counter[tuple[str | None, str]]  # by pool, and by a class or a state


class Figures(NamedTuple):
    totals: list[usage.Total]
    free: ByPool
    largest: ByPool  # on one NUMA node
    hosts: ByPool
    waiting: Counter[str | None]  # hosts, by pool
    devices: Counter[tuple[str | None, str, str]]  # by pool, class and state
    quotas: list[Quota]
    reservations: Counter[tuple[str, bool]]  # by state, and whether they are at risk


def figures(connection: sa.Connection, cache: TreeCache, owner: Owner) -> Figures:
    """Return the figures of one moment, with the `owner`'s quotas and reservations."""
    totals, hosts, waiting = usage.totals(connection), ByPool(), Counter[str | None]()
    for pool, outage, is_monitored, waits, count in connection.execute(_HOSTS):
        liveness = Liveness.UP if is_monitored else Liveness.UNMONITORED
        hosts[pool, liveness if outage is None else OUTAGES[outage]] += count
        waiting[pool] += count if waits else 0
    devices = Counter[tuple[str | None, str, str]]()
    for pool, name, outage, count in connection.execute(_DEVICES):
        if is_device_class(name):
            devices[pool, name, IN_SERVICE if outage is None else OUTAGES[outage]] = count
    limits, booked = quotas.find(connection, owner.project_id), _reservations(connection, owner)
    return Figures(totals, *_room(connection, cache), hosts, waiting, devices, limits, booked)


def _room(connection: sa.Connection, cache: TreeCache) -> tuple[ByPool, ByPool]:
    """Return what GET /fleet/usage calls `free` and `largest_on_one_node`.

    One of all equal hosts stands for the others. The second takes a best-first search, in which a
    host's totals bound it from above.
    """
    rule = usage.OneNodeRule(connection)
    equal = defaultdict[tuple[str | None, bool, int, int], list[int]](list)
    for root_id, pool, is_schedulable, fingerprint in connection.execute(_TREES):
        alone = root_id in rule.partly_withheld and root_id
        equal[pool, is_schedulable, fingerprint, alone].append(root_id)
    kinds = {max(ids): (*key[:2], len(ids)) for key, ids in equal.items()}
    free, best = ByPool(), defaultdict[tuple[str | None, str], list[tuple[float, int, int]]](list)
    for some in batches(sorted(kinds)):
        for root_id, revision, totals in rows_for(connection, _TOTALS, some):
            pool, is_schedulable, count = kinds[root_id]
            for name, room in free_in(totals).items():
                free[pool, name] += count * int(room.in_all)
                if is_schedulable:
                    heap = best[pool, name]
                    push = heapq.heappush if len(heap) < _MOST_LOADED else heapq.heappushpop
                    push(heap, (room.on_one_numa_node, root_id, revision))
    found = ByPool()
    for (pool, name), heap in best.items():
        for bound, root_id, revision in sorted(heap, reverse=True):
            if bound <= found[pool, name] or not rule.takes(pool):
                break
            (tree,) = cache.get(connection, {root_id: revision}).values()
            largest = rule.largest(pool, name, rule.usable(tree))
            found[pool, name] = max(found[pool, name], largest)
    return free, found


def _reservations(connection: sa.Connection, owner: Owner) -> Counter[tuple[str, bool]]:
    found, after = Counter[tuple[str, bool]](), None
    query = ReservationQuery(project_id=owner.project_id, user_id=owner.user_id)
    while page := reservations.find(connection, query, _RESERVATIONS_AT_ONCE, after):
        found.update((each.state, bool(each.at_risk)) for each in page)
        after = page[-1].window.start, page[-1].uuid or ""
    return found
