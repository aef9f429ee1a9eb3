"""Reading which hosts are in which maintenance windows, and a worker's cache of that."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.driver import Prepared
from placement.db.sql.availability import MAINTAINED_ROOT
from placement.db.sql.batches import KEYS
from placement.db.sql.dialects import NOW_MS
from placement.db.sql.id_lists import ids_in, listed
from placement.db.tables import maintenance, maintenance_hosts, named_locks, providers
from placement.model.holdings.reservations import Window
from placement.model.maintenance import Maintenance
from placement.model.search.host_table import Ints

_COLUMNS = maintenance.c["name", "starts_at", "ends_at", "reason"]
# Every change of a window or of a host's name changes this.
REVISION = (
    sa.select(named_locks.c.revision).where(named_locks.c.lock_name == locks.MEMBERSHIP)
).scalar_subquery()
_root_ids = sa.select(listed(MAINTAINED_ROOT)).where(
    maintenance_hosts.c.maintenance == maintenance.c.name
)
_WITH_HOSTS = Prepared(sa.select(*_COLUMNS, _root_ids.scalar_subquery(), REVISION))
_ON_HOSTS = Prepared(
    sa.select(*_COLUMNS, providers.c.id)
    .join_from(providers, maintenance_hosts, maintenance_hosts.c.host == providers.c.name)
    .join(maintenance)
    .where(providers.c.id.in_(KEYS), maintenance.c.ends_at > NOW_MS)
)


class Closure(NamedTuple):
    """A window with the ids of its hosts."""

    maintenance: Maintenance
    root_ids: Ints


def windows_on(connection: sa.Connection, root_ids: Iterable[int]) -> dict[int, list[Maintenance]]:
    """Return the windows of some hosts that have not ended, by root id and the earliest first."""
    found = defaultdict(list)
    rows = _ON_HOSTS.rows_for(connection, sorted(root_ids))
    for name, start, end, reason, root_id in sorted(rows, key=lambda row: row[1]):
        found[root_id].append(Maintenance(name, Window(start, end), reason))
    return found


class ClosureCache:
    """Every window with its hosts, at one REVISION. Threads may overwrite each other's."""

    def __init__(self) -> None:
        self._known: tuple[int | None, list[Closure]] = None, []

    def get(self, connection: sa.Connection, revision: int | None) -> list[Closure]:
        """Return those at this revision, or at the one that the connection sees, earliest first."""
        known, closures = self._known
        if known is None or known != revision:
            rows = sorted(_WITH_HOSTS.rows(connection), key=lambda row: row[1])
            closures = [
                Closure(Maintenance(name, Window(start, end), reason), ids_in(ids))
                for name, start, end, reason, ids, _ in rows
            ]
            self._known = rows[0][-1] if rows else None, closures
        return closures
