"""Looking hosts up by their names."""

from collections.abc import Set

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import providers
from placement.db.tree_rows import load_trees
from placement.model.errors import NotFound, UnknownName
from placement.model.search.trees import Tree

_ROOTS_NAMED = sa.select(providers.c.name).where(
    providers.c.name.in_(KEYS), providers.c.id == providers.c.root_id
)
_ROOT_ID = sa.select(providers.c.id).where(
    providers.c.name == sa.bindparam("host"), providers.c.parent_id.is_(None)
)


def unknown(connection: sa.Connection, names: Set[str]) -> list[str]:
    """Return the names that no root has, in order."""
    return sorted(names - {name for (name,) in rows_for(connection, _ROOTS_NAMED, sorted(names))})


def require(connection: sa.Connection, names: Set[str], key: str) -> None:
    """Raise UnknownName for the field `key`, unless a root has each of the names."""
    if lacking := unknown(connection, names):
        raise UnknownName("host", lacking, key)


def tree_of_host(connection: sa.Connection, host: str) -> Tree:
    """Return the tree of the root with this name, or raise NotFound."""
    if (root_id := connection.scalar(_ROOT_ID, {"host": host})) is None:
        raise NotFound(f"No host has the name {host}.")
    for tree in load_trees(connection, [root_id]):
        return tree
    raise Raced
