"""Storing which NUMA nodes a kubelet gives memory of together. See `Tree.memory_sets`."""

import sqlalchemy as sa

from placement.db.tables import providers
from placement.model.changes import ChangeSet

_SET = sa.update(providers).where(providers.c.id == sa.bindparam("provider"))


def store(connection: sa.Connection, changes: ChangeSet) -> None:
    """Write them at once, since the queued writes change the same rows' generations."""
    if groups := sorted(changes.memory_groups.items()):
        connection.execute(_SET, [{"provider": key, "memory_group": to} for key, to in groups])
