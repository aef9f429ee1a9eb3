"""The checks of holds and of preemptible claims."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.sql.availability import IS_PREEMPTIBLE
from placement.db.sql.conditions import probe
from placement.db.tables import allocations, consumers, hold_amounts, holds, waiters
from placement.model.holdings.holds import NOTICE
from placement.service.verify.differences import Difference, wrong_value

_own = hold_amounts.c
_of_victims = (
    sa.select(sa.func.coalesce(sa.func.sum(allocations.c.amount), 0))
    .join_from(allocations, consumers)
    .where(allocations.c.provider_id == _own.provider_id, consumers.c.hold == _own.hold)
    .where(allocations.c.resource_class == _own.resource_class)
    .scalar_subquery()
)
_MISCOUNTED = sa.select(*_own["hold", "provider_id", "resource_class", "awaited"], _of_victims)
_WITHOUT_NOTICE = sa.select(consumers.c.uuid).where(
    IS_PREEMPTIBLE, consumers.c.hold.is_not(None), consumers.c.notice.is_(None)
)
_ENDLESS = sa.select(consumers.c.uuid).where(IS_PREEMPTIBLE, consumers.c.expires_at.is_(None))


def check_leftovers_of_holds(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each hold that is over, and still has waiters or amounts."""
    for table in waiters, hold_amounts:
        is_live = probe(holds, holds.c.uuid == table.c.hold, holds.c.cancelled == sa.false())
        for uuid in connection.scalars(sa.select(table.c.hold).where(~is_live).distinct()).all():
            words = f"Hold {uuid} is over, and still has rows in {table.name}"
            yield Difference(words, functools.partial(_remove, table, uuid))


def _remove(table: sa.Table, uuid: str, connection: sa.Connection) -> None:
    connection.execute(sa.delete(table).where(table.c.hold == uuid))


def check_awaited(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each amount whose `awaited` is not what the hold's victims have."""
    rows: Sequence[Any] = connection.execute(_MISCOUNTED).all()
    for uuid, provider_id, name, stored, actual in rows:
        if stored != actual:
            own = _own.hold == uuid, _own.provider_id == provider_id, _own.resource_class == name
            yield wrong_value(f"Hold {uuid}, {name}", _own.awaited, stored, int(actual), *own)


def check_victims(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each preemptible claim that a hold could wait for in vain."""
    for uuid in connection.scalars(_WITHOUT_NOTICE).all():
        own = consumers.c.uuid == uuid
        yield wrong_value(f"Consumer {uuid}", consumers.c.notice, None, NOTICE, own)
    for uuid in connection.scalars(_ENDLESS).all():
        own = consumers.c.uuid == uuid
        yield wrong_value(f"Consumer {uuid}", consumers.c.preemptible, True, None, own)
