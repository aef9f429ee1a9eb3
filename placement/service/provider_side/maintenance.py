"""Writing maintenance windows.

Each write first takes the membership's lock, under whose revision workers cache the windows. One is
stored under its hosts' locks, so no claim that /schedule chose before it commits after it.
"""

import dataclasses
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import sqlalchemy as sa

from placement.db import locks
from placement.db.events import recording
from placement.db.sql.batches import KEYS, batches, run_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import maintenance, maintenance_hosts
from placement.model import clock
from placement.model.descriptions import hostlists
from placement.model.descriptions.topology import Topology
from placement.model.errors import Conflict, Invalid, NameNotFound, UnknownName
from placement.model.events.records import Event, Kind, Subject
from placement.model.identity import Owner
from placement.model.maintenance import (
    KIND,
    NO_END,
    Affected,
    MaintenanceReport,
    MaintenanceRequest,
)
from placement.model.requests.explanations import no_such_hosts
from placement.model.settings import Limits
from placement.service import scope
from placement.service.provider_side import generations, pools
from placement.service.reads import maintenance as reads
from placement.service.reads import topology
from placement.service.reads.reservations import time_on

_own = maintenance.c
_OF_DOMAINS = sa.select(_own.name, _own.domain, _own.hosts, _own.starts_at <= NOW_MS).where(
    _own.domain.is_not(None), _own.ends_at > NOW_MS
)


class Rehearsed(Exception):
    """A dry run's answer. It is raised, so that the transaction is rolled back."""

    def __init__(self, answer: tuple[MaintenanceReport, Affected]) -> None:
        super().__init__()
        self.answer = answer


def replace(
    connection: sa.Connection, request: MaintenanceRequest, limits: Limits, owner: Owner
) -> tuple[MaintenanceReport, Affected]:
    """Store a window, and return it with what it affects of the `owner`'s."""
    locks.lock_trees(connection, _store(connection, request, limits))
    return reads.get(connection, request.name, owner)


def rehearse(
    connection: sa.Connection, request: MaintenanceRequest, limits: Limits, owner: Owner
) -> NoReturn:
    """Raise Rehearsed with what `replace` would return. No claim waits for it."""
    _store(connection, request, limits)
    raise Rehearsed(reads.get(connection, request.name, owner))


def delete(connection: sa.Connection, name: str) -> None:
    scope.require_whole_fleet(connection, "delete a maintenance window")
    pools.lock_membership(connection)
    with _recorded(connection, name):
        set_hosts(connection, name, set())
        if not connection.execute(sa.delete(maintenance).where(_own.name == name)).rowcount:
            raise NameNotFound(KIND, [name])


def follow(connection: sa.Connection, new: Topology) -> None:
    """Give each unended window of a domain the hosts that this has in a new topology.

    A window that is open, or whose domain is gone, loses no host, so none returns to service early.
    """
    joining: set[str] = set()
    for name, domain, old, is_open in connection.execute(_OF_DOMAINS).all():
        with suppress(UnknownName):
            listed = new.hosts_of(domain)
            if is_open:
                listed = hostlists.edited(old, hostlists.expand_stored(listed), ())
            if listed != old:
                hosts = set(hostlists.expand_stored(listed))
                joining |= hosts - stored_hosts(connection, name)
                with _recorded(connection, name):
                    own = sa.update(maintenance).where(maintenance.c.name == name)
                    connection.execute(own, {"hosts": listed})
                    set_hosts(connection, name, hosts)
    generations.lock_more(connection, pools.roots_named(connection, joining))


def stored_hosts(connection: sa.Connection, name: str) -> set[str]:
    """Return the names that `maintenance_hosts` has for a window."""
    own = maintenance_hosts.c.maintenance == name
    return set(connection.scalars(sa.select(maintenance_hosts.c.host).where(own)))


def set_hosts(connection: sa.Connection, name: str, wanted: Set[str]) -> None:
    """Make `wanted` the names that `maintenance_hosts` has for a window."""
    present = stored_hosts(connection, name)
    own = maintenance_hosts.c.maintenance == name, maintenance_hosts.c.host.in_(KEYS)
    run_for(connection, sa.delete(maintenance_hosts).where(*own), sorted(present - wanted))
    for some in batches(sorted(wanted - present)):
        rows = [{"maintenance": name, "host": host} for host in some]
        connection.execute(sa.insert(maintenance_hosts), rows)


def _store(connection: sa.Connection, request: MaintenanceRequest, limits: Limits) -> Set[int]:
    """Write a window's rows, and return the root ids of those of its hosts that exist."""
    scope.require_whole_fleet(connection, "change a maintenance window")
    pools.lock_membership(connection)
    if request.domain is not None:
        listed = topology.get(connection).hosts_of(request.domain)
        request = dataclasses.replace(request, hosts=listed)
    hosts = set(hostlists.expand(request.hosts, limits.max_hosts))
    now = time_on(connection)
    if not request.replace and (old := reads.find(connection, request.name)):
        request = _repeating(old, request, now)
    name, (start, end), reason = request.at(now)
    if not (roots := pools.roots_named(connection, hosts)):
        key = "domain" if request.domain else "hosts"
        raise Invalid(f"{key}: {no_such_hosts(hosts)}. A window needs at least one that exists.")
    values: dict[str, object] = {"hosts": request.hosts, "domain": request.domain}
    values |= {"starts_at": start, "ends_at": end, "reason": reason}
    update = sa.update(maintenance).where(maintenance.c.name == name)
    with _recorded(connection, name):
        if not connection.execute(update, values).rowcount:
            connection.execute(sa.insert(maintenance), values | {"name": name})
        set_hosts(connection, name, hosts)
    return roots.keys()


@contextmanager
def _recorded(connection: sa.Connection, name: str) -> Iterator[None]:
    """Record what the block does to a window."""
    before, had = _state(connection, name), stored_hosts(connection, name)
    yield
    after, hosts = _state(connection, name), had | stored_hosts(connection, name)
    recording.record(
        connection, Event(Kind.MAINTENANCE_CHANGED, Subject(name), before, after, hosts)
    )


def _state(connection: sa.Connection, name: str) -> dict[str, Any] | None:
    if not (row := connection.execute(sa.select(maintenance).where(_own.name == name)).first()):
        return None
    return {
        "hosts": row.hosts,
        "domain": row.domain,
        "start": clock.short_iso(row.starts_at),
        "end": None if row.ends_at == NO_END else clock.short_iso(row.ends_at),
        "reason": row.reason,
    }


def _repeating(old: MaintenanceReport, request: MaintenanceRequest, now: int) -> MaintenanceRequest:
    """Return the request for just the window that exists, or raise Conflict if it wants another."""
    stored = old.seen.maintenance
    if request.start is None and stored.window.start <= now < stored.window.end:
        request = dataclasses.replace(request, start=stored.window.start)
    if (request.at(now), request.hosts, request.domain) != (stored, old.hosts, old.domain):
        raise Conflict(f"Another maintenance window has the name {request.name}.")
    return request
