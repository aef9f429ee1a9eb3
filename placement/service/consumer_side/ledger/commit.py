"""The one path by which a change set is stored.

No provider generation is compared, so a claim that fits never fails for another claim's sake.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from placement.db import closing, locks
from placement.db.connection.errors import Raced
from placement.db.connection.transaction import Transaction
from placement.model.changes import Changes, ChangeSet, Committed
from placement.model.errors import AtRisk, NoRoom
from placement.model.requests.scheduling import Placement
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.effect import Effect
from placement.service.consumer_side.ledger import (
    bookings,
    capacity,
    consumers,
    cpu_ids,
    events,
    gangs,
    history,
    holds,
    leases,
    locking,
    memory_groups,
    quotas,
)


def commit(connection: sa.Connection, changes: Changes) -> Committed[Changes]:
    """Store a change set as the transaction's last work, and return what it has stored.

    It raises NoRoom for too large an amount. Most of its writes are queued, so that they share a
    round trip with those of db/closing.py, which then raises QuotaExceeded if a quota forbids them.
    """
    state = Transaction.of(connection)
    # 1. Lock the reservations and the consumers, and write the consumers' rows.
    before = Before(connection, changes, locking.reservations, locking.consumers)
    events.record_leases(connection, before)
    ids = consumers.write(connection, before)
    leases.write(connection, before)
    # 2. Lock the trees. They are read first, and again only if they have changed meanwhile.
    trees = before.trees()
    locks.lock_trees(connection, trees)
    effect = Effect(connection, before, locks.read_again(connection, trees), ids)
    # 3. Check that it fits, and choose the CPU ids.
    with _as_its_own_refusal(changes):
        capacity.check(connection, effect)
        cpu_ids.store(connection, effect.cpus)
    # 4. Queue the other writes.
    writes = [
        capacity.taking(effect),
        *consumers.allocating(connection, effect),
        *bookings.writes(connection, effect),
        *gangs.writes(changes),
        *history.recording(state, effect),
    ]
    memory_groups.store(connection, changes)
    holds.write(connection, effect)
    state.queued += (each for each in writes if each.rows)
    closing.store(connection, effect.trees_after())
    quotas.charge(connection, effect)
    booked = [each.reservation for each in changes.reservations]
    return Committed(changes, _placements(effect), booked, changes.hold and changes.hold.hold)


def commit_and_go_on(connection: sa.Connection, changes: ChangeSet) -> None:
    """Store the one change set of a transaction that will read or write more, such as a reshape."""
    commit(connection, changes)
    closing.flush(connection)


@contextmanager
def _as_its_own_refusal(changes: ChangeSet) -> Iterator[None]:
    """Turn NoRoom into AtRisk if what is claimed was booked before, and into Raced for a hold."""
    try:
        yield
    except NoRoom as error:
        if changes.hold:
            raise Raced from None  # its idle units were free when they were chosen
        if changes.reservations or not (changes.claims and (copy := changes.claims[0].copy)):
            raise
        raise AtRisk(f"A copy of reservation {copy[0]} cannot be used. {error}") from None


def _placements(effect: Effect) -> list[Placement]:
    """Return the placements of the claims that have one, with their CPU ids."""
    found, by_holder = [], effect.cpus.by_holder
    for claim in effect.before.claims:
        if claim.origin:
            own = effect.ids[claim.consumer_uuid]
            cpus = {e: by_holder.get((own, effect.by_uuid[e].id), ()) for e in claim.allocations}
            placement = claim.move.target if claim.move else claim.origin.placement
            found.append(placement.with_cpus(cpus) if by_holder else placement)
    return found
