"""Writing host pools, and keeping each pool's aggregate on exactly the hosts that it names."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import sqlalchemy as sa

from placement.db import locks, timestamps
from placement.db.events import recording
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, batches, rows_for, run_for
from placement.db.tables import pool_hosts, pools, providers
from placement.db.tables import provider_aggregates as members
from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import Pool, PoolReport, aggregate_of
from placement.model.errors import Conflict, NameNotFound, PoolConflict, listed
from placement.model.events.records import Event, Kind, Subject
from placement.model.fleet.providers import Provider
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.settings import Limits
from placement.service import scope
from placement.service.provider_side import generations
from placement.service.reads.pools import find_pool, pool_report

_IS_SHARING = conditions.TRAITS.on_provider(providers.c.id, [SHARES_VIA_AGGREGATE])
_ROOTS = sa.select(providers.c.id, _IS_SHARING).where(providers.c.parent_id.is_(None))
_POOL_OF_HOST = sa.select(pool_hosts.c.pool).where(pool_hosts.c.host == sa.bindparam("host"))
_POOL_AGGREGATES = sa.select(pools.c.aggregate, pools.c.name).where(pools.c.aggregate.in_(KEYS))


def lock_membership(connection: sa.Connection) -> None:
    """Take the lock that orders a pool's change against a host's creation, move or renaming.

    The lock order puts it before any tree.
    """
    locks.lock_named(connection, locks.MEMBERSHIP)


def replace(connection: sa.Connection, pool: Pool, limits: Limits) -> PoolReport:
    scope.require_whole_fleet(connection, "change a pool")
    wanted = set(hostlists.expand(pool.hosts, limits.max_hosts))
    lock_membership(connection)
    values = pool.given_settings | {
        "host_count": len(wanted),
        "topology_policy": pool.topology_policy,
        "reserved_memory": " ".join(pool.memory.reserved_memory) or None,
    }
    old = find_pool(connection, pool.name)
    if not connection.execute(sa.update(pools).where(pools.c.name == pool.name), values).rowcount:
        connection.execute(
            sa.insert(pools), values | {"name": pool.name, "aggregate": pool.aggregate}
        )
    changes_all = not old or old.full_cores_only != pool.full_cores_only
    had = _set_hosts(connection, pool.name, wanted, changes_all=changes_all)
    keeps_policies = old and old.settings | {"hosts": pool.hosts} == pool.settings
    _record(connection, pool.name, old, pool, had ^ wanted if keeps_policies else had | wanted)
    return pool_report(connection, pool.name)


def update(
    connection: sa.Connection, name: str, change: Callable[[Pool | None], Pool], limits: Limits
) -> PoolReport:
    """Store what `change` makes of a pool, or of None. It is read under the lock."""
    scope.require_whole_fleet(connection, "change a pool")
    lock_membership(connection)
    return replace(connection, change(find_pool(connection, name)), limits)


def delete(connection: sa.Connection, name: str) -> None:
    scope.require_whole_fleet(connection, "delete a pool")
    lock_membership(connection)
    if not (old := find_pool(connection, name)):
        raise NameNotFound("pool", [name])
    _record(connection, name, old, None, _set_hosts(connection, name, set()))
    connection.execute(sa.delete(pools).where(pools.c.name == name))


def update_membership(connection: sa.Connection, provider: Provider) -> None:
    """Put a provider that was just created, renamed or moved in the pool that names it, if any.

    It leaves any pool that it was in before.
    """
    any_pool = members.c.aggregate.in_(sa.select(pools.c.aggregate))
    connection.execute(sa.delete(members).where(members.c.provider_id == provider.id, any_pool))
    if aggregate := _aggregate_of_host(connection, provider):
        join(connection, aggregate, [provider.name])


def join(connection: sa.Connection, aggregate: str, hosts: Iterable[str]) -> None:
    """Add those of the named hosts that exist to the aggregate."""
    _join(connection, aggregate, roots_named(connection, hosts))


def join_all(connection: sa.Connection) -> None:
    """Add every host to the aggregate of the pool that names it, after hosts arrived in bulk."""
    lock_membership(connection)
    is_member = conditions.probe(
        members, members.c.provider_id == providers.c.id, members.c.aggregate == pools.c.aggregate
    )
    missing = (
        _ROOTS.with_only_columns(
            providers.c.id, pools.c.aggregate, providers.c.root_id, _IS_SHARING
        )
        .join_from(pool_hosts.join(pools), providers, providers.c.name == pool_hosts.c.host)
        .where(~is_member)
    )
    connection.execute(sa.insert(members).from_select(members.c.keys(), missing))


def with_pool_aggregate(
    connection: sa.Connection, provider: Provider, wanted: Sequence[str]
) -> list[str]:
    """Return the aggregates that a client asks for, with that of the provider's own pool.

    Only a pool's host list changes who is in its aggregate, so another pool's raises Conflict.
    """
    own = _aggregate_of_host(connection, provider)
    others = [name for each, name in rows_for(connection, _POOL_AGGREGATES, wanted) if each != own]
    if others:
        raise Conflict(
            f"aggregates: one belongs to the pool {listed(others)}. Change its hosts instead."
        )
    return list(dict.fromkeys([*wanted, *([own] if own else [])]))


def host_row(host: str, pool: str) -> dict[str, str]:
    """Return the row of `pool_hosts` for one name in a pool's host list."""
    return {"host": host, "pool": pool, "short_name": hostlists.short_name(host)}


