"""What each pool and each domain has and uses of each class."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from placement.db.search.cache import TreeCache
from placement.db.search.shape import Shape
from placement.db.search.stats import read_stats
from placement.db.search.tally import Tallied
from placement.db.sql import availability
from placement.db.sql.batches import batches
from placement.db.tables import domain_hosts
from placement.engine.numa import policies
from placement.model.descriptions.topology import lineage, no_such_domain
from placement.model.fleet.overview import DomainUsage, PoolUsage, TopologyUsage
from placement.model.requests.queries import Group
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.domains import DomainMap
from placement.model.search.host_table import HostTable, Kinds, Mask
from placement.model.search.totals import class_totals_of
from placement.model.search.trees import SearchContext
from placement.service.reads.pools import topologies

_SUMS = "capacity", "used", "booked", "free", "available"
_LISTED = sa.select(domain_hosts.c.domain, sa.func.count()).group_by(domain_hosts.c.domain)


class Fleet(NamedTuple):
    table: HostTable
    kinds: Kinds
    sums: Tallied
    domains: DomainMap | None  # if the sums' parts are its leaves


def by_pool(
    connection: sa.Connection, cache: TreeCache, domain: str | None = None
) -> list[PoolUsage]:
    """Return the usage of each pool and class, in that order. Hosts in no pool come last."""
    found = fleet(connection, cache, by_leaf=domain is not None)
    leaves, summed = _leaves_of(found, domain), dict[tuple[str | None, str], PoolUsage]()
    for (leaf, pool, name), own in found.sums.usage.items():
        if leaves is None or leaves[leaf]:
            total = summed.setdefault((pool, name), PoolUsage(pool, name))
            total.largest_on_one_node = max(total.largest_on_one_node, own.largest_on_one_node)
            for key in *_SUMS, "hosts":
                setattr(total, key, getattr(total, key) + getattr(own, key))
    return sorted(summed.values(), key=lambda e: (e.pool is None, e.pool, e.resource_class))


def by_domain(connection: sa.Connection, cache: TreeCache, domain: str | None) -> TopologyUsage:
    """Return the usage of every domain, or of one and those beneath it."""
    found = fleet(connection, cache, by_leaf=True)
    leaves, is_host = _leaves_of(found, domain), found.kinds.is_sharing == 0
    if not found.domains:
        return TopologyUsage((), [], int(is_host.sum()))
    tree, nowhere = found.domains.tree, found.domains.tree.nowhere
    of_leaves = defaultdict(list)
    listed = {row[0]: row[1] for row in connection.execute(_LISTED)}
    for (leaf, _, name), own in found.sums.usage.items():
        of_leaves[leaf].append((name, {key: getattr(own, key) for key in _SUMS}))
    existing, summed = np.bincount(found.domains.leaves, minlength=nowhere).tolist(), {}
    hosts = found.domains.by_leaf(is_host).tolist()
    top = tree.places[domain][0] - 1 if domain else 0
    for leaf in range(nowhere) if leaves is None else leaves.nonzero()[0].tolist():
        path = [*lineage(tree.names[-1][leaf] or "")]
        for each, level in zip(path[top:], tree.levels[top:], strict=True):
            if each not in summed:
                summed[each] = DomainUsage(each, level)
            total = summed[each]
            total.hosts += hosts[leaf]
            total.unknown_hosts += listed.get(path[-1], 0) - existing[leaf]
            for name, sums in of_leaves[leaf]:
                total.resources[name].update(sums)
    return TopologyUsage(tree.levels, list(summed.values()), hosts[nowhere])


def _leaves_of(found: Fleet, domain: str | None) -> Mask | None:
    if domain is None:
        return None
    if not found.domains:
        raise no_such_domain(domain, ())
    return found.domains.tree.leaves_of(domain)


def fleet(connection: sa.Connection, cache: TreeCache, *, by_leaf: bool = False) -> Fleet:
    """Return the sums of the hosts' totals. It loads only trees of which some part is withheld."""
    stats = read_stats(connection, cache, [Shape(None, (), Group())])
    table, domains = cache.columns.table(stats.reader, ()), None
    tally, leaves = cache.tally, np.zeros(len(table), np.int64)
    if by_leaf and stats.topology:
        domains = cache.domains.get(stats.reader.rows, stats.topology, lambda: connection)
        tally, leaves = cache.tally_by_domain, domains.leaves
    parts = availability.withheld_non_roots(connection) if stats.has_withheld_non_roots else {}
    offered, is_partial = ~table.among(stats.withheld_roots()), table.among(parts.values())
    sums = tally.of(connection, stats.reader.rows, offered & ~is_partial, leaves)
    context = SearchContext(withheld=parts.keys())
    for rows in batches((offered & is_partial).nonzero()[0].tolist()):
        trees = cache.get(connection, table.revisions_of(table.root_ids[rows])).values()
        for tree, row in zip(trees, rows, strict=True):
            for name, own in class_totals_of(tree, context).items():
                usage = sums.usage[leaves[row], sums.pools[sums.pool_of_rows[row]], name]
                usage.available += own.available
                usage.largest_on_one_node = max(usage.largest_on_one_node, own.largest)
    of_pools = {name: each.policy for name, each in topologies(connection).items()}
    for usage in sums.usage.values():
        if not policies.applied(TopologyPolicy.SINGLE_NUMA_NODE, of_pools.get(usage.pool or "")):
            usage.largest_on_one_node = 0
    return Fleet(table, cache.columns.kinds(stats.reader), sums, domains)
