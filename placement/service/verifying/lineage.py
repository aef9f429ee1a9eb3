"""All that follows from the links between providers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.tables import provider_states, providers, trees
from placement.service.verifying.differences import Difference, running, wrong_value


class Member(NamedTuple):
    id: int
    name: str
    parent_id: int | None
    stored_root_id: int
    root_id: int | None  # None if its parents lead to no root


def members(connection: sa.Connection) -> list[Member]:
    """Every provider, by id."""
    links = sa.select(*providers.c["id", "name", "parent_id", "root_id"]).order_by(providers.c.id)
    rows = connection.execute(links).all()
    children = defaultdict(list)
    for own_id, _, parent_id, _ in rows:
        children[parent_id].append(own_id)
    root_of: dict[int, int] = {}
    level = {root_id: root_id for root_id in children[None]}
    while level:
        root_of |= level
        level = {child: root for each, root in level.items() for child in children.get(each, ())}
    return [Member._make((*row, root_of.get(row.id))) for row in rows]


def check(connection: sa.Connection, fleet: Sequence[Member]) -> Iterator[Difference]:
    planted = set(connection.scalars(sa.select(trees.c.id)))
    states = connection.execute(sa.select(*provider_states.c["provider_id", "is_root"]))
    marked_as_root: dict[int, bool] = dict(map(tuple, states))
    for own_id, name, parent_id, stored_root_id, root_id in fleet:
        is_root = parent_id is None
        if root_id is None:
            yield Difference(f"{name}: its parents lead to no root")
        elif stored_root_id != root_id:
            own = providers.c.id == own_id
            yield wrong_value(name, providers.c.root_id, stored_root_id, root_id, own)
        if is_root and own_id not in planted:
            plant = sa.insert(trees).values(id=own_id, revision=locks.new_revision())
            yield Difference(f"{name}: it is a root, but has no row in trees", running(plant))
        if not is_root and own_id in planted:
            fell = sa.delete(trees).where(trees.c.id == own_id)
            yield Difference(f"{name}: it is no root, but has a row in trees", running(fell))
        if marked_as_root.get(own_id, is_root) != is_root:
            own = provider_states.c.provider_id == own_id
            yield wrong_value(name, provider_states.c.is_root, not is_root, is_root, own)
