"""Reading reservations, and judging which of their copies are at risk.

Risk is not stored. It follows from the providers as they are, so it ends when they recover.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.bookings import bookings_on
from placement.db.sql.availability import HAS_COPIES
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import Condition
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import (
    bookings,
    consumers,
    copies,
    pool_hosts,
    pools,
    providers,
    reservations,
)
from placement.db.tree_rows import load_trees_around
from placement.model.errors import NotFound, UnknownName
from placement.model.holdings.reservations import (
    ALWAYS,
    Copy,
    CopyKey,
    Reservation,
    ReservationQuery,
    Window,
)
from placement.model.identity import Owner
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.scheduling import GangRules, Placement
from placement.model.search.calendar import Timelines
from placement.model.search.trees import InventoryKey, ProviderNode, Tree, unit_sizes
from placement.service.reads import cpus
from placement.service.reads.providers import find_by_word, why_unschedulable

_NOW = Prepared(sa.select(NOW_MS))
_ROWS = sa.select(*(each for each in reservations.c if each.name != "request"))
RESERVATIONS = _ROWS.where(reservations.c.uuid.in_(KEYS)).order_by(reservations.c.uuid)
_root = sa.select(providers.c.root_id).where(providers.c.id == bookings.c.provider_id)
_BOOKINGS = sa.select(bookings, _root.scalar_subquery().label("root_id")).where(
    bookings.c.reservation.in_(KEYS)
)
_HOLDERS = sa.select(*copies.c["reservation", "number", "consumer"]).where(
    copies.c.reservation.in_(KEYS)
)
_ON_PROVIDERS = sa.union(
    sa.select(*bookings.c["reservation", "number"]).where(bookings.c.provider_id.in_(KEYS)),
    sa.select(*copies.c["reservation", "number"]).where(copies.c.host_id.in_(KEYS)),
)
_gang = sa.select(consumers.c.gang).where(consumers.c.uuid == copies.c.consumer).scalar_subquery()
_COPIES = sa.select(copies, _gang.label("gang")).where(copies.c.reservation.in_(KEYS))


class Providers:
    """The providers of some placements as they are now, with what keeps each from being used."""

    def __init__(self, connection: sa.Connection, placements: Sequence[Placement]) -> None:
        uuids = {uuid for each in placements for uuid in (each.host_uuid, *each.allocations)}
        self.trees: dict[int, Tree] = load_trees_around(connection, sorted(uuids))
        every = [each for tree in self.trees.values() for each in tree.providers]
        self.by_uuid = {each.uuid: each for each in every}
        self._unschedulable = why_unschedulable(connection, every)

    def inventories_of(self, placement: Placement) -> Iterator[tuple[ProviderNode, str, int]]:
        for uuid, amounts in placement.allocations.items():
            yield from ((self.by_uuid[uuid], name, amount) for name, amount in amounts.items())

    def refusal(self, placement: Placement) -> str | None:
        """Return why the placement could not be claimed however much room there were, or None."""
        for uuid in (placement.host_uuid, *placement.allocations):
            if why := self._unschedulable.get(self.by_uuid[uuid].id):
                return f"{why}."
        host = self.trees[self.by_uuid[placement.host_uuid].root_id]
        for provider, name, amount in self.inventories_of(placement):
            is_shared = (
                SHARES_VIA_AGGREGATE in provider.traits and provider.aggregates & host.aggregates
            )
            if provider.root_id != host.root.id and not is_shared:
                return f"{provider.name} is no longer shared with {host.root.name}."
            state = provider.inventories[name]
            if amount not in unit_sizes(state.min_unit, state.max_unit, state.step):
                rules = "its unit rules" + " and full_cores_only" * bool(state.full_cores)
                return f"{provider.name} no longer gives {amount} {name} at once, by {rules}."
        return None

    def completed(self, placement: Placement) -> Placement:
        """Return a stored placement with its host's present name and its locations."""
        named = placement._replace(host_name=self.by_uuid[placement.host_uuid].name)
        return named.located({uuid: self.by_uuid[uuid].location for uuid in placement.allocations})


