"""What each pool has and uses of each class."""

from typing import NamedTuple

import sqlalchemy as sa

from placement.db.search.cache import TreeCache
from placement.db.search.shape import Shape
from placement.db.search.stats import read_stats
from placement.db.search.tally import Tallied
from placement.db.sql import availability
from placement.db.sql.batches import batches
from placement.engine.numa import policies
from placement.model.fleet.overview import PoolUsage
from placement.model.requests.queries import Group
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.host_table import HostTable, Kinds
from placement.model.search.totals import class_totals_of
from placement.model.search.trees import SearchContext
from placement.service.reads.pools import topologies


class Fleet(NamedTuple):
    table: HostTable
    kinds: Kinds
    sums: Tallied


def by_pool(connection: sa.Connection, cache: TreeCache) -> list[PoolUsage]:
    """Return the usage of each pool and class, in that order. Hosts in no pool come last."""
    found = fleet(connection, cache).sums.usage.values()
    return sorted(found, key=lambda each: (each.pool is None, each.pool, each.resource_class))


def fleet(connection: sa.Connection, cache: TreeCache) -> Fleet:
    """Return the sums of the hosts' totals. It loads only trees of which some part is withheld."""
    stats = read_stats(connection, cache, [Shape(None, (), Group())])
    table = cache.columns.table(stats.reader, ())
    parts = availability.withheld_non_roots(connection) if stats.has_withheld_non_roots else {}
    offered, is_partial = ~table.among(stats.withheld_roots()), table.among(parts.values())
    sums = cache.tally.of(connection, stats.reader.rows, offered & ~is_partial)
    context = SearchContext(withheld=parts.keys())
    for rows in batches((offered & is_partial).nonzero()[0].tolist()):
        trees = cache.get(connection, table.revisions_of(table.root_ids[rows])).values()
        for tree, pool in zip(trees, sums.pool_of_rows[rows].tolist(), strict=True):
            for name, own in class_totals_of(tree, context).items():
                usage = sums.usage[sums.pools[pool], name]
                usage.available += own.available
                usage.largest_on_one_node = max(usage.largest_on_one_node, own.largest)
    of_pools = {name: each.policy for name, each in topologies(connection).items()}
    for usage in sums.usage.values():
        if not policies.applied(TopologyPolicy.SINGLE_NUMA_NODE, of_pools.get(usage.pool or "")):
            usage.largest_on_one_node = 0
    return Fleet(table, cache.columns.kinds(stats.reader), sums)
