"""The check by which `verify` holds `maintenance_hosts` to each window's host list."""

import functools
from collections.abc import Callable, Iterator

import sqlalchemy as sa

from placement.db.tables import maintenance
from placement.model.descriptions import hostlists
from placement.model.errors import listed
from placement.service.provider_side.maintenance import set_hosts, stored_hosts

_LISTS = sa.select(*maintenance.c["name", "hosts"]).order_by(maintenance.c.name)


def differences(connection: sa.Connection) -> Iterator[tuple[str, Callable[[sa.Connection], None]]]:
    """Yield each difference in words, with the function that fixes it."""
    for name, host_list in connection.execute(_LISTS).all():
        wanted, stored = set(hostlists.expand_stored(host_list)), stored_hosts(connection, name)
        fix = functools.partial(set_hosts, name=name, wanted=wanted)
        if excess := stored - wanted:
            yield f"Maintenance {name}: maintenance_hosts has {listed(excess)} in excess", fix
        if lacking := wanted - stored:
            yield f"Maintenance {name}: maintenance_hosts lacks {listed(lacking)}", fix
