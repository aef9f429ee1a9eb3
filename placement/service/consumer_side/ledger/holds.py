"""Writing holds, their waiters and their amounts."""

from collections.abc import Iterable, Iterator

import orjson
import sqlalchemy as sa

from placement.db.connection.combining import run_together
from placement.db.connection.transaction import Write
from placement.db.sql.batches import KEYS, key_rows, run_for
from placement.db.tables import consumers, hold_amounts, holds, waiters
from placement.model.holdings.holds import NewHold
from placement.model.search.totals import kind_of
from placement.service.consumer_side.effects.effect import Effect

_is_it = holds.c.uuid == sa.bindparam("key")
_END = sa.delete(holds).where(_is_it)
_CANCEL = (
    sa.update(holds)
    .where(_is_it, holds.c.cancelled == sa.false())
    .values(cancelled=sa.true(), expires_at=holds.c.ready_at)
)
_EMPTY = [sa.delete(each).where(each.c.hold.in_(KEYS)) for each in (waiters, hold_amounts)]
_AWAIT = sa.update(hold_amounts).where(
    hold_amounts.c.hold == sa.bindparam("key"),
    hold_amounts.c.provider_id == sa.bindparam("provider"),
    hold_amounts.c.resource_class == sa.bindparam("name"),
    hold_amounts.c.awaited == sa.bindparam("seen"),
)
_FORGET = sa.delete(hold_amounts).where(hold_amounts.c.provider_id.in_(KEYS))
_COUNT_ON = sa.update(consumers).where(consumers.c.uuid.in_(KEYS))
_INSERT_HOLD, _INSERT_WAITER, _INSERT_AMOUNT = map(sa.insert, (holds, waiters, hold_amounts))


def write(connection: sa.Connection, effect: Effect) -> None:
    """Store what becomes of holds. It raises Raced if another write has ended or made one first."""
    if not effect.holds:
        return
    changes = effect.before.changes
    awaited = [
        {"key": e.hold, "provider": e.provider_id, "name": e.resource_class}
        | {"seen": e.awaited, "awaited": new}
        for e, new in effect.holds.awaited
    ]
    run_together(
        connection,
        Write(_END, [{"key": each} for each in sorted(changes.ended_holds)], is_guarded=True),
        Write(_CANCEL, [{"key": e} for e in sorted(changes.cancelled_holds)], is_guarded=True),
        *(Write(each, key_rows(sorted(changes.emptied_holds))) for each in _EMPTY),
        Write(_AWAIT, awaited, is_guarded=True),
    )
    if changes.hold:
        run_together(connection, *_adding(changes.hold, effect))


def forget_amounts(connection: sa.Connection, provider_ids: Iterable[int]) -> None:
    """Delete what holds have of providers that are about to go. Their next tries choose again."""
    run_for(connection, _FORGET, provider_ids)


def _adding(new: NewHold, effect: Effect) -> Iterator[Write]:
    own, which = new.hold, {"hold": new.hold.uuid}
    row = {"uuid": own.uuid, "ready_at": own.ready_at, "expires_at": own.lapses_at}
    texts = {key: orjson.dumps(getattr(own, key)).decode() for key in ("victims", "charges")}
    yield Write(_INSERT_HOLD, [row | texts])
    yield Write(_INSERT_WAITER, [which | each._asdict() for each in sorted(new.waiters)])
    amounts = []
    for (provider_id, name), (amount, awaited) in effect.holds.new.items() if effect.holds else ():
        kind = kind_of(effect.trees[effect.by_id[provider_id].root_id]).with_aggregates
        what = {"provider_id": provider_id, "resource_class": name, "tree_kind": kind}
        amounts.append(which | what | {"amount": amount, "awaited": awaited})
    yield Write(_INSERT_AMOUNT, amounts)
    yield Write(_COUNT_ON, [which | each for each in key_rows(own.victims)])