def too_little(provider: ProviderNode, name: str, lacking: int) -> str:
    return f"{provider.name} has {lacking} {name} too few for what is claimed and booked there."


def time_on(connection: sa.Connection) -> int:
    """Return the database's time, in milliseconds."""
    return int(_NOW.rows(connection)[0][0])


def get(connection: sa.Connection, uuid: str, owner: Owner, or_ended: bool = False) -> Reservation:
    """Return a reservation that has not ended, `or_ended` just now. It needs a snapshot."""
    row, now = owned(row_of(connection, uuid), uuid, owner), time_on(connection)
    return completed(connection, [row if or_ended else unended(row, now)], now)[0]


def row_of(connection: sa.Connection, uuid: str) -> Any:
    return next(iter(rows_for(connection, RESERVATIONS, [uuid])), None)


def owned(row: Any, uuid: str, owner: Owner) -> Any:
    """Return a reservation's row, or raise NotFound if there is none or it is another's."""
    if row is None or not owner.owns(row.project_id, row.user_id):
        raise NotFound(f"There is no reservation {uuid}.")
    return row


def unended(row: Any, now: int) -> Any:
    if row.ended or row.ends_at <= now:
        raise NotFound(f"Reservation {row.uuid} has ended.")
    return row


def rules_of(connection: sa.Connection, uuid: str) -> GangRules | None:
    """Return the rules that bind a reservation's copies, or None if its request is not stored."""
    stored = connection.scalar(sa.select(reservations.c.request).where(reservations.c.uuid == uuid))
    return GangRules.from_stored_form(stored) if stored else None


def bookings_of(connection: sa.Connection, uuids: Iterable[str]) -> list[Any]:
    """Return the reservations' rows in `bookings`, each with its provider's `root_id`."""
    return rows_for(connection, _BOOKINGS, uuids)


def holders_of(connection: sa.Connection, uuids: Iterable[str]) -> dict[CopyKey, str | None]:
    """Return the consumer of each of the reservations' copies, or None if it is unclaimed."""
    return {row[:2]: row.consumer for row in rows_for(connection, _HOLDERS, uuids)}


def copies_on(connection: sa.Connection, provider_ids: Iterable[int]) -> set[CopyKey]:
    """Return the copies that book some of these providers, or have one as their host."""
    return set(map(tuple, rows_for(connection, _ON_PROVIDERS, provider_ids)))


def reservations_on(connection: sa.Connection, provider_ids: Iterable[int]) -> set[str]:
    return {uuid for uuid, _ in copies_on(connection, provider_ids)}


def find(
    connection: sa.Connection, query: ReservationQuery, size: int, after: tuple[int, str] | None
) -> list[Reservation]:
    """Return up to `size` that have not ended, by start and uuid from `after` on. See `get`."""
    own, now = reservations.c, time_on(connection)
    found = _ROWS.where(HAS_COPIES, own.ends_at > max(now, query.since or 0))
    if after:
        start, uuid = after
        found = found.where(own.starts_at >= start, (own.starts_at > start) | (own.uuid > uuid))
    found = found.where(*_conditions(connection, query)).order_by(own.starts_at, own.uuid)
    return completed(connection, connection.execute(found.limit(size)).all(), now)


def risks_on(connection: sa.Connection, provider_ids: Iterable[int]) -> dict[tuple[str, int], str]:
    """Return why copies of the reservations on these providers are at risk, by uuid and place."""
    rows = rows_for(connection, RESERVATIONS, sorted(reservations_on(connection, provider_ids)))
    now = time_on(connection) if rows else 0
    return {
        (each.uuid or "", place): risk
        for each in completed(connection, [row for row in rows if row.ends_at > now], now)
        for place, (_, risk) in enumerate(each.copies)
        if risk
    }


