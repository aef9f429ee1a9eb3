"""Naming the reservations and holds that are in a request's way, for its explanation."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa

from placement.db.search.view import FleetView
from placement.db.tables import bookings, reservations
from placement.model.holdings.reservations import Window
from placement.model.identity import Owner
from placement.model.search.calendar import Timelines
from placement.model.search.trees import InventoryKey, ProviderNode, Tree
from placement.service.reads import holds

_MOST_NAMED = 3
_end = sa.func.coalesce(bookings.c.ends_at, reservations.c.ends_at)
_which = *reservations.c["uuid", "project_id", "user_id", "starts_at"], _end.label("ends_at")
_DURING = (
    sa.select(*_which, sa.func.sum(bookings.c.amount).label("amount"))
    .join_from(bookings, reservations, reservations.c.uuid == bookings.c.reservation)
    .where(
        bookings.c.provider_id == sa.bindparam("provider"),
        bookings.c.resource_class == sa.bindparam("name"),
        reservations.c.starts_at < sa.bindparam("end"),
        _end > sa.bindparam("start"),
    )
    .group_by(*_which[:-1], bookings.c.ends_at, reservations.c.ends_at)
    .order_by(_end.desc(), reservations.c.uuid)
)


def in_the_way(
    connection: sa.Connection,
    trees: Iterable[Tree],
    amounts: Mapping[InventoryKey, int],
    window: Window,
    viewer: Owner,
) -> Iterator[str]:
    """Yield a sentence on a few inventories that lack the amounts, in trees as a window has them.

    It names the last reservation that is in the way. One that is not the `viewer`'s has no name.
    """
    short = (
        (provider, name, lacking)
        for tree in trees
        for provider in tree.providers
        for name, state in provider.inventories.items()
        if (key := (provider.id, name)) in amounts and (lacking := amounts[key] - state.slack) > 0
    )
    for provider, name, lacking in itertools.islice(short, _MOST_NAMED):
        if row := _last_in_the_way(connection, provider, name, lacking, window):
            whose = f"reservation {row.uuid} of project {row.project_id}"
            whose = whose if viewer.owns(row.project_id, row.user_id) else "a reservation"
            during = Window(row.starts_at, row.ends_at)
            yield f"{provider.name} has {row.amount} {name} booked by {whose}, {during}"
        else:
            yield f"{provider.name} has {lacking} {name} too few"


def holds_in_the_way(view: FleetView) -> Iterator[str]:
    """Yield a sentence on a few hosts whose sums would be enough, but for what is held there."""
    if not (held := holds.idle_by_tree(view.connection)):
        return
    rows = np.flatnonzero(view.table.among(held) & view.able() & ~view.with_room())
    words = []
    for row, idle in ((each, held[view.table.root_ids[each]]) for each in rows):
        free = {name: view.table.totals[name].free[row] for name in view.needs}
        short = [name for name, need in view.needs.items() if free[name] < need.in_all]
        if short and all(free[e] + idle[e] >= view.needs[e].in_all for e in short):
            words.append((row, f"{idle[short[0]]} {short[0]}"))
    for row, amount in words[:_MOST_NAMED]:
        (tree,) = view.load([view.table.root_ids[row]]).values()
        yield f"{tree.root.name} has {amount} held for a claim that has preempted others"


def _last_in_the_way(
    connection: sa.Connection, provider: ProviderNode, name: str, lacking: int, window: Window
) -> Any:
    """Return the reservation at whose end an inventory's peak has fallen by `lacking`, or None."""
    values = {"provider": provider.id, "name": name, **window._asdict()}
    if not (rows := connection.execute(_DURING, values).all()):
        return None
    key = provider.id, name
    timeline = Timelines.of(
        [key], [(*key, e.starts_at, e.ends_at, int(e.amount), "") for e in rows]
    )
    ends = np.minimum([each.ends_at for each in rows], window.end)
    levels = timeline.peaks(np.zeros(len(rows), np.int64), ends - 1, ends)
    return rows[(levels > levels.max() - lacking).argmax()]
