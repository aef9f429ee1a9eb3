"""All that follows from the pools' host lists."""

import functools
import sys
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from placement.db.tables import pool_hosts, pools
from placement.db.tables import provider_aggregates as joined
from placement.model import hostlists
from placement.service.provider_side.pools import join
from placement.service.verifying.differences import Difference, running, wrong_value
from placement.service.verifying.lineage import Member


def check(connection: sa.Connection, fleet: Sequence[Member]) -> Iterator[Difference]:
    roots = {member.name: member.id for member in fleet if member.parent_id is None}
    names = {member.id: member.name for member in fleet}
    due: dict[str, str] = {}
    for pool in connection.execute(sa.select(pools).order_by(pools.c.name)).all():
        hosts, subject = hostlists.expand(pool.hosts, sys.maxsize), f"Pool {pool.name}"
        if pool.host_count != len(hosts):
            own = pools.c.name == pool.name
            yield wrong_value(subject, pools.c.host_count, pool.host_count, len(hosts), own)
        for host in hosts:
            if due.setdefault(host, pool.name) != pool.name:
                yield Difference(f"{subject}: it names {host}, and so does the pool {due[host]}")
        in_it = joined.c.aggregate == pool.aggregate
        present = set(connection.scalars(sa.select(joined.c.provider_id).where(in_it)))
        wanted = {roots[host] for host in hosts if host in roots and due[host] == pool.name}
        for own_id in sorted(present - wanted):
            leave = sa.delete(joined).where(in_it, joined.c.provider_id == own_id)
            words = f"{subject}: {names[own_id]} is in its aggregate, but not one of its hosts"
            yield Difference(words, running(leave))
        for own_id in sorted(wanted - present):
            enter = functools.partial(join, aggregate=pool.aggregate, hosts=[names[own_id]])
            yield Difference(f"{subject}: its host {names[own_id]} is not in its aggregate", enter)
    yield from _listed_hosts(connection, due)


def _listed_hosts(connection: sa.Connection, due: dict[str, str]) -> Iterator[Difference]:
    stored = set(map(tuple, connection.execute(sa.select(pool_hosts))))
    for host, pool in sorted(stored - due.items()):
        removal = sa.delete(pool_hosts).where(pool_hosts.c.host == host)
        yield Difference(f"Pool {pool}: pool_hosts has {host} in excess", running(removal))
    for host, pool in sorted(due.items() - stored):
        addition = sa.insert(pool_hosts).values(host=host, pool=pool)
        yield Difference(f"Pool {pool}: pool_hosts lacks {host}", running(addition))
