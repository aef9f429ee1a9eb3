"""Reading maintenance windows: by name, by host, and with those whom each affects."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.search.maintenance import windows_on
from placement.db.sql.availability import HAS_COPIES, MAINTAINED_ROOT
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import ONE, ZERO
from placement.db.sql.dialects import NOW_MS
from placement.db.sql.lease_times import WINDOW_END
from placement.db.tables import (
    allocations,
    bookings,
    consumers,
    copies,
    maintenance,
    maintenance_hosts,
    providers,
    reservations,
)
from placement.model.errors import NameNotFound
from placement.model.fleet.states import MaintenanceStatus, Stage
from placement.model.holdings.reservations import Window
from placement.model.identity import Owner
from placement.model.maintenance import (
    KIND,
    MOST_SHOWN,
    Affected,
    AffectedConsumer,
    AffectedReservation,
    Maintenance,
    MaintenanceAt,
    MaintenanceReport,
    foremost,
)

_listed = maintenance_hosts.c
_IS_UNENDED = maintenance.c.ends_at > NOW_MS
_WINDOWS = sa.select(*maintenance.c["name", "starts_at", "ends_at", "reason"], NOW_MS.label("now"))
_NOW_IF_ANY_IS_UNENDED = sa.select(NOW_MS).where(_IS_UNENDED).limit(1)
_host_count = sa.select(sa.func.count()).where(_listed.maintenance == maintenance.c.name)
_WITH_HOSTS = _WINDOWS.add_columns(
    *maintenance.c["hosts", "domain"], _host_count.scalar_subquery().label("host_count")
).order_by(*maintenance.c["starts_at", "name"])
_UNKNOWN_HOSTS = sa.select(maintenance_hosts).where(
    _listed.maintenance.in_(KEYS), MAINTAINED_ROOT.is_(None)
)

# The providers in the trees of the window named `window`.
_root, _member = providers.alias("root"), providers.alias("member")
_ON_HOSTS = (
    sa.select(_member.c.id, _listed.host)
    .join_from(maintenance_hosts, _root, _root.c.name == _listed.host)
    .join(_member, _member.c.root_id == _root.c.id)
    .where(_listed.maintenance == sa.bindparam("window"))
    .subquery("on_hosts")
)
_START, _END = (sa.bindparam(name, type_=sa.BigInteger) for name in ("start", "end"))
_TOTAL = sa.func.count().over().label("total")  # a window function, so LIMIT does not cut it

_holders = (
    sa.select(allocations.c.consumer_id, sa.func.min(_ON_HOSTS.c.host).label("host"))
    .join_from(_ON_HOSTS, allocations, allocations.c.provider_id == _ON_HOSTS.c.id)
    .group_by(allocations.c.consumer_id)
    .subquery("holders")
)
_ends_first = sa.case((WINDOW_END <= _START, ONE), else_=ZERO).label("ends_first")
_CONSUMERS = (
    sa.select(
        *consumers.c["uuid", "name", "project_id", "user_id"],
        _holders.c.host,
        WINDOW_END.label("firm_end"),
        _ends_first,
        sa.func.sum(_ends_first.element).over().label("ending_first"),
        _TOTAL,
    )
    .join_from(_holders, consumers, consumers.c.id == _holders.c.consumer_id)
    .order_by(_ends_first, _holders.c.host, consumers.c.uuid)
)

_copies = sa.union(
    *(
        sa.select(*place.table.c["reservation", "number"]).join(_ON_HOSTS, _ON_HOSTS.c.id == place)
        for place in (bookings.c.provider_id, copies.c.host_id)
    )
).subquery("copies_there")
_bookers = (
    sa.select(_copies.c.reservation, sa.func.count().label("copies"))
    .group_by(_copies.c.reservation)
    .subquery("bookers")
)
_RESERVATIONS = (
    sa.select(
        *reservations.c["uuid", "project_id", "user_id", "starts_at", "ends_at"],
        _bookers.c.copies,
        _TOTAL,
    )
    .join_from(_bookers, reservations, reservations.c.uuid == _bookers.c.reservation)
    .where(HAS_COPIES, reservations.c.starts_at < _END, reservations.c.ends_at > _START)
    .order_by(*reservations.c["starts_at", "uuid"])
)


def find_all(connection: sa.Connection, *, or_ended: bool = True) -> list[MaintenanceReport]:
    """Return the windows in the order of their starts."""
    return _reports(connection, _WITH_HOSTS if or_ended else _WITH_HOSTS.where(_IS_UNENDED))


def find(connection: sa.Connection, name: str) -> MaintenanceReport | None:
    return next(iter(_reports(connection, _WITH_HOSTS.where(maintenance.c.name == name))), None)


def get(connection: sa.Connection, name: str, owner: Owner) -> tuple[MaintenanceReport, Affected]:
    """Return a window, and those of the owner's consumers and reservations that it affects."""
    if (report := find(connection, name)) is None:
        raise NameNotFound(KIND, [name])
    is_over = report.seen.status.stage is Stage.ENDED
    return report, Affected() if is_over else _affected(connection, report.seen, owner)


def of_roots(connection: sa.Connection, root_ids: Iterable[int]) -> dict[int, MaintenanceStatus]:
    """Return, by id, the open or else the next window of each of the roots that has one.

    While the fleet has no such window, that takes one look-up in an index.
    """
    if (now := connection.scalar(_NOW_IF_ANY_IS_UNENDED)) is None:
        return {}
    return {
        root_id: foremost(MaintenanceAt(each, now) for each in own)
        for root_id, own in windows_on(connection, root_ids).items()
    }


def _seen(row: Any) -> MaintenanceAt:
    window = Window(row.starts_at, row.ends_at)
    return MaintenanceAt(Maintenance(row.name, window, row.reason), row.now)


def _reports(connection: sa.Connection, windows: sa.Executable) -> list[MaintenanceReport]:
    rows = connection.execute(windows).all()
    unknown = defaultdict(list)
    for name, host in rows_for(connection, _UNKNOWN_HOSTS, (row.name for row in rows)):
        unknown[name].append(host)
    return [
        MaintenanceReport(
            _seen(row), row.hosts, row.domain, row.host_count, sorted(unknown[row.name])
        )
        for row in rows
    ]


def _affected(connection: sa.Connection, seen: MaintenanceAt, owner: Owner) -> Affected:
    """Return who is on the hosts of a window that has not ended, in two statements."""
    name, (start, end), _ = seen.maintenance
    values = {"window": name, "start": max(start, seen.now), "end": end}

    def rows(statement: sa.Select[Any], table: sa.Table) -> Sequence[Any]:
        own = (table.c[key] == each for key, each in owner._asdict().items() if each is not None)
        return connection.execute(statement.where(*own).limit(MOST_SHOWN), values).all()

    held, booked = rows(_CONSUMERS, consumers), rows(_RESERVATIONS, reservations)
    return Affected(
        [AffectedConsumer._make((*row[:6], bool(row.ends_first))) for row in held],
        held[0].total if held else 0,
        int(held[0].ending_first) if held else 0,
        [
            AffectedReservation._make((*row[:3], Window(row.starts_at, row.ends_at), row.copies))
            for row in booked
        ],
        booked[0].total if booked else 0,
    )
