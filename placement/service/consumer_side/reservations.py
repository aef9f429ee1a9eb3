"""Reading reservations, and judging which of their copies are at risk.

Risk is not stored. It follows from the providers as they are, so it ends when they recover.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from placement.db.search.bookings import bookings_on
from placement.db.sql.availability import HAS_COPIES
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import Condition
from placement.db.tables import bookings, copies, pool_hosts, pools, providers, reservations
from placement.db.tree_rows import load_trees_around
from placement.model.calendar import Timelines
from placement.model.errors import Invalid, NotFound
from placement.model.identity import Owner
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.reservations import ALWAYS, Copy, Reservation, ReservationQuery, Window
from placement.model.scheduling import Placement
from placement.model.trees import InventoryKey, ProviderNode, Tree, unit_sizes
from placement.service import cpu_ids
from placement.service.consumer_side import bookings as writing
from placement.service.consumer_side.stored_placements import from_stored_form
from placement.service.reads.providers import find_by_word, why_marked, why_withheld

_BY_UUID = sa.select(reservations).where(reservations.c.uuid.in_(KEYS))
_COPIES = sa.select(copies).where(copies.c.reservation.in_(KEYS))


class Providers:
    """The providers of some placements as they are now, with what keeps each from being used."""

    def __init__(self, connection: sa.Connection, placements: Sequence[Placement]) -> None:
        uuids = {uuid for each in placements for uuid in (each.host_uuid, *each.allocations)}
        self.trees: dict[int, Tree] = load_trees_around(connection, sorted(uuids))
        self._by_id = {each.id: each for tree in self.trees.values() for each in tree.providers}
        self.by_uuid = {each.uuid: each for each in self._by_id.values()}
        self._states = why_marked(self._by_id.values()) | why_withheld(connection, self._by_id)

    def inventories_of(self, placement: Placement) -> Iterator[tuple[ProviderNode, str, int]]:
        for uuid, amounts in placement.allocations.items():
            yield from ((self.by_uuid[uuid], name, amount) for name, amount in amounts.items())

    def refusal(self, placement: Placement) -> str | None:
        """Return why the placement could not be claimed however much room there were, or None."""
        for uuid in (placement.host_uuid, *placement.allocations):
            for above in filter(self._states.__contains__, self.by_uuid[uuid].lineage):
                return f"{self._by_id[above].name} is {self._states[above]}."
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
        named = dataclasses.replace(placement, host_name=self.by_uuid[placement.host_uuid].name)
        return named.located({uuid: self.by_uuid[uuid].location for uuid in placement.allocations})


def too_little(provider: ProviderNode, name: str, lacking: int) -> str:
    return f"{provider.name} has {lacking} {name} too few for what is claimed and booked there."


def get(connection: sa.Connection, uuid: str, owner: Owner) -> Reservation:
    """Return a reservation that has not ended. It needs a snapshot."""
    row = row_of(connection, uuid)
    if row is None or not owner.owns(row.project_id, row.user_id):
        raise NotFound(f"There is no reservation {uuid}.")
    if row.ended or row.ends_at <= (now := writing.now(connection)):
        raise NotFound(f"Reservation {uuid} has ended.")
    return completed(connection, [row], now)[0]


def row_of(connection: sa.Connection, uuid: str) -> Any:
    return connection.execute(sa.select(reservations).where(reservations.c.uuid == uuid)).first()


def find(
    connection: sa.Connection, query: ReservationQuery, size: int, after: tuple[int, str] | None
) -> list[Reservation]:
    """Return up to `size` that have not ended, by start and uuid from `after` on. See `get`."""
    own, now = reservations.c, writing.now(connection)
    found = sa.select(reservations).where(HAS_COPIES, own.ends_at > max(now, query.since or 0))
    if after:
        start, uuid = after
        found = found.where(own.starts_at >= start, (own.starts_at > start) | (own.uuid > uuid))
    found = found.where(*_conditions(connection, query)).order_by(own.starts_at, own.uuid)
    return completed(connection, connection.execute(found.limit(size)).all(), now)


def risks_on(connection: sa.Connection, provider_ids: Iterable[int]) -> dict[tuple[str, int], str]:
    """Return why copies of the reservations on these providers are at risk, by uuid and place."""
    rows = rows_for(connection, _BY_UUID, sorted(writing.reservations_on(connection, provider_ids)))
    now = writing.now(connection) if rows else 0
    return {
        (each.uuid or "", place): risk
        for each in completed(connection, [row for row in rows if row.ends_at > now], now)
        for place, (_, risk) in enumerate(each.copies)
        if risk
    }


def copies_of(connection: sa.Connection, uuids: Sequence[str]) -> dict[writing.CopyKey, Placement]:
    """Return the stored placements of the reservations' copies in order, each with its consumer."""
    return {
        row[:2]: dataclasses.replace(from_stored_form(row.placement), consumer_uuid=row.consumer)
        for row in sorted(rows_for(connection, _COPIES, uuids))
    }


def completed(connection: sa.Connection, rows: Sequence[Any], now: int) -> list[Reservation]:
    """Return rows of `reservations` with their copies."""
    stored = copies_of(connection, [row.uuid for row in rows])
    windows = {row.uuid: Window(row.starts_at, row.ends_at) for row in rows}
    present = Providers(connection, list(stored.values()))
    lacks = _lacks(connection, present, stored, windows)
    held = cpu_ids.held_by(connection, filter(None, (e.consumer_uuid for e in stored.values())))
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
    stored: Mapping[writing.CopyKey, Placement],
    windows: Mapping[str, Window],
) -> dict[writing.CopyKey, str]:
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
            raise Invalid(f"pool: no such pool: {query.pool}.")
        hosts = sa.select(providers.c.id).join(pool_hosts, pool_hosts.c.host == providers.c.name)
        in_pool = copies.c.host_id.in_(hosts.where(pool_hosts.c.pool == query.pool))
        yield own.uuid.in_(hosted.where(in_pool))
