"""Charging quotas, and setting them.

A quota stores its project's use. A transaction's last write adds to that, and it is rolled back if
the sum has passed the limit. So the row is held for two round trips on MariaDB and MySQL. On
PostgreSQL it is held for none, or for one if the project has lately passed a limit. A new limit
must count the claims that have already looked and found none, so `replace` first waits for those
to commit.
"""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from placement.db import closing, locks
from placement.db.connection.combining import run_together
from placement.db.connection.transaction import Transaction
from placement.db.tables import quotas
from placement.model.fleet.providers import Amounts
from placement.model.holdings.quotas import Quota
from placement.service.consumer_side.effects.effect import Effect
from placement.service.consumer_side.ledger import nova_moves
from placement.service.reads import catalog
from placement.service.reads.quotas import find, get, of_projects, use_of, with_booked

_NAMED_LOCK = "quotas"


def charge(connection: sa.Connection, effect: Effect) -> None:
    """Have the quotas charged before the commit, which raises QuotaExceeded if one forbids it."""

    def check() -> None:
        for quota in of_projects(
            connection, sorted({key[0] for key, n in effect.charges.items() if n > 0})
        ):
            more = quota.part_of(effect.charges)
            before = quota.minus(more)
            if before.refusal(more := more - quota.part_of(effect.exempt)):
                # Only now, since the quota's lock orders this against a stand-in's release.
                moved = nova_moves.second_places(connection, effect)
                if refusal := before.refusal(more - moved.get(quota.project_id, Counter())):
                    raise with_booked(connection, refusal)

    state = Transaction.of(connection)
    state.charges = effect.charges
    state.check_quotas = check


def replace(connection: sa.Connection, project_id: str, limits: Amounts) -> Quota:
    """Give the project exactly these limits, even if it is over them, and return its quota."""
    catalog.require_known(connection, catalog.CLASSES, limits)
    locks.lock_named(connection, _NAMED_LOCK)
    old = {name for each in find(connection, project_id) for name in each.limits}
    if new := sorted(limits.keys() - old):
        _wait_for_claims(connection)
        used = use_of(connection, project_id)
        rows = [{"resource_class": n, "most": limits[n], "used": used[n]} for n in new]
        connection.execute(sa.insert(quotas).values(project_id=project_id), rows)
    for name in sorted(old):
        own = quotas.c.project_id == project_id, quotas.c.resource_class == name
        write = sa.update(quotas).values(most=limits[name]) if name in limits else sa.delete(quotas)
        connection.execute(write.where(*own))
    return get(connection, project_id) if limits else Quota(project_id, {}, {})


def update(connection: sa.Connection, project_id: str, changes: Mapping[str, int | None]) -> Quota:
    """Set some limits and remove those that are None, and return the project's quota."""
    locks.lock_named(connection, _NAMED_LOCK)
    old = {name: n for each in find(connection, project_id) for name, n in each.limits.items()}
    kept = {name: limit for name, limit in {**old, **changes}.items() if limit is not None}
    return replace(connection, project_id, kept)


def delete(connection: sa.Connection, project_id: str) -> None:
    get(connection, project_id)
    replace(connection, project_id, {})


def recount(connection: sa.Connection) -> None:
    """Work out each quota's use again, after allocations were written past the ledger."""
    for quota in find(connection):
        replace(connection, quota.project_id, {})
        replace(connection, quota.project_id, quota.limits)


def _wait_for_claims(connection: sa.Connection) -> None:
    """Wait for the claims that have looked for a quota, and keep others from it until the commit.

    On PostgreSQL the look holds a lock on the table. On MariaDB and MySQL a claim has written a
    shard before it, and writes also collide across a Galera cluster. SQLite has one writer.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"LOCK TABLE {quotas.name} IN SHARE ROW EXCLUSIVE MODE")
    elif connection.dialect.name == "mysql":
        for change in 1, -1:  # a write that changed nothing would not be replicated
            every = ((shard, change) for shard in range(closing.SHARDS))
            run_together(connection, closing.adding_to_shards(connection.dialect, every))
