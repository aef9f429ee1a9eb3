"""Reading host pools."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import pool_hosts, pools, provider_aggregates, provider_states, providers
from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import (
    NO_POOL,
    CpuManagerPolicy,
    CpuPolicy,
    HostSettings,
    MemoryManagerPolicy,
    MemoryPolicy,
    Pool,
    PoolReport,
    PoolTopology,
    TopologyScope,
)
from placement.model.errors import NameNotFound
from placement.model.requests.scheduling import TopologyPolicy

_MOST_HOSTS_SHOWN = 1000
_member = provider_aggregates
_MEMBER_COUNT = (
    sa.select(sa.func.count())
    .where(_member.c.aggregate == pools.c.aggregate)
    .scalar_subquery()
    .label("member_count")
)
_ALL = sa.select(pools).order_by(pools.c.name)
_COUNTED = _ALL.add_columns(_MEMBER_COUNT)
_OF_HOST = (
    sa.select(pools, _MEMBER_COUNT, provider_states.c.waiting_for)
    .select_from(pool_hosts.join(pools))
    .outerjoin(providers, (providers.c.name == pool_hosts.c.host) & providers.c.parent_id.is_(None))
    .outerjoin(provider_states)
    .where(pool_hosts.c.host == sa.bindparam("host"))
)
_POLICIES = [pools.c[key] for key in NO_POOL.settings if key != "hosts"]
_LISTED_AS = (
    sa.select(*pool_hosts.c["host", "pool", "short_name"], pools.c.name, *_POLICIES)
    .join_from(pool_hosts, pools)
    .where(pool_hosts.c.short_name.in_(KEYS))
)
_HOSTS_IN_NO_POOL = sa.select(providers.c.name).where(
    providers.c.parent_id.is_(None),
    ~conditions.probe(pool_hosts, pool_hosts.c.host == providers.c.name),
)


def all_pools(connection: sa.Connection) -> list[Pool]:
    return [_pool(row, row.hosts) for row in connection.execute(_ALL)]


def find_pool(connection: sa.Connection, name: str) -> Pool | None:
    row = connection.execute(_ALL.where(pools.c.name == name)).first()
    return _pool(row, row.hosts) if row else None


def pool_reports(connection: sa.Connection) -> list[PoolReport]:
    """Return every pool, with how many hosts it names, how many exist, and which are waiting."""
    return _reports(connection, connection.execute(_COUNTED).all())


def pool_report(connection: sa.Connection, name: str) -> PoolReport:
    rows = connection.execute(_COUNTED.where(pools.c.name == name)).all()
    if not rows:
        raise NameNotFound("pool", [name])
    return _reports(connection, rows)[0]


def pool_reports_for(connection: sa.Connection, host: str) -> list[PoolReport]:
    """Return the report of the pool that names `host`, if any. It lists no other host."""
    return [
        PoolReport(
            _pool(row, row.hosts),
            row.host_count,
            row.member_count,
            {host: row.waiting_for} if row.waiting_for else {},
        )
        for row in connection.execute(_OF_HOST, {"host": host})
    ]


def pool_of_host(connection: sa.Connection, host: str) -> HostSettings:
    """Return a host's pool and its policies. Agents ask in every round, so it is one look-up."""
    rows = rows_for(connection, _LISTED_AS, [hostlists.short_name(host)])
    if own := next((row for row in rows if row.host == host), None):
        return HostSettings(_pool(own, hosts=""))
    similar = {row.host: row.pool for row in rows if hostlists.is_similar(row.host, host)}
    return HostSettings(similar_hosts=similar)


def topologies(connection: sa.Connection) -> dict[str, PoolTopology]:
    """Return what a search must know of each pool, by its name."""
    columns = pools.c["name", "aggregate", "topology_policy", "topology_scope"]
    return {name: PoolTopology.of(*rest) for name, *rest in connection.execute(sa.select(*columns))}


def _pool(row: Any, hosts: str) -> Pool:
    cpus = row.kube_reserved_cpu, row.system_reserved_cpu, row.reserved_cpus
    reserved_memory = tuple((row.reserved_memory or "").split())
    return Pool(
        row.name,
        hosts,
        CpuPolicy(CpuManagerPolicy(row.cpu_manager_policy), *cpus),
        row.topology_policy and TopologyPolicy(row.topology_policy),
        row.full_cores_only,
        MemoryPolicy(MemoryManagerPolicy(row.memory_manager_policy), reserved_memory),
        TopologyScope(row.topology_scope),
    )


def _reports(connection: sa.Connection, rows: Sequence[Any]) -> list[PoolReport]:
    is_any_short = any(row.member_count < row.host_count for row in rows)
    similar = _similar_hosts(connection) if is_any_short else {}
    return [
        PoolReport(
            _pool(row, row.hosts),
            row.host_count,
            row.member_count,
            _waiting(connection, row.aggregate),
            dict(sorted(similar.get(row.name, {}).items())[:_MOST_HOSTS_SHOWN]),
        )
        for row in rows
    ]


def _waiting(connection: sa.Connection, aggregate: str) -> dict[str, str]:
    waiting = (
        sa.select(providers.c.name, provider_states.c.waiting_for)
        .select_from(_member.join(providers).join(provider_states))
        .where(_member.c.aggregate == aggregate, provider_states.c.waiting_for.is_not(None))
        .order_by(providers.c.name)
        .limit(_MOST_HOSTS_SHOWN)
    )
    return dict(map(tuple, connection.execute(waiting)))


def _similar_hosts(connection: sa.Connection) -> dict[str, dict[str, str]]:
    """Return, by pool, the hosts in no pool that resemble a listed name, each with that name."""
    by_short_name = defaultdict(list)
    for host in connection.scalars(_HOSTS_IN_NO_POOL):
        by_short_name[hostlists.short_name(host)].append(host)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for row in rows_for(connection, _LISTED_AS, by_short_name):
        hosts = by_short_name[row.short_name]
        found[row.pool] |= {
            each: row.host for each in hosts if hostlists.is_similar(each, row.host)
        }
    return found
