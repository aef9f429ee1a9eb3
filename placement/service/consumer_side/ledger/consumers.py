"""Writing consumers and their allocations.

A consumer exists exactly as long as it holds something.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from placement.db.connection.combining import run_together
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.connection.transaction import Transaction, Write
from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, key_rows, rows_for, run_for
from placement.db.sql.conditions import ONE
from placement.db.sql.dialects import LATEST_MS, NOW, NOW_MS, Timestamp
from placement.db.tables import allocations, consumers, providers
from placement.model import clock
from placement.model.changes import Claim, GangRequest, RanOut, Unchecked
from placement.model.errors import ConsumerExists, StaleConsumer
from placement.model.holdings.history import EndedBy
from placement.model.holdings.moves import Move, Moving
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.effect import Effect
from placement.service.consumer_side.ledger import moves, nova_moves

_FEW = 8  # new consumers, for whose number there is a prepared INSERT
_READ_TIMES = Prepared(sa.select(NOW_MS, LATEST_MS))
_KEY = consumers.c["uuid", "id"]
# By whether it is for PostgreSQL, where a duplicate key would abort the whole transaction.
_INSERT = {False: sa.insert(consumers), True: postgresql.insert(consumers).on_conflict_do_nothing()}
_IDS = sa.select(*_KEY).where(consumers.c.uuid.in_(KEYS))
_RUN_OUT = sa.select(consumers.c.uuid, LEASE_HAS_EXPIRED).where(consumers.c.uuid.in_(KEYS))
_REWRITE = (
    sa.update(consumers)
    .values(updated_at=NOW)
    .where(
        consumers.c.id == sa.bindparam("consumer"), consumers.c.generation == sa.bindparam("seen")
    )
)
_REWRITE_REQUEST = _REWRITE.values(gang_request=sa.null())
_DELETE = sa.delete(consumers).where(consumers.c.id.in_(KEYS))
_INSERT_ALLOCATIONS = sa.insert(allocations).values(created_at=NOW)
_DELETE_ALLOCATIONS = sa.delete(allocations).where(allocations.c.consumer_id.in_(KEYS))
_BUMP_GENERATIONS = (
    sa.update(providers)
    .where(providers.c.id.in_(KEYS))
    .values(generation=providers.c.generation + ONE, updated_at=NOW)
)


def write(connection: sa.Connection, before: Before) -> dict[str, int]:
    """Write the rows of the consumers that will hold something, and return every id by uuid."""
    _check(before)
    caller, stand_ins = Transaction.of(connection).caller, nova_moves.stand_ins(before)
    new: list[dict[str, Any]] = []
    rewritten: dict[sa.Update, list[dict[str, Any]]] = defaultdict(list)
    for claim in sorted((e for e in before.claims if e.allocations), key=lambda e: e.consumer_uuid):
        uuid, origin = claim.consumer_uuid, claim.origin
        row = before.consumers.get(uuid)
        values: dict[str, Any] = {
            "project_id": claim.project_id,
            "user_id": claim.user_id,
            "consumer_type": claim.consumer_type or (row and row.consumer_type),
            "generation": row.generation + 1 if row else 1,
            "claimed_by": caller,
            # A later claim replaces or clears these three, but leaves a lease running.
            "request_digest": origin and origin.request_digest,
            "placement": origin and origin.placement.stored_form(),
            "shape": origin and origin.shape,
        }
        if not row:
            new.append(values | _first_values(claim) | {"stands_in_for": stand_ins.get(uuid)})
            continue
        values |= {"consumer": row.id, "seen": row.generation, "claimed_at": before.now}
        if before.goes_on(claim):
            values |= {"claimed_at": row.claimed_at, "claimed_by": row.claimed_by}
        values |= moves.columns(claim, row, before.now)
        # The service says if the request changes. Any other write keeps it only at the same size.
        is_same = not origin.request if origin else claim.totals == before.old_claims[uuid].totals
        if is_same:
            rewritten[_REWRITE].append(values)
        else:
            rewritten[_REWRITE_REQUEST].append(values | {"request": origin and origin.request})
    run_together(connection, *(Write(*each, is_guarded=True) for each in rewritten.items()))
    if len(ids := _insert(connection, new)) < len(new):
        _refuse_existing(connection, before)
    return ids | {uuid: row.id for uuid, row in before.consumers.items()}


def allocating(connection: sa.Connection, effect: Effect) -> Iterator[Write]:
    """Yield the writes that replace the allocations, and delete the consumers that have none."""
    before = effect.before
    old = {e.consumer_uuid: e for e in before.claims if e.consumer_uuid in before.consumers}
    leaving = key_rows(sorted(effect.ids[uuid] for uuid, e in old.items() if not e.allocations))
    # At once, since a write cannot share a statement with one of the same rows.
    run_for(
        connection, _DELETE_ALLOCATIONS, (effect.ids[u] for u, e in old.items() if e.allocations)
    )
    rows = [
        {"consumer_id": own, "provider_id": provider.id, "resource_class": name, "amount": amount}
        for own, provider, name, amount in effect.allocations()
    ]
    yield Write(_BUMP_GENERATIONS, key_rows(sorted(_bumped(effect))))
    yield Write(_INSERT_ALLOCATIONS, rows)
    yield from (Write(each, leaving) for each in (_DELETE_ALLOCATIONS, _DELETE))


def _bumped(effect: Effect) -> set[int]:
    """Return the providers whose generations rise. As in OpenStack Placement, a DELETE's do not."""
    before = effect.before
    uuids: set[str] = set()
    for claim in before.changes.claims if before.changes.ended_by is not EndedBy.RETIRE else ():
        old = before.old_claims.get(claim.consumer_uuid, claim)
        uuids.update(claim.allocations or old.allocations)
    return {effect.by_uuid[uuid].id for uuid in uuids & effect.by_uuid.keys()}


