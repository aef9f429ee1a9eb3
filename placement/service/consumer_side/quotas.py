"""Quotas: setting them, and keeping their sums in the claim's own transaction.

A quota stores its project's use, and a claim changes that by a conditional UPDATE, as it does an
inventory's. A claim learns whether its project has a quota from its last write, at no further round
trip. A new limit must count the claims that have already looked and found none, so `replace` first
waits for those to commit.
"""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import sqlalchemy as sa

from placement.db import locks, tree_changes
from placement.db.connection.combining import Write, run_together
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.connection.transaction import Transaction
from placement.db.sql.batches import KEYS, key_rows
from placement.db.tables import allocations, bookings, consumers, quotas, reservations
from placement.model.claims import Amounts
from placement.model.errors import NotFound
from placement.model.quotas import Quota, quotas_of
from placement.service.reads import catalog

Changes = Mapping[str, Counter[str]]  # of the use, by project and class

_NAMED_LOCK = "quotas"
_ROWS = sa.select(*quotas.c["project_id", "resource_class", "most", "used"])
_OF_PROJECTS = Prepared(_ROWS.where(quotas.c.project_id.in_(KEYS)))
_LOCK = sa.update(quotas).where(quotas.c.project_id.in_(KEYS)).values(used=quotas.c.used)
_change, _limited = (sa.bindparam(name, type_=sa.BigInteger) for name in ("change", "limited"))
_ADD_USE_IF_ALLOWED = (
    sa.update(quotas)
    .where(
        quotas.c.project_id == sa.bindparam("project"),
        quotas.c.resource_class == sa.bindparam("name"),
        (_limited <= 0) | (quotas.c.used + _limited <= quotas.c.most),
    )
    .values(used=quotas.c.used + _change)
)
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


def write_and_charge(
    connection: sa.Connection,
    writes: Sequence[Write],
    last: Write,
    changes: Changes,
    exempt: Callable[[], Changes],
) -> list[int]:
    """Run a claim's writes, and return their counts. It then charges the quotas, if there are any.

    The `writes` must revise a shard, and `last` must be an UPDATE. On PostgreSQL the locking of the
    quotas joins their statement. Elsewhere `last` is first tried on the condition that there is no
    quota. It raises QuotaExceeded for a change that one forbids, leaving out the part that is
    `exempt`. That is asked for only under the quotas' locks, and in place of a refusal.
    """
    projects = sorted(each for each in changes if any(changes[each].values()))
    locking, (statement, rows) = (_LOCK, key_rows(projects)), last
    if connection.dialect.name != "postgresql" and len(projects) == 1 and rows:
        guarded = _unless_limited(statement), [{**row, "project": projects[0]} for row in rows]
        *counts, matched = run_together(connection, *writes, guarded)
        locked = matched < len(rows) and run_together(connection, last, locking)[-1]
    else:
        *counts, _, locked = run_together(connection, *writes, last, locking)
    if locked:
        _charge(connection, changes, exempt)
    return counts


def charge_at_commit(connection: sa.Connection, changes: Changes) -> None:
    """Have the commit charge the quotas, once it has revised the shards of the locked trees."""

    def charge() -> None:
        if run_together(connection, (_LOCK, key_rows(sorted(changes))))[0]:
            _charge(connection, changes)

    Transaction.of(connection).check_quotas = charge


def require_within(connection: sa.Connection, project_id: str, own: Mapping[str, int]) -> None:
    """Raise QuotaExceeded unless amounts that are part of a project's use would be given anew."""
    for quota in find(connection, project_id):
        rest = {name: used - own.get(name, 0) for name, used in quota.used.items()}
        if refusal := quota._replace(used=rest).refusal(own):
            raise refusal


@functools.cache
def _unless_limited(statement: sa.Update) -> sa.Update:
    return statement.where(~sa.exists().where(quotas.c.project_id == sa.bindparam("project")))


def _charge(
    connection: sa.Connection, changes: Changes, exempt: Callable[[], Changes] = dict
) -> None:
    rows = []
    for quota in quotas_of(_OF_PROJECTS.rows_for(connection, sorted(changes))):
        more = limited = changes[quota.project_id]
        if quota.refusal(more):
            limited = more - exempt().get(quota.project_id, Counter())
            if refusal := quota.refusal(limited):
                raise refusal
        rows += [
            {"project": quota.project_id, "name": n, "change": more[n], "limited": limited[n]}
            for n in quota.limits
            if more[n]
        ]
    if run_together(connection, (_ADD_USE_IF_ALLOWED, rows)) != [len(rows)]:
        raise Raced


def find(connection: sa.Connection, project_id: str | None = None) -> list[Quota]:
    """Return all quotas, or that of one project, in the order of the projects' ids."""
    if project_id is None:
        return quotas_of(connection.execute(_ROWS))
    return quotas_of(_OF_PROJECTS.rows_for(connection, [project_id]))


def get(connection: sa.Connection, project_id: str) -> Quota:
    for found in find(connection, project_id):
        return found
    raise NotFound(f"Project {project_id} has no quota.")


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
    """Work out each quota's use again, after allocations were written past the claim path."""
    for quota in find(connection):
        replace(connection, quota.project_id, {})
        replace(connection, quota.project_id, quota.limits)


def use_of(connection: sa.Connection, project_id: str) -> Counter[str]:
    """Return the sums of the project's ordinary claims and of its bookings, by class."""
    rows = connection.execute(_USE, {"project": project_id})
    return sum((Counter({name: int(amount)}) for name, amount in rows), Counter[str]())


def _wait_for_claims(connection: sa.Connection) -> None:
    """Wait for the claims that have looked for a quota, and keep others from it until the commit.

    On PostgreSQL the look holds a lock on the table. On MariaDB and MySQL a claim has written a
    shard before it, and writes also collide across a Galera cluster. SQLite has one writer.
    """
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"LOCK TABLE {quotas.name} IN SHARE ROW EXCLUSIVE MODE")
    elif connection.dialect.name == "mysql":
        every = range(tree_changes.SHARDS)
        run_together(connection, tree_changes.revising_shards(connection.dialect, every))
