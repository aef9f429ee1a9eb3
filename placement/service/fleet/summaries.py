"""Trees as a few sums each."""

import sqlalchemy as sa

from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import inventories, providers
from placement.model.fleet import Sum, TreeQuery, TreeSummary
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.service import statuses
from placement.service.fleet import roots

_STATES = statuses.WITH_STATE.add_columns(
    conditions.TRAITS.on_provider(providers.c.id, [SHARES_VIA_AGGREGATE]).label("is_sharing")
).where(providers.c.id.in_(KEYS))
# Summed here and not in SQL, where two huge capacities overflow on SQLite.
_AMOUNTS = sa.select(*inventories.c["root_id", "resource_class", "capacity", "used"]).where(
    inventories.c.root_id.in_(KEYS)
)


def find(
    connection: sa.Connection, query: TreeQuery, size: int, after: str | None
) -> list[TreeSummary]:
    page = roots.find(connection, query, size, after)
    states = {row.id: row for row in rows_for(connection, _STATES, [root.id for root in page])}
    found = {
        root.id: TreeSummary(
            root, bool(states[root.id].is_sharing), statuses.effective(states, root.id), {}
        )
        for root in page
    }
    for root_id, name, capacity, used in rows_for(connection, _AMOUNTS, found):
        total = found[root_id].sums.setdefault(name, Sum())
        total.capacity += capacity
        total.used += used
    return list(found.values())
