"""The checks of what follows from host lists, and of the records of fleet files."""

import functools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from placement.db import tables
from placement.db.tables import (
    pool_hosts,
    pools,
    providers,
)
from placement.db.tables import provider_aggregates as members
from placement.model.descriptions import hostlists
from placement.model.errors import Invalid, listed
from placement.service.provider_side import topology
from placement.service.provider_side.applying import fleet_records
from placement.service.provider_side.maintenance import set_hosts, stored_hosts
from placement.service.provider_side.pools import host_row, join
from placement.service.reads.topology import get as get_topology
from placement.service.verify.differences import Difference, fix_by, wrong_value
from placement.service.verify.providers import (
    Provider,
)


def check_pools(connection: sa.Connection, fleet: Sequence[Provider]) -> Iterator[Difference]:
    """Yield the differences in each pool's `host_count`, its aggregate and `pool_hosts`."""
    names = {provider.id: provider.name for provider in fleet}
    roots = {provider.name: provider.id for provider in fleet if provider.parent_id is None}
    rows = connection.execute(sa.select(pools).order_by(pools.c.name)).all()
    lists = {pool.name: set(hostlists.expand_stored(pool.hosts)) for pool in rows}
    mentions = Counter(host for hosts in lists.values() for host in hosts)
    ambiguous = {host for host, count in mentions.items() if count > 1}
    for host in sorted(ambiguous):
        yield Difference(f"{host}: the host lists of several pools name it")
    for pool in rows:
        hosts, subject = lists[pool.name], f"Pool {pool.name}"
        if pool.host_count != len(hosts):
            own = pools.c.name == pool.name
            yield wrong_value(subject, pools.c.host_count, pool.host_count, len(hosts), own)
        in_it = members.c.aggregate == pool.aggregate
        present = set(connection.scalars(sa.select(members.c.provider_id).where(in_it)))
        wanted = {roots[host] for host in hosts if host in roots}
        for own_id in sorted(present - wanted):
            leave = sa.delete(members).where(in_it, members.c.provider_id == own_id)
            description = (
                f"{subject}: {names[own_id]} is in its aggregate, but not one of its hosts"
            )
            yield Difference(description, fix_by(leave))
        for host in sorted({names[own_id] for own_id in wanted - present} - ambiguous):
            enter = functools.partial(join, aggregate=pool.aggregate, hosts=[host])
            yield Difference(f"{subject}: its host {host} is not in its aggregate", enter)
    expected = {(host, pool) for pool, hosts in lists.items() for host in hosts - ambiguous}
    listings = connection.execute(sa.select(pool_hosts)).all()
    for host, _, short_name in listings:
        if short_name != (right := hostlists.short_name(host)):
            own = pool_hosts.c.host == host
            yield wrong_value(host, pool_hosts.c.short_name, short_name, right, own)
    stored = {(row.host, row.pool) for row in listings}
    yield from _check_pool_hosts({row for row in stored if row[0] not in ambiguous}, expected)


def _check_pool_hosts(
    stored: set[tuple[str, str]], expected: set[tuple[str, str]]
) -> Iterator[Difference]:
    for host, pool in sorted(stored - expected):
        removal = sa.delete(pool_hosts).where(pool_hosts.c.host == host)
        yield Difference(f"Pool {pool}: pool_hosts has {host} in excess", fix_by(removal))
    for host, pool in sorted(expected - stored):
        addition = sa.insert(pool_hosts).values(host_row(host, pool))
        yield Difference(f"Pool {pool}: pool_hosts lacks {host}", fix_by(addition))


def check_maintenance(connection: sa.Connection) -> Iterator[Difference]:
    """Yield the differences between each window's host list and `maintenance_hosts`."""
    lists = sa.select(*tables.maintenance.c["name", "hosts"]).order_by(tables.maintenance.c.name)
    for name, host_list in connection.execute(lists).all():
        wanted, stored = set(hostlists.expand_stored(host_list)), stored_hosts(connection, name)
        fix = functools.partial(set_hosts, name=name, wanted=wanted)
        subject = f"Maintenance {name}: maintenance_hosts"
        if excess := stored - wanted:
            yield Difference(f"{subject} has {listed(excess)} in excess", fix)
        if lacking := wanted - stored:
            yield Difference(f"{subject} lacks {listed(lacking)}", fix)


def check_topology(connection: sa.Connection) -> Iterator[Difference]:
    """Yield the differences between the domains' host lists and `domain_hosts`."""
    try:
        wanted = get_topology(connection).domain_by_host(sys.maxsize)
    except Invalid as error:
        yield Difference(f"Topology: it must be set again. {error}")
        return
    fix = functools.partial(topology.set_hosts, by_host=wanted)
    if wrong := {host for host, _ in topology.stored_hosts(connection).items() ^ wanted.items()}:
        yield Difference(f"Topology: domain_hosts is wrong about {listed(wrong)}", fix)


def check_fleet_records(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each record of fleet files that `apply` could not read.

    The fix forgets it, so that a file owns what it lists from its next apply.
    """
    own = tables.fleet_records.c
    stored = sa.select(providers.c.name, *own).join_from(tables.fleet_records, providers)
    for name, own_id, text in connection.execute(stored):
        if not fleet_records.is_readable(text, fleet_records.parse):
            removal = sa.delete(tables.fleet_records).where(own.provider_id == own_id)
            yield Difference(f"{name}: its record of fleet files is unreadable", fix_by(removal))
    for name, text in connection.execute(fleet_records.OF_POOLS):
        if not fleet_records.is_readable(text, fleet_records.parse_of_pool):
            clearing = sa.update(pools).where(pools.c.name == name).values(fleet_record=None)
            description = f"Pool {name}: its record of fleet files is unreadable"
            yield Difference(description, fix_by(clearing))