def copies_of(connection: sa.Connection, uuids: Sequence[str]) -> dict[CopyKey, Placement]:
    """Return the stored placements of the reservations' copies in order, each with its consumer."""
    return {
        row[:2]: Placement.from_stored_form(row.placement)._replace(
            consumer_uuid=row.consumer, gang=row.gang
        )
        for row in sorted(rows_for(connection, _COPIES, uuids))
    }


def completed(connection: sa.Connection, rows: Sequence[Any], now: int) -> list[Reservation]:
    """Return rows of `reservations` with their copies."""
    stored = copies_of(connection, [row.uuid for row in rows])
    windows = {row.uuid: Window(row.starts_at, row.ends_at) for row in rows}
    present = Providers(connection, list(stored.values()))
    lacks = _lacks(connection, present, stored, windows)
    held = cpus.held_by(connection, filter(None, (e.consumer_uuid for e in stored.values())))
    by_uuid: dict[str, list[Copy]] = {uuid: [] for uuid in windows}
    for key, placement in stored.items():
        shown = present.completed(placement).with_cpus(held.get(placement.consumer_uuid or "", {}))
        by_uuid[key[0]].append(Copy(shown, present.refusal(placement) or lacks.get(key)))
    return [
        Reservation(
            *(row.uuid, row.project_id, row.user_id, windows[row.uuid], by_uuid[row.uuid], now),
            lost_copies=row.copy_count - len(by_uuid[row.uuid]),
        )
        for row in rows
    ]


def _lacks(
    connection: sa.Connection,
    present: Providers,
    stored: Mapping[CopyKey, Placement],
    windows: Mapping[str, Window],
) -> dict[CopyKey, str]:
    """Return a sentence for each copy of which an inventory is overfull during its window."""
    suspects = [
        (key, provider, name)
        for key, placement in stored.items()
        for provider, name, _ in present.inventories_of(placement)
        if provider.inventories[name].slack < 0
    ]
    if not suspects:
        return {}
    keys: list[InventoryKey] = sorted({(provider.id, name) for _, provider, name in suspects})
    timelines = Timelines.of(keys, bookings_on(connection, (each for each, _ in keys)))
    number = {key: at for at, key in enumerate(keys)}
    numbers = np.array([number[provider.id, name] for _, provider, name in suspects])
    starts, ends = np.array([windows[key[0]] for key, _, _ in suspects]).T
    reliefs = timelines.peaks(numbers, *ALWAYS) - timelines.peaks(numbers, starts, ends)
    return {
        key: too_little(provider, name, -slack)
        for (key, provider, name), relief in zip(suspects, reliefs.tolist(), strict=True)
        if (slack := provider.inventories[name].slack + relief) < 0
    }


def _conditions(connection: sa.Connection, query: ReservationQuery) -> Iterator[Condition]:
    own = reservations.c
    if query.until is not None:
        yield own.starts_at < query.until
    if query.project_id is not None:
        yield own.project_id == query.project_id
    if query.user_id is not None:
        yield own.user_id == query.user_id
    booking, hosted = sa.select(bookings.c.reservation), sa.select(copies.c.reservation)
    if query.host is not None:
        root_id = find_by_word(connection, "host", query.host).root_id
        members = sa.select(providers.c.id).where(providers.c.root_id == root_id)
        in_tree = booking.where(bookings.c.provider_id.in_(members))
        either = sa.union(in_tree, hosted.where(copies.c.host_id == root_id)).subquery()
        yield own.uuid.in_(sa.select(either))
    if query.provider is not None:
        provider_id = find_by_word(connection, "provider", query.provider).id
        yield own.uuid.in_(booking.where(bookings.c.provider_id == provider_id))
    if query.pool is not None:
        if connection.scalar(sa.select(pools.c.name).where(pools.c.name == query.pool)) is None:
            raise UnknownName("pool", [query.pool], "pool")
        hosts = sa.select(providers.c.id).join(pool_hosts, pool_hosts.c.host == providers.c.name)
        in_pool = copies.c.host_id.in_(hosts.where(pool_hosts.c.pool == query.pool))
        yield own.uuid.in_(hosted.where(in_pool))