def _check(before: Before) -> None:
    """Raise if a claim expects another generation, or its consumer has run out or is moving."""
    rows = [(claim, before.consumers.get(claim.consumer_uuid)) for claim in before.claims]
    kept = (row for claim, row in rows if row and (claim.allocations or claim.generation is None))
    if ran_out := [row.uuid for row in kept if before.has_run_out(row)]:
        raise RanOut(ran_out)
    for claim, row in sorted(rows, key=lambda pair: pair[0].consumer_uuid):
        actual = row.generation if row else None
        if not isinstance(claim.generation, Unchecked) and claim.generation != actual:
            if claim.generation is None:
                raise ConsumerExists(claim.consumer_uuid)
            raise StaleConsumer(claim.consumer_uuid, claim.generation, actual)
        is_retired = before.changes.ended_by is EndedBy.RETIRE
        if row and row.move and claim.allocations and not (claim.origin or is_retired):
            raise Moving(row.uuid, Move.from_stored_form(row.move))


def _first_values(claim: Claim) -> dict[str, Any]:
    """Return the columns that only a consumer's first claim sets."""
    ttl, name, request = (getattr(claim.origin, key, None) for key in ("ttl", "name", "request"))
    shared = request if isinstance(request, GangRequest) else None
    return {
        "uuid": claim.consumer_uuid,
        "reservation": claim.copy and claim.copy[0],
        "ttl": ttl,
        "ttl_ms": ttl and ttl * 1000,
        "name": name,
        "movable": claim.origin and claim.origin.movable,
        "preemptible": (claim.origin and claim.origin.preemptible) or None,
        "gang": shared and shared.gang,
        "gang_request": shared and shared.uuid,
        "request": None if shared else request,
    }


def _insert(connection: sa.Connection, rows: list[dict[str, Any]]) -> dict[str, int]:
    """Insert the consumers, and return their ids by uuid. Some are lacking if one exists."""
    is_postgresql = connection.dialect.name == "postgresql"
    can_return = connection.dialect.insert_returning  # not on MySQL, or on SQLite before 3.35
    with suppress(sa.exc.IntegrityError):
        if 0 < len(rows) <= _FEW and can_return:
            statement, names = _insert_few(tuple(rows[0]), len(rows), is_postgresql)
            values = itertools.chain.from_iterable(map(dict.values, rows))
            return dict(statement.rows(connection, **dict(zip(names, values, strict=True))))
        if len(rows) == 1:
            inserting = _insert_without_returning()
            return {rows[0]["uuid"]: connection.execute(inserting, rows).lastrowid}
        if rows:
            # The clock is read once, since its expression in every row would slow the statement.
            ((now, latest),) = _READ_TIMES.rows(connection)
            for row in rows:
                expiry = (ttl_ms := row.pop("ttl_ms")) and latest + ttl_ms
                row |= {"created_at": clock.from_ms(now), "claimed_at": now, "expires_at": expiry}
            if can_return:
                return dict(
                    map(tuple, connection.execute(_INSERT[is_postgresql].returning(*_KEY), rows))
                )
            connection.execute(_INSERT[False], rows)
            return dict(rows_for(connection, _IDS, [row["uuid"] for row in rows]))
    return {}


@functools.cache
def _insert_few(
    columns: tuple[str, ...], count: int, is_postgresql: bool
) -> tuple[Prepared, list[str]]:
    """Return an INSERT of so many consumers, and its parameters' names row by row."""
    rows: list[dict[str, Any]] = []
    for number in range(count):
        row: dict[str, Any] = {name: sa.bindparam(f"{name}_of_{number}") for name in columns}
        times = _times(sa.type_coerce(row.pop("ttl_ms"), sa.BigInteger))
        rows.append(row | times)
    names = [f"{name}_of_{number}" for number in range(count) for name in columns]
    return Prepared(_INSERT[is_postgresql].values(rows).returning(*_KEY)), names


@functools.cache
def _insert_without_returning() -> sa.Insert:
    return _INSERT[False].values(_times(sa.bindparam("ttl_ms", type_=sa.BigInteger)))


def _times(ttl_ms: sa.ColumnElement[int]) -> dict[str, sa.ColumnElement[Any]]:
    return {"created_at": Timestamp(NOW_MS), "claimed_at": NOW_MS, "expires_at": LATEST_MS + ttl_ms}


def _refuse_existing(connection: sa.Connection, before: Before) -> NoReturn:
    """Raise why a consumer that was taken to be new is refused, or Raced if a retry must tell."""
    if not any(each.origin for each in before.claims):  # or it may be a repeat of the same request
        # Without a lock: on MariaDB the failed INSERT holds a shared one, and two would deadlock.
        new = {each.consumer_uuid for each in before.claims} - before.consumers.keys()
        for uuid, has_run_out in rows_for(connection, _RUN_OUT, new):
            raise RanOut([uuid]) if has_run_out else ConsumerExists(uuid)
    raise Raced
