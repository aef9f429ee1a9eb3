"""Telling whether leases are what keeps a booking out, since each is taken to last for ever."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.view import FleetView
from placement.db.sql.batches import BATCH_SIZE, KEYS, rows_for
from placement.db.sql.conditions import ZERO, probe
from placement.db.tables import allocations, consumers, inventories
from placement.model.changes import ChangeSet
from placement.model.errors import LimitExceeded, listed
from placement.model.identity import Owner
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.snapshot import Snapshot

_MOST_ROWS, _SPARE_HOSTS = 5000, 16
_is_lease = consumers.c.expires_at > ZERO, consumers.c.reservation.is_(None)
_LEASED = (
    sa.select(*consumers.c["uuid", "project_id", "user_id"], allocations.c.amount)
    .add_columns(*inventories.c["root_id", "sharing", "provider_id", "resource_class"])
    .select_from(consumers.join(allocations).join(inventories))
    .where(*_is_lease)
    .limit(_MOST_ROWS)
)
_ANY_LEASE = Prepared(sa.select(probe(consumers, *_is_lease)))
_IN_TREES = _LEASED.where(inventories.c.root_id.in_(KEYS))


def in_the_way(fleet: Snapshot, refused: choosing.Outcome, viewer: Owner) -> list[str]:
    """Return a sentence if the request fits once the leases on a few likely hosts are gone."""
    view, request = refused.view, refused.ranking.state.request
    ((is_any,),) = _ANY_LEASE.rows(view.connection)
    if not (is_any and (rows := _likely(view, len(request.consumers)))):
        return []
    with suppress(LimitExceeded):
        after = fleet.after(ChangeSet(releases={each.uuid for each in rows}))
        outcome = choosing.choose(after, request, after.stats(request), view.window, anywhere=True)
        plans = [each.plan for each in outcome.ranked_plans] if outcome.is_complete else []
        taken = {key: each for plan in plans for key, each in plan.inventories.items()}
        if held := [each for each in rows if (each.provider_id, each.resource_class) in taken]:
            first = taken[held[0].provider_id, held[0].resource_class]
            own = {each.uuid for each in held if viewer.owns(each.project_id, each.user_id)}
            whose = f" (consumer {listed(sorted(own)[:3])})" if own else ""
            return [
                f"A lease{whose} holds {first.resource_class} of {first.provider.name}. It can "
                "always be renewed, so it keeps out a booking for any time; a claim with duration "
                "would not, once it has ended"
            ]
    return []


def _likely(view: FleetView, count: int) -> list[Any]:
    """Return what leases hold on the hosts that would have most room without them."""
    hosts = view.when_empty().eligible() & view.offered()
    root_ids = view.table.root_ids[hosts].tolist()
    if len(root_ids) <= BATCH_SIZE and not view.stats.shared:
        rows = rows_for(view.connection, _IN_TREES, root_ids)
    else:
        rows = list(view.connection.execute(_LEASED))
    by_tree = defaultdict(list)
    for each in (row for row in rows if row.resource_class in view.shape.classes):
        by_tree[each.root_id].append(each)
    (at,) = (hosts & view.table.among(by_tree)).nonzero()
    copies, ids = np.full(len(at), np.inf), view.table.root_ids[at]
    for name, need in view.needs.items():
        leased = [sum(e.amount for e in by_tree[own] if e.resource_class == name) for own in ids]
        copies = np.minimum(copies, (view.table.totals[name].free[at] + leased) / need.in_all)
    roomiest = ids[(-copies).argsort(kind="stable")[: count + _SPARE_HOSTS]].tolist()
    shared = [each for own in by_tree.values() for each in own if each.sharing]
    return [*(each for root_id in roomiest for each in by_tree[root_id]), *shared[:BATCH_SIZE]]
