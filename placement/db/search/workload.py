"""Reading the shapes of the newest consumers."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.batches import KEYS
from placement.db.tables import allocations, consumers, inventories
from placement.model.search.workload import RequestShape

_SAMPLE = 2000

_NEWEST = Prepared(
    sa.select(*consumers.c["id", "shape"]).order_by(consumers.c.id.desc()).limit(_SAMPLE)
)
_ON_HOSTS = Prepared(
    sa.select(*allocations.c["consumer_id", "provider_id", "resource_class", "amount"])
    .join_from(allocations, inventories)
    .where(allocations.c.consumer_id.in_(KEYS), inventories.c.sharing == sa.false())
)


def newest_shapes(connection: sa.Connection) -> Counter[RequestShape]:
    """Return how many of the newest consumers have each shape.

    Only a claim under `tight` stores its shape. Those of the others follow from their allocations.
    """
    rows = _NEWEST.rows(connection)
    shapes = Counter[RequestShape]()
    for text, count in Counter(text for _, text in rows if text).items():
        shapes[RequestShape.from_stored_form(text)] += count
    held: dict[int, dict[int, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    others = [consumer_id for consumer_id, text in rows if not text]
    for consumer_id, provider_id, name, amount in _ON_HOSTS.rows_for(connection, others):
        held[consumer_id][provider_id][name] = amount
    shapes.update(RequestShape.of_allocations(held[each].values()) for each in sorted(held))
    return shapes
