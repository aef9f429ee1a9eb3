"""What each pool has and uses of each class."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection import engines
from placement.db.search.cache import TreeCache
from placement.db.sql import availability
from placement.db.sql.batches import batches
from placement.db.sql.dialects import as_real
from placement.db.tables import inventories, pool_hosts, providers, trees
from placement.engine.numa import policies
from placement.engine.numa.host import HostInventory, host_of, largest_on_one_numa_node
from placement.model.fleet.overview import PoolUsage
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.trees import ProviderNode, SearchContext, Tree
from placement.service.reads.pools import topology_policies
from placement.service.reads.trees import POOL_OF_ROOT

_TREES = sa.select(
    trees.c.id, trees.c.tree_revision, POOL_OF_ROOT, availability.root_is_offered(trees.c.id)
).join_from(trees, providers)
_TOTALS = (
    sa.select(
        pool_hosts.c.pool,
        inventories.c.resource_class,
        *(sa.func.sum(as_real(each)) for each in inventories.c["capacity", "used", "held"]),
    )
    .join_from(inventories, providers, providers.c.id == inventories.c.root_id)
    .outerjoin(pool_hosts, pool_hosts.c.host == providers.c.name)
    .group_by(pool_hosts.c.pool, inventories.c.resource_class)
)


class Total(NamedTuple):
    pool: str | None
    resource_class: str
    capacity: float
    used: float
    booked: float


class OneNodeRule:
    """What a `single-numa-node` request could get of a tree whose root is offered."""

    def __init__(self, connection: sa.Connection) -> None:
        withheld = availability.withheld_non_roots(connection)
        self.partly_withheld = set(withheld.values())  # root ids
        self._is_usable = SearchContext(withheld=withheld.keys()).is_schedulable
        self._policies = topology_policies(connection)

    def takes(self, pool: str | None) -> bool:
        of_pool = self._policies.get(pool or "")
        return policies.applied(TopologyPolicy.SINGLE_NUMA_NODE, of_pool) is not None

    def usable(self, tree: Tree) -> dict[str, list[HostInventory]]:
        return host_of(tree, (), tree.holders, self._is_usable, {}).inventories

    def largest(self, pool: str | None, name: str, usable: dict[str, list[HostInventory]]) -> int:
        return largest_on_one_numa_node(name, usable.get(name, ())) if self.takes(pool) else 0


def totals(connection: sa.Connection) -> list[Total]:
    """Return capacity and usage by pool and class. It loads no tree, so every scrape can ask."""
    engines.allow_scans(connection)
    rows = connection.execute(_TOTALS)
    return [Total(pool, name, *map(float, sums)) for pool, name, *sums in rows]


def by_pool(connection: sa.Connection, cache: TreeCache) -> list[PoolUsage]:
    """Return the usage of each pool and class, in that order. Hosts in no pool come last.

    It loads every tree, to find the largest amount that /schedule could place on one NUMA node.
    """
    rule = OneNodeRule(connection)
    found: dict[tuple[str | None, str], PoolUsage] = {}
    for tree, pool, root_is_offered in _every_tree(connection, cache):
        usable = rule.usable(tree) if root_is_offered else {}
        for name, holders in tree.holders.items():
            if (pool, name) not in found:
                found[pool, name] = PoolUsage(pool, name)
            usage = found[pool, name]
            _add_host(usage, holders)
            usage.available += sum(each.free for each in usable.get(name, ()))
            largest = rule.largest(pool, name, usable)
            usage.largest_on_one_node = max(usage.largest_on_one_node, largest)
    return sorted(found.values(), key=lambda u: (u.pool is None, u.pool, u.resource_class))


def _every_tree(
    connection: sa.Connection, cache: TreeCache
) -> Iterator[tuple[Tree, str | None, bool]]:
    """Yield each tree, the name of its pool, and whether its root is offered."""
    for rows in batches(connection.execute(_TREES).all()):
        loaded = cache.get(connection, {row[0]: row[1] for row in rows})
        yield from ((loaded[root_id], pool, is_offered) for root_id, _, pool, is_offered in rows)


def _add_host(usage: PoolUsage, holders: list[ProviderNode]) -> None:
    usage.hosts += 1
    for provider in holders:
        state = provider.inventories[usage.resource_class]
        usage.capacity += state.capacity
        usage.used += state.used
        usage.booked += state.held
        usage.free += state.free
