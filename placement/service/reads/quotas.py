"""Reading quotas, and summing what a project has."""

from collections import Counter
from collections.abc import Iterable

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.batches import KEYS
from placement.db.tables import allocations, bookings, consumers, quotas, reservations
from placement.model.errors import NotFound
from placement.model.holdings.quotas import Quota, quotas_of

_ROWS = sa.select(*quotas.c["project_id", "resource_class", "most", "used"])
_OF_PROJECTS = Prepared(_ROWS.where(quotas.c.project_id.in_(KEYS)))
_USE = sa.union_all(
    sa.select(allocations.c.resource_class, sa.func.sum(allocations.c.amount))
    .join_from(consumers, allocations)
    .where(consumers.c.project_id == sa.bindparam("project"), consumers.c.reservation.is_(None))
    .group_by(allocations.c.resource_class),
    sa.select(bookings.c.resource_class, sa.func.sum(bookings.c.amount))
    .join_from(reservations, bookings, bookings.c.reservation == reservations.c.uuid)
    .where(reservations.c.project_id == sa.bindparam("project"))
    .group_by(bookings.c.resource_class),
)


def find(connection: sa.Connection, project_id: str | None = None) -> list[Quota]:
    """Return all quotas, or that of one project, in the order of the projects' ids."""
    if project_id is None:
        return quotas_of(connection.execute(_ROWS))
    return of_projects(connection, [project_id])


def of_projects(connection: sa.Connection, project_ids: Iterable[str]) -> list[Quota]:
    return quotas_of(_OF_PROJECTS.rows_for(connection, project_ids))


def get(connection: sa.Connection, project_id: str) -> Quota:
    for found in find(connection, project_id):
        return found
    raise NotFound(f"Project {project_id} has no quota.")


def use_of(connection: sa.Connection, project_id: str) -> Counter[str]:
    """Return the sums of the project's ordinary claims and of its bookings, by class."""
    rows = connection.execute(_USE, {"project": project_id})
    return sum((Counter({name: int(amount)}) for name, amount in rows), Counter[str]())
