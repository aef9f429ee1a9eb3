"""Reading quotas, and summing what a project has."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.bookings import BOOKINGS
from placement.db.sql.availability import IS_MOVING, IS_PREEMPTIBLE
from placement.db.sql.batches import KEYS
from placement.db.tables import allocations, consumers, quotas, reservations
from placement.model.errors import NotFound, QuotaExceeded
from placement.model.holdings.moves import Move
from placement.model.holdings.quotas import Quota, quotas_of
from placement.model.holdings.reservations import ALWAYS, Window
from placement.model.search.calendar import closed_by
from placement.service.reads import holds

_ROWS = sa.select(quotas)
_OF_PROJECTS = Prepared(_ROWS.where(quotas.c.project_id.in_(KEYS)))
_LIMITING = Prepared(
    sa.select(quotas.c.project_id).where(
        quotas.c.resource_class.in_(KEYS), quotas.c.most.is_not(None)
    )
)
_project = sa.bindparam("project", type_=sa.String)
_CLAIMED = (
    sa.select(allocations.c.resource_class, sa.func.sum(allocations.c.amount))
    .join_from(consumers, allocations)
    .where(consumers.c.project_id == _project, consumers.c.reservation.is_(None))
    .group_by(allocations.c.resource_class)
)
_MOVES = sa.select(consumers.c.move).where(consumers.c.project_id == _project, IS_MOVING)
_BOOKED = BOOKINGS.where(reservations.c.project_id == _project)


def find(connection: sa.Connection, project_id: str | None = None) -> list[Quota]:
    """Return all quotas, or that of one project, in the order of the projects' ids."""
    if project_id is None:
        return quotas_of(connection.execute(_ROWS))
    return of_projects(connection, [project_id])


def of_projects(connection: sa.Connection, project_ids: Iterable[str]) -> list[Quota]:
    return quotas_of(_OF_PROJECTS.rows_for(connection, project_ids))


def limited(connection: sa.Connection, classes: Iterable[str]) -> set[str]:
    """Return the projects that have a limit on any of the classes."""
    return {project_id for (project_id,) in _LIMITING.rows_for(connection, sorted(classes))}


def get(connection: sa.Connection, project_id: str) -> Quota:
    for found in find(connection, project_id):
        return found
    raise NotFound(f"Project {project_id} has no quota.")


def use_of(connection: sa.Connection, project_id: str) -> Counter[str]:
    """Return what the project's ordinary claims, its bookings and its holds close, by class."""
    claimed = _claimed_by(connection, project_id) + holds.charges(connection)[project_id]
    return claimed + booked_by(connection, project_id)


def preemptible_use_of(connection: sa.Connection, project_id: str) -> Counter[str]:
    """Return the part of `use_of` that preemptible claims have."""
    return _claimed_by(connection, project_id, IS_PREEMPTIBLE)


def booked_by(connection: sa.Connection, project_id: str, window: Window = ALWAYS) -> Counter[str]:
    """Return what the project's bookings close, of all time or in a window, by class."""
    rows: list[Any] = list(connection.execute(_BOOKED, {"project": project_id}))
    return Counter({name: amount for (_, name), amount in closed_by(rows, window).items()})


def with_booked(connection: sa.Connection, refusal: QuotaExceeded) -> QuotaExceeded:
    """Return a refusal that tells what is booked or waited for from what is in use."""
    if refusal.borrow:
        return refusal
    which = refusal.project_id, refusal.resource_class
    booked = min(refusal.used, booked_by(connection, refusal.project_id)[refusal.resource_class])
    waiting = min(refusal.used - booked, holds.charges(connection)[which[0]][which[1]])
    return QuotaExceeded(*which, refusal.limit, refusal.used, refusal.wanted, booked, waiting)


def _claimed_by(
    connection: sa.Connection, project_id: str, *only: sa.ColumnElement[bool]
) -> Counter[str]:
    rows = connection.execute(_CLAIMED.where(*only), {"project": project_id})
    claimed = Counter({name: int(amount) for name, amount in rows})
    for stored in connection.scalars(_MOVES.where(*only), {"project": project_id}):
        claimed -= Move.from_stored_form(stored).uncharged
    return claimed
