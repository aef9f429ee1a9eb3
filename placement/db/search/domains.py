"""Reading which hosts lie in which domains, and a worker's cache of that."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.index import Rows
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import ZERO
from placement.db.tables import domain_hosts, domains, providers, topology
from placement.model.search.domains import DomainMap, DomainTree
from placement.model.search.host_table import Ints, realigned

HAS_TOPOLOGY = topology.c.id == ZERO
DOMAIN_OF_ROOT = (
    sa.select(domain_hosts.c.domain).where(domain_hosts.c.host == providers.c.name)
).scalar_subquery()
_LEVELS = sa.select(topology.c.levels).where(HAS_TOPOLOGY)
_LEAVES = sa.select(domains.c.name).order_by(domains.c.number)
_OF_ROOTS = Prepared(sa.select(providers.c.id, DOMAIN_OF_ROOT).where(providers.c.id.in_(KEYS)))


class MapRevisions(NamedTuple):
    topology: int
    membership: int | None  # which changes with any host's name


class _Known(NamedTuple):
    revisions: MapRevisions
    of_trees: Ints  # the revisions at which the hosts had their names
    found: DomainMap


def levels_of(connection: sa.Connection) -> tuple[str, ...]:
    return tuple(orjson.loads(connection.scalar(_LEVELS) or "[]"))


class DomainCache:
    """The map, as a worker has last seen it. Threads may overwrite each other's.

    When a host has come or been renamed, it looks up only the trees that have been written since.
    """

    def __init__(self) -> None:
        self._known: _Known | None = None

    def get(
        self, rows: Rows, revisions: MapRevisions, on_snapshot: Callable[[], sa.Connection]
    ) -> DomainMap:
        """Return the map of these rows. It asks for the connection only if something is new."""
        known = self._known
        if known and known.revisions == revisions and known.found.root_ids is rows.ids:
            return known.found
        connection = on_snapshot()
        if known and known.revisions.topology == revisions.topology:
            tree, root_ids, leaves = known.found
            of_trees, leaves = realigned(root_ids, rows.ids, known.of_trees, leaves)
        else:
            tree = DomainTree.of(levels_of(connection), connection.scalars(_LEAVES).all())
            of_trees, leaves = np.zeros((2, len(rows.ids)), np.int64)
        (changed,) = (of_trees != rows.revisions).nonzero()
        names = dict(_OF_ROOTS.rows_for(connection, ids := rows.ids[changed].tolist()))
        leaves[changed] = [tree.places.get(names[each], (0, tree.nowhere))[1] for each in ids]
        found = DomainMap(tree, rows.ids, leaves)
        self._known = _Known(revisions, rows.revisions.copy(), found)
        return found
