"""Charging quotas, and setting them.

A quota stores its project's use. A transaction's last write adds to that, and it is rolled back if
the sum has passed a *bound*, which is a limit or a borrow. So the row is held for two round trips
on MariaDB and MySQL. On PostgreSQL it is held for none, or for one if the project has lately passed
a bound. A new row must count the claims that have already looked and found none, so `replace` first
waits for those to commit.
"""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import sqlalchemy as sa

from placement.db import closing, locks
from placement.db.connection.combining import run_together
from placement.db.connection.transaction import Transaction
from placement.db.events import recording
from placement.db.tables import quotas
from placement.model.events.records import Event, Kind, State, Subject
from placement.model.fleet.providers import Amounts
from placement.model.holdings.quotas import Quota
from placement.model.identity import Owner
from placement.service.consumer_side.effects.effect import Effect
from placement.service.consumer_side.ledger import nova_moves
from placement.service.reads import catalog
from placement.service.reads.quotas import (
    find,
    get,
    of_projects,
    preemptible_use_of,
    use_of,
    with_booked,
)

_NAMED_LOCK = "quotas"
_Changes = Mapping[str, int | None]


def charge(connection: sa.Connection, effect: Effect) -> None:
    """Have the quotas charged before the commit, which raises QuotaExceeded if one forbids it."""
    if effect.charges and not effect.trees:  # a hold ends, and writes no shard for `replace` to see
        locks.lock_named(connection, _NAMED_LOCK)
    state = Transaction.of(connection)
    state.charges, state.preemptible = effect.charges, effect.preemptible
    state.check_quotas = functools.partial(_check, connection, effect)


def replace(
    connection: sa.Connection, project_id: str, limits: Amounts, borrow: Amounts | None = None
) -> Quota:
    """Give the project exactly these bounds, even if it is over them, and return its quota."""
    borrow = borrow or {}
    bounds = {n: {"most": limits.get(n), "borrow": borrow.get(n)} for n in limits | borrow}
    catalog.require_known(connection, catalog.CLASSES, bounds)
    locks.lock_named(connection, _NAMED_LOCK)
    with recorded(connection, [project_id]):
        _store(connection, project_id, bounds)
    return get(connection, project_id) if bounds else Quota.none(project_id)


@contextmanager
def recorded(connection: sa.Connection, project_ids: Collection[str]) -> Iterator[None]:
    """Record what the block does to the bounds of these projects."""

    def states() -> dict[str, State]:
        found = of_projects(connection, project_ids)
        return {each.project_id: {"limits": each.limits, "borrow": each.borrow} for each in found}

    before = states()
    yield
    after = states()
    for key in project_ids:
        sides = before.get(key), after.get(key)
        recording.record(
            connection, Event(Kind.QUOTA_CHANGED, Subject(key), *sides, (), Owner(key))
        )


def _store(connection: sa.Connection, project_id: str, bounds: Mapping[str, _Changes]) -> None:
    old = {name for each in find(connection, project_id) for name in each.limits | each.borrow}
    if new := sorted(bounds.keys() - old):
        _wait_for_claims(connection)
        used, part = use_of(connection, project_id), preemptible_use_of(connection, project_id)
        rows = [
            {"resource_class": n, "used": used[n], "preemptible": part[n], **bounds[n]} for n in new
        ]
        connection.execute(sa.insert(quotas).values(project_id=project_id), rows)
    for name in sorted(old):
        own = quotas.c.project_id == project_id, quotas.c.resource_class == name
        write = sa.update(quotas).values(bounds[name]) if name in bounds else sa.delete(quotas)
        connection.execute(write.where(*own))


def update(connection: sa.Connection, project_id: str, limits: _Changes, borrow: _Changes) -> Quota:
    """Set some bounds and remove those that are None, and return the project's quota."""
    locks.lock_named(connection, _NAMED_LOCK)
    (old,) = find(connection, project_id) or [Quota.none(project_id)]
    return replace(connection, project_id, _with(old.limits, limits), _with(old.borrow, borrow))


def delete(connection: sa.Connection, project_id: str) -> None:
    get(connection, project_id)
    replace(connection, project_id, {})


def recount(connection: sa.Connection) -> None:
    """Work out each quota's use again, after allocations were written past the ledger."""
    for quota in find(connection):
        replace(connection, quota.project_id, {})
        replace(connection, quota.project_id, quota.limits, quota.borrow)


def _check(connection: sa.Connection, effect: Effect) -> None:
    """Raise QuotaExceeded if the charges, which are written, have passed a limit or a borrow."""
    charges, part = effect.charges, effect.preemptible
    growing = {key[0] for key, n in charges.items() if n > min(0, part.get(key, 0))}
    growing.update(project_id for (project_id, _), n in part.items() if n > 0)
    for quota in of_projects(connection, sorted(growing) if effect.obeys_quotas else ()):
        more, borrowed = quota.part_of(charges, part), quota.borrowed_of(part)
        if refusal := quota.for_preemptible().minus(borrowed).refusal(borrowed):
            raise refusal
        before = quota.minus(more)
        if before.refusal(more := more - quota.part_of(effect.exempt)):
            # Only now, since the quota's lock orders this against a stand-in's release.
            moved = nova_moves.second_places(connection, effect)
            if refusal := before.refusal(more - moved.get(quota.project_id, Counter())):
                raise with_booked(connection, refusal)


def _with(amounts: Amounts, changes: _Changes) -> Amounts:
    return {name: n for name, n in {**amounts, **changes}.items() if n is not None}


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
