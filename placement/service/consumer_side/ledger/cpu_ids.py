"""Storing CPU ids. A CPU is one row of the table `cpus`, so it has one holder at most."""

from collections.abc import Mapping

import sqlalchemy as sa

from placement.db.connection.combining import run_together
from placement.db.connection.transaction import Write
from placement.db.tables import cpus
from placement.service.consumer_side.effects import cpu_choice

_SET_HOLDER = sa.update(cpus).where(
    cpus.c.provider_id == sa.bindparam("provider"),
    cpus.c.cpu == sa.bindparam("number"),
    sa.func.coalesce(cpus.c.consumer_id, 0) == sa.bindparam("holder", type_=sa.BigInteger),
)


def store(connection: sa.Connection, choice: cpu_choice.Choice) -> None:
    """Give CPUs of locked trees their new holders, each by compare-and-swap on its old one."""
    rows = [
        {
            "provider": e.provider_id,
            "number": e.cpu,
            "holder": e.consumer_id or 0,
            "consumer_id": to,
        }
        for e, to in choice.changes
    ]
    run_together(connection, Write(_SET_HOLDER, rows, is_guarded=True))


def assign(connection: sa.Connection, wanted: Mapping[int, Mapping[int, int]]) -> None:
    """Make existing allocations hold as many ids as `wanted` says, by provider and consumer id."""
    store(connection, cpu_choice.choose(connection, wanted))
