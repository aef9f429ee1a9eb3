"""Replacing the topology.

No tree changes with it: a worker learns of a new map by its revision. A claim that was chosen under
the old one may still commit, as if it had come first.
"""

from collections.abc import Iterator, Mapping

import orjson
import sqlalchemy as sa

from placement.db.closing import new_revision
from placement.db.events import recording
from placement.db.sql.batches import KEYS, batches, run_for
from placement.db.tables import domain_hosts, domains, topology
from placement.model.descriptions.applying import Action, Change
from placement.model.descriptions.topology import Topology
from placement.model.errors import listed
from placement.model.events.records import Event, Kind, Subject
from placement.model.settings import Limits
from placement.service import scope
from placement.service.provider_side import maintenance, pools
from placement.service.reads import topology as reads

_KIND = "topology"


def replace(connection: sa.Connection, wanted: Topology, limits: Limits) -> list[Change]:
    """Store a map in place of the present one, and return the change if they differ."""
    by_host = wanted.domain_by_host(limits.max_hosts)
    pools.lock_membership(connection)
    if (old := reads.get(connection)) == wanted:
        return []
    scope.require_whole_fleet(connection, "change the topology")
    for table in topology, domains:
        connection.execute(sa.delete(table))
    if wanted.levels:
        levels = orjson.dumps(wanted.levels).decode()
        row = {"id": 0, "revision": new_revision(), "levels": levels}
        connection.execute(sa.insert(topology), row)
    for some in batches(enumerate(wanted.domains)):
        rows = [{"name": each.name, "number": at, "hosts": each.hosts} for at, each in some]
        connection.execute(sa.insert(domains), rows)
    had = stored_hosts(connection)
    details = tuple(_differences(old, wanted, had, by_host))
    before, after = (each.fields() if each.levels else None for each in (old, wanted))
    moved = {host for host, _ in had.items() ^ by_host.items()}
    recording.record(connection, Event(Kind.TOPOLOGY_CHANGED, Subject(_KIND), before, after, moved))
    set_hosts(connection, by_host)
    maintenance.follow(connection, wanted)
    return [Change(Action.UPDATE if old.levels else Action.CREATE, _KIND, _KIND, details=details)]


def stored_hosts(connection: sa.Connection) -> dict[str, str]:
    """Return the domain that `domain_hosts` has for each host."""
    return dict(map(tuple, connection.execute(sa.select(domain_hosts))))


def set_hosts(connection: sa.Connection, by_host: Mapping[str, str]) -> None:
    """Make `domain_hosts` have just these hosts and domains."""
    present, wanted = stored_hosts(connection).items(), by_host.items()
    leaving = sa.delete(domain_hosts).where(domain_hosts.c.host.in_(KEYS))
    run_for(connection, leaving, sorted(host for host, _ in present - wanted))
    for some in batches(sorted(wanted - present)):
        rows = [{"host": host, "domain": domain} for host, domain in some]
        connection.execute(sa.insert(domain_hosts), rows)


def _differences(
    old: Topology, new: Topology, before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[str]:
    """Yield a line on each kind of difference, given the domains by host of both maps."""
    if old.levels != new.levels:
        yield f"levels: {', '.join(old.levels) or '(none)'} -> {', '.join(new.levels) or '(none)'}"
    had, has = ({each.name for each in own.domains} for own in (old, new))
    moved = {host for host in before.keys() & after.keys() if before[host] != after[host]}
    for what, names in (
        ("domains added", has - had),
        ("domains removed", had - has),
        ("hosts added", after.keys() - before.keys()),
        ("hosts removed", before.keys() - after.keys()),
        ("hosts moved", {f"{host} ({before[host]} -> {after[host]})" for host in moved}),
    ):
        if names:
            yield f"{what}: {listed(names)}"
    if old.levels == new.levels and before == after:
        yield "only the order of the domains, or how their hosts are written"