def roots_named(connection: sa.Connection, names: Iterable[str]) -> dict[int, bool]:
    """Return, by id, whether each root with one of these names is a sharing provider."""
    return dict(map(tuple, rows_for(connection, _ROOTS.where(providers.c.name.in_(KEYS)), names)))


def _aggregate_of_host(connection: sa.Connection, provider: Provider) -> str | None:
    if provider.parent_uuid is not None:
        return None
    name = connection.scalar(_POOL_OF_HOST, {"host": provider.name})
    return aggregate_of(name) if name else None


def _set_hosts(
    connection: sa.Connection, name: str, wanted: set[str], *, changes_all: bool = False
) -> set[str]:
    """Make `wanted` the pool's hosts, and return those that it had.

    It updates the aggregate of those that join or leave. If a new setting `changes_all` the hosts'
    free room, those that stay get new revisions too.
    """
    present = set(connection.scalars(sa.select(pool_hosts.c.host).where(pool_hosts.c.pool == name)))
    added, removed = sorted(wanted - present), sorted(present - wanted)
    listings = sa.select(pool_hosts).where(pool_hosts.c.host.in_(KEYS))
    if taken := rows_for(connection, listings, added):
        named = listed(f"{row.host} (in {row.pool})" for row in taken)
        raise PoolConflict(f"hosts: a host is in one pool at most. Already in another: {named}.")
    run_for(connection, sa.delete(pool_hosts).where(pool_hosts.c.host.in_(KEYS)), removed)
    for some in batches(added):
        connection.execute(sa.insert(pool_hosts), [host_row(host, name) for host in some])

    touched = roots_named(connection, [*(wanted if changes_all else added), *removed])
    generations.lock_more(connection, touched)
    joining, leaving = roots_named(connection, added), roots_named(connection, removed)
    recording.watch(connection, [*joining, *leaving])
    aggregate = aggregate_of(name)
    in_it = members.c.aggregate == aggregate, members.c.provider_id.in_(KEYS)
    run_for(connection, sa.delete(members).where(*in_it), [*joining, *leaving])
    _join(connection, aggregate, joining)
    bump = sa.update(providers).where(providers.c.id.in_(KEYS))
    bump = bump.values(generation=providers.c.generation + 1, updated_at=timestamps.now(connection))
    run_for(connection, bump, [*joining, *leaving])
    return present


def _record(
    connection: sa.Connection, name: str, old: Pool | None, new: Pool | None, hosts: set[str]
) -> None:
    before, after = (each.settings if each else None for each in (old, new))
    subject = Subject(name, aggregate_of(name))
    recording.record(connection, Event(Kind.POOL_CHANGED, subject, before, after, hosts))


def _join(connection: sa.Connection, aggregate: str, sharing_by_root: Mapping[int, bool]) -> None:
    rows = [
        {
            "provider_id": root_id,
            "root_id": root_id,
            "aggregate": aggregate,
            "sharing": bool(is_sharing),
        }
        for root_id, is_sharing in sharing_by_root.items()
    ]
    if rows:
        connection.execute(sa.insert(members), rows)
