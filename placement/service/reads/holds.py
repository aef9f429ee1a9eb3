"""Reading holds, their waiters and their amounts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.sql.availability import LEASE_HAS_EXPIRED
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import probe
from placement.db.tables import allocations, consumers, hold_amounts, holds, providers, waiters
from placement.model.errors import listed
from placement.model.holdings.holds import Hold, Waiter, idle_part
from placement.model.identity import Owner
from placement.model.search.trees import InventoryKey

_HOLDS = sa.select(*holds.c["uuid", "ready_at", "victims", "charges"])
_BY_UUID = _HOLDS.where(holds.c.uuid.in_(KEYS))
_CHARGES = sa.select(holds.c.charges).where(holds.c.expires_at > 0)
_waiters = sa.select(*waiters.c[("hold", *Waiter._fields)])
_OF_CONSUMERS = Prepared(_waiters.where(waiters.c.consumer.in_(KEYS)))
_WITH_HOSTS = _waiters.add_columns(*providers.c["uuid", "name"]).outerjoin_from(
    waiters, providers, providers.c.id == waiters.c.host_id
)
_uuid = sa.bindparam("uuid", type_=sa.String)
_WAITING_OR_CLAIMED = Prepared(
    sa.union_all(
        sa.select(*waiters.c["hold", "project_id", "user_id"]).where(waiters.c.consumer == _uuid),
        sa.select(sa.null(), *consumers.c["project_id", "user_id"]).where(
            consumers.c.uuid == _uuid
        ),
    )
)
_OF_HOLD = sa.select(waiters.c.consumer).where(waiters.c.hold == sa.bindparam("hold"))
_root = sa.select(providers.c.root_id).where(providers.c.id == hold_amounts.c.provider_id)
_amounts = sa.select(hold_amounts, _root.scalar_subquery().label("root_id"))
_AMOUNTS = _amounts.where(hold_amounts.c.hold.in_(KEYS))
_AMOUNTS_ON = _amounts.where(hold_amounts.c.provider_id.in_(KEYS))
_is_in_the_way = probe(
    allocations,
    allocations.c.consumer_id == consumers.c.id,
    probe(
        hold_amounts,
        hold_amounts.c.hold == consumers.c.hold,
        hold_amounts.c.provider_id == allocations.c.provider_id,
    ),
)
_VICTIMS = sa.select(
    consumers.c.uuid, LEASE_HAS_EXPIRED.label("has_run_out"), _is_in_the_way.label("is_in_the_way")
).where(consumers.c.uuid.in_(KEYS), consumers.c.hold == sa.bindparam("hold"))
_what = allocations.c["provider_id", "resource_class", "amount"]
_HELD_BY = sa.select(*_what).where(allocations.c.consumer_id.in_(KEYS))


class Waiting(NamedTuple):
    waiter: Waiter
    hold: Hold
    host: tuple[str, str] | None  # its uuid and name, unless it has been retired


def find(connection: sa.Connection, owner: Owner, size: int, after: str | None) -> list[Waiting]:
    """Return up to `size` of an owner's waiters by uuid, from `after` on. It needs a snapshot."""
    own = (waiters.c[key] == each for key, each in owner._asdict().items() if each is not None)
    page = _WITH_HOSTS.where(waiters.c.consumer > (after or ""), *own)
    rows: Sequence[Any] = connection.execute(page.order_by(waiters.c.consumer).limit(size)).all()
    found = {each.uuid: each for each in by_uuid(connection, {row.hold for row in rows})}
    return [Waiting(Waiter(*e[1:-2]), found[e.hold], e.uuid and e[-2:]) for e in rows]


def idle_by_tree(connection: sa.Connection) -> defaultdict[int, Counter[str]]:
    """Return what all holds set aside, by root id and then by class."""
    found = defaultdict[int, Counter[str]](Counter)
    for each in connection.execute(_amounts.where(hold_amounts.c.hold > "")):
        found[each.root_id][each.resource_class] += idle_part(each.amount, each.awaited)
    return found


def by_uuid(connection: sa.Connection, uuids: Iterable[str]) -> list[Hold]:
    return [
        Hold(uuid, ready_at, orjson.loads(victims), orjson.loads(charges))
        for uuid, ready_at, victims, charges in rows_for(connection, _BY_UUID, uuids)
    ]


def waiters_among(connection: sa.Connection, uuids: Iterable[str]) -> dict[Waiter, str]:
    """Return those of the consumers that wait, each with the uuid of its hold."""
    return {Waiter(*rest): hold for hold, *rest in _OF_CONSUMERS.rows_for(connection, uuids)}


def of_waiter(connection: sa.Connection, uuid: str, owner: Owner) -> str | None:
    """Return the hold of a waiter of this owner's, or raise Raced if it has claimed meanwhile."""
    for hold, project_id, user_id in _WAITING_OR_CLAIMED.rows(connection, uuid=uuid):
        if owner.owns(project_id, user_id):
            if hold is None:
                raise Raced
            return str(hold)
    return None


def waiters_of(connection: sa.Connection, uuid: str) -> set[str]:
    return set(connection.scalars(_OF_HOLD, {"hold": uuid}))


def amounts_of(connection: sa.Connection, uuids: Iterable[str]) -> list[Any]:
    """Return the holds' rows in `hold_amounts`, each with its provider's `root_id`."""
    return rows_for(connection, _AMOUNTS, uuids)


def amounts_on(connection: sa.Connection, provider_ids: Iterable[int]) -> list[Any]:
    """Return what `amounts_of` does, of all holds on these providers."""
    return rows_for(connection, _AMOUNTS_ON, provider_ids)


def waiting_for(connection: sa.Connection, amounts: Iterable[Any]) -> str:
    """Return words that name a waiter of each hold that has some of these amounts, if any does."""
    return listed(min(waiters_of(connection, uuid)) for uuid in {each.hold for each in amounts})


def victims_left(connection: sa.Connection, hold: Hold) -> list[Any]:
    """Return the `uuid` of each, whether it `has_run_out`, and whether it `is_in_the_way`.

    The others are only in a gang with one that is.
    """
    return rows_for(connection, _VICTIMS, hold.victims, hold=hold.uuid)


def held_by(connection: sa.Connection, consumer_ids: Iterable[int]) -> Counter[InventoryKey]:
    """Return what some consumers have of each inventory together."""
    found = Counter[InventoryKey]()
    for provider_id, name, amount in rows_for(connection, _HELD_BY, consumer_ids):
        found[provider_id, name] += amount
    return found


def charges(connection: sa.Connection) -> defaultdict[str, Counter[str]]:
    """Return what all holds count against quotas, by project and then by class."""
    found = defaultdict[str, Counter[str]](Counter)
    for text in connection.scalars(_CHARGES):
        for project_id, amounts in orjson.loads(text).items():
            found[project_id].update(amounts)
    return found
