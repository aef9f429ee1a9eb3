"""Reading host pools."""

from typing import Any

import sqlalchemy as sa

from placement.db.tables import pool_hosts, pools, provider_aggregates, provider_states, providers
from placement.model.errors import NotFound
from placement.model.pools import CpuManagerPolicy, CpuPolicy, Pool, PoolReport
from placement.model.scheduling import TopologyPolicy

_MOST_WAITING = 1000
_member = provider_aggregates
_ALL = sa.select(pools).order_by(pools.c.name)
_OF_HOST = (
    sa.select(pools, providers.c.id, provider_states.c.waiting)
    .select_from(pool_hosts.join(pools))
    .outerjoin(providers, (providers.c.name == pool_hosts.c.host) & providers.c.parent_id.is_(None))
    .outerjoin(provider_states)
    .where(pool_hosts.c.host == sa.bindparam("host"))
)
_POLICIES = sa.select(*pools.c["name", "aggregate", "topology_policy"])


def all_pools(connection: sa.Connection) -> list[Pool]:
    return [_pool(row) for row in connection.execute(_ALL)]


def pool_reports(connection: sa.Connection) -> list[PoolReport]:
    """Return every pool, with how many hosts it names, how many exist, and which are waiting."""
    return [_report(connection, row) for row in connection.execute(_ALL).all()]


def pool_reports_for(connection: sa.Connection, host: str) -> list[PoolReport]:
    """Return the report of the pool that names `host`, if any, as it concerns that host alone.

    Every agent asks in every round, so no other host is read.
    """
    return [
        PoolReport(
            _pool(row),
            row.host_count,
            int(row.id is not None),
            {host: row.waiting} if row.waiting else {},
        )
        for row in connection.execute(_OF_HOST, {"host": host})
    ]


def pool_report(connection: sa.Connection, name: str) -> PoolReport:
    row = connection.execute(_ALL.where(pools.c.name == name)).first()
    if row is None:
        raise NotFound(f"No such pool: {name}.")
    return _report(connection, row)


def topology_policies(connection: sa.Connection) -> dict[str, tuple[str, TopologyPolicy | None]]:
    """Return each pool's aggregate and topology policy, by the pool's name."""
    return {
        name: (aggregate, TopologyPolicy(policy) if policy else None)
        for name, aggregate, policy in connection.execute(_POLICIES)
    }


def _pool(row: Any) -> Pool:
    cpu = CpuPolicy(
        CpuManagerPolicy(row.cpu_manager_policy),
        row.kube_reserved_cpu,
        row.system_reserved_cpu,
        row.reserved_cpus,
    )
    return Pool(
        row.name, row.hosts, cpu, row.topology_policy and TopologyPolicy(row.topology_policy)
    )


def _report(connection: sa.Connection, row: Any) -> PoolReport:
    members = sa.select(sa.func.count()).where(_member.c.aggregate == row.aggregate)
    waiting = (
        sa.select(providers.c.name, provider_states.c.waiting)
        .select_from(_member.join(providers).join(provider_states))
        .where(_member.c.aggregate == row.aggregate, provider_states.c.waiting.is_not(None))
        .order_by(providers.c.name)
        .limit(_MOST_WAITING)
    )
    count = connection.execute(members).scalar_one()
    return PoolReport(
        _pool(row), row.host_count, count, dict(map(tuple, connection.execute(waiting)))
    )
