"""The fleet's figures for a scrape. They come from the hosts' totals and their states."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from placement.db.search.cache import TreeCache
from placement.db.search.tally import POOL_OF_ROOT
from placement.db.sql import availability
from placement.db.sql.id_lists import id_list, ids_in
from placement.db.tables import (
    inventories,
    provider_states,
    provider_traits,
    providers,
)
from placement.model.fleet.cpus import PCPU, VCPU
from placement.model.fleet.hardware import DISK_GB, MEMORY_MB, is_device_class
from placement.model.fleet.overview import PoolUsage
from placement.model.fleet.states import OUTAGES, Liveness, Outage
from placement.model.holdings.quotas import Quota
from placement.model.holdings.reservations import ReservationQuery
from placement.model.identity import Owner
from placement.model.maintenance import MaintenanceReport
from placement.model.names import COMPUTE_STATUS_DISABLED
from placement.model.search.host_table import Mask
from placement.service.reads import maintenance, quotas, reservations, usage

IN_SERVICE = "in_service"
HOST_STATES = *Liveness, Outage.DISABLED, Outage.MAINTENANCE
DEVICE_STATES = IN_SERVICE, *Outage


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
    _ranked(availability.ROOTS_IN_MAINTENANCE.subquery().c.id, Outage.MAINTENANCE),
    _ranked(_state.provider_id, Outage.MISSING).where(_state.missing == sa.true()),
    _ranked(_state.provider_id, Outage.DOWN).where(availability.is_down(provider_states)),
).subquery()
_all, _child = sa.select(_own).cte("outages", recursive=True), providers.alias("child")
_all = _all.union(sa.select(_child.c.id, _all.c.precedence).where(_child.c.parent_id == _all.c.id))
_of_device = _foremost(_all)

_of_roots = sa.select(_state.provider_id).where(_state.is_root == sa.true())
_STATES = sa.select(
    id_list(_of_roots.where(_state.alive_until.is_not(None)).subquery()),
    id_list(_of_roots.where(_state.waiting_for.is_not(None)).subquery()),
    *(
        id_list(sa.select(_own.c.id).where(_own.c.precedence == at).subquery())
        for at in range(len(OUTAGES))
    ),
)
_pool = sa.select(POOL_OF_ROOT).where(providers.c.id == inventories.c.root_id).scalar_subquery()
_DEVICES_OUT = _counted(
    sa.select(_pool, inventories.c.resource_class, _of_device.c.precedence)
    .join_from(_of_device, inventories, inventories.c.provider_id == _of_device.c.id)
    .where(inventories.c.resource_class.not_in([PCPU, VCPU, MEMORY_MB, DISK_GB]))
)

ByPool = Counter[tuple[str | None, str]]  # by pool, and by a class or a state


class Figures(NamedTuple):
    usage: list[PoolUsage]
    hosts: ByPool
    waiting: Counter[str | None]  # hosts, by pool
    devices: Counter[tuple[str | None, str, str]]  # by pool, class and state
    quotas: list[Quota]
    reservations: Counter[tuple[str, bool]]  # by state, and whether they are at risk
    maintenance: list[MaintenanceReport]  # the windows that have not ended


def figures(connection: sa.Connection, cache: TreeCache, owner: Owner) -> Figures:
    """Return the figures of one moment, with the `owner`'s quotas and reservations."""
    fleet = usage.fleet(connection, cache)
    hosts, waiting = _hosts(connection, fleet)
    devices = _devices(connection, fleet)
    limits, booked = quotas.find(connection, owner.project_id), _reservations(connection, owner)
    windows = maintenance.find_all(connection, or_ended=False)
    return Figures([*fleet.sums.usage.values()], hosts, waiting, devices, limits, booked, windows)


def _hosts(connection: sa.Connection, fleet: usage.Fleet) -> tuple[ByPool, Counter[str | None]]:
    """Return the number of hosts by pool and state, and of those that wait by pool."""
    is_monitored, waits, *outages = (
        fleet.table.among(ids_in(ids)) for ids in connection.execute(_STATES).one()
    )
    names, is_host = fleet.sums.pools, fleet.kinds.is_sharing == 0

    def by_pool(some: Mask) -> list[tuple[str | None, int]]:
        counts = np.bincount(fleet.sums.pool_of_rows[some]).tolist()
        return [(names[at], count) for at, count in enumerate(counts) if count]

    hosts, left = ByPool(), is_host
    states = *zip(OUTAGES, outages, strict=True), (Liveness.UP, is_monitored)
    for state, own in (*states, (Liveness.UNMONITORED, is_host)):
        hosts.update({(pool, state): count for pool, count in by_pool(left & own)})
        left = left & ~own
    return hosts, Counter({pool: 0 for pool, _ in hosts} | dict(by_pool(is_host & waits)))


def _devices(connection: sa.Connection, fleet: usage.Fleet) -> Counter[tuple[str | None, str, str]]:
    counts = fleet.sums.providers.items()
    devices = Counter(
        {(pool, name, IN_SERVICE): n for (_, pool, name), n in counts if is_device_class(name)}
    )
    for pool, name, outage, count in connection.execute(_DEVICES_OUT) if devices else ():
        if is_device_class(name):
            devices[pool, name, OUTAGES[outage]] = count
            devices[pool, name, IN_SERVICE] -= count
    return devices


def _reservations(connection: sa.Connection, owner: Owner) -> Counter[tuple[str, bool]]:
    query = ReservationQuery(project_id=owner.project_id, user_id=owner.user_id)
    return Counter((e.state, bool(e.at_risk)) for e in reservations.every(connection, query))
