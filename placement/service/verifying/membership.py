"""All that follows from the pools' host lists."""

import functools
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from placement.db.tables import pool_hosts, pools
from placement.db.tables import provider_aggregates as joined
from placement.model import hostlists
from placement.service.provider_side.pools import join
from placement.service.verifying.differences import Difference, running, wrong_value
from placement.service.verifying.lineage import Member


def check(connection: sa.Connection, fleet: Sequence[Member]) -> Iterator[Difference]:
    names = {member.id: member.name for member in fleet}
    roots = {member.name: member.id for member in fleet if member.parent_id is None}
    rows = connection.execute(sa.select(pools).order_by(pools.c.name)).all()
    lists = {pool.name: set(hostlists.expand(pool.hosts, sys.maxsize)) for pool in rows}
    mentions = Counter(host for hosts in lists.values() for host in hosts)
    contested = {host for host, count in mentions.items() if count > 1}
    for host in sorted(contested):
        yield Difference(f"{host}: the host lists of several pools name it")
    for pool in rows:
        hosts, subject = lists[pool.name], f"Pool {pool.name}"
        if pool.host_count != len(hosts):
            own = pools.c.name == pool.name
            yield wrong_value(subject, pools.c.host_count, pool.host_count, len(hosts), own)
        in_it = joined.c.aggregate == pool.aggregate
        present = set(connection.scalars(sa.select(joined.c.provider_id).where(in_it)))
        wanted = {roots[host] for host in hosts if host in roots}
        for own_id in sorted(present - wanted):
            leave = sa.delete(joined).where(in_it, joined.c.provider_id == own_id)
            words = f"{subject}: {names[own_id]} is in its aggregate, but not one of its hosts"
            yield Difference(words, running(leave))
        for host in sorted({names[own_id] for own_id in wanted - present} - contested):
            enter = functools.partial(join, aggregate=pool.aggregate, hosts=[host])
            yield Difference(f"{subject}: its host {host} is not in its aggregate", enter)
    due = {(host, pool) for pool, hosts in lists.items() for host in hosts - contested}
    stored = set(map(tuple, connection.execute(sa.select(pool_hosts))))
    yield from _listed_hosts({row for row in stored if row[0] not in contested}, due)


def _listed_hosts(stored: set[tuple[str, str]], due: set[tuple[str, str]]) -> Iterator[Difference]:
    for host, pool in sorted(stored - due):
        removal = sa.delete(pool_hosts).where(pool_hosts.c.host == host)
        yield Difference(f"Pool {pool}: pool_hosts has {host} in excess", running(removal))
    for host, pool in sorted(due - stored):
        addition = sa.insert(pool_hosts).values(host=host, pool=pool)
        yield Difference(f"Pool {pool}: pool_hosts lacks {host}", running(addition))
