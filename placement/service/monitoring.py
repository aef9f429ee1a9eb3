"""The fleet's figures for a scrape. They are counted in SQL, and few trees are loaded."""

import heapq
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from placement.db.search.cache import TreeCache
from placement.db.sql import availability, conditions
from placement.db.sql.batches import KEYS, batches, rows_for
from placement.db.tables import inventories, pool_hosts, provider_states, providers, trees
from placement.model.cpus import PCPU, VCPU
from placement.model.hardware import DISK_GB, MEMORY_MB, is_device_class
from placement.model.identity import Owner
from placement.model.names import COMPUTE_STATUS_DISABLED, SHARES_VIA_AGGREGATE
from placement.model.quotas import Quota
from placement.model.reservations import ReservationQuery
from placement.model.totals import SHARES_WITH
from placement.service.reads import quotas, reservations, usage

HOST_STATES = "up", "down", "disabled", "unmonitored"
DEVICE_STATES = "in_service", "down", "disabled", "missing"

_MOST_LOADED = 32  # hosts, for the largest amount of one class in one pool
_RESERVATIONS_AT_ONCE = 5000

_of_root, _own = provider_states.alias("of_root"), provider_states.alias("own")


def _state(*cases: tuple[conditions.Condition, str], otherwise: str) -> sa.Label[str]:
    words = ((condition, sa.literal_column(f"'{word}'", sa.String)) for condition, word in cases)
    return sa.case(*words, else_=sa.literal_column(f"'{otherwise}'")).label("state")


def _counted(rows: Any) -> Any:
    columns = rows.subquery().c
    return sa.select(*columns, sa.func.count()).group_by(*columns)


_ROOTS = providers.outerjoin(pool_hosts, pool_hosts.c.host == providers.c.name).outerjoin(
    _of_root, _of_root.c.provider_id == providers.c.id
)
_IS_MARKED = conditions.TRAITS.on_provider(providers.c.id, [COMPUTE_STATUS_DISABLED])
_IS_DISABLED = (_of_root.c.enabled == sa.false()) | _IS_MARKED
# A disabled host is being worked on, so it does not also count as down.
_host_state = _state(
    (_IS_DISABLED, "disabled"),
    (availability.is_out_of_service(_of_root), "down"),
    (_of_root.c.alive_until.is_not(None), "up"),
    otherwise="unmonitored",
)
_HOSTS = _counted(
    sa.select(pool_hosts.c.pool, _host_state, _of_root.c.waiting_for.is_not(None).label("waits"))
    .select_from(_ROOTS)
    .where(providers.c.parent_id.is_(None))
    .where(~conditions.TRAITS.on_provider(providers.c.id, [SHARES_VIA_AGGREGATE]))
)
_device_state = _state(
    ((_own.c.enabled == sa.false()) | _IS_DISABLED, "disabled"),
    (_own.c.missing == sa.true(), "missing"),
    (availability.is_out_of_service(_of_root) | availability.is_down(_own), "down"),
    (~availability.non_root_is_offered(inventories.c.provider_id), "disabled"),
    otherwise="in_service",
)
_DEVICES = _counted(
    sa.select(pool_hosts.c.pool, inventories.c.resource_class, _device_state)
    .select_from(_ROOTS.join(inventories, inventories.c.root_id == providers.c.id))
    .outerjoin(_own, _own.c.provider_id == inventories.c.provider_id)
    .where(inventories.c.resource_class.not_in([PCPU, VCPU, MEMORY_MB, DISK_GB]))
)
_OFFERED = (
    sa.select(pool_hosts.c.pool, trees.c.fingerprint, trees.c.id)
    .select_from(_ROOTS.join(trees, trees.c.id == providers.c.id))
    .where(_of_root.c.provider_id.is_(None) | availability.root_is_offered(trees.c.id))
    .where(~_IS_MARKED)
)
_TOTALS = sa.select(*trees.c["id", "tree_revision", "totals"]).where(trees.c.id.in_(KEYS))

ByPool = Counter[tuple[str | None, str]]  # by pool, and by a class or a state


class Figures(NamedTuple):
    totals: list[usage.Total]
    largest: ByPool  # on one NUMA node
    hosts: ByPool
    waiting: Counter[str | None]  # hosts, by pool
    devices: Counter[tuple[str | None, str, str]]  # by pool, class and state
    quotas: list[Quota]
    reservations: Counter[tuple[str, bool]]  # by state, and whether they are at risk


def figures(connection: sa.Connection, cache: TreeCache, owner: Owner) -> Figures:
    """Return the figures of one moment, with the `owner`'s quotas and reservations."""
    totals, hosts, waiting = usage.totals(connection), ByPool(), Counter[str | None]()
    for pool, state, waits, count in connection.execute(_HOSTS):
        hosts[pool, state] += count
        waiting[pool] += count if waits else 0
    rows = connection.execute(_DEVICES)
    devices = Counter(
        {(pool, name, state): n for pool, name, state, n in rows if is_device_class(name)}
    )
    largest, booked = _largest(connection, cache), _reservations(connection, owner)
    return Figures(
        totals, largest, hosts, waiting, devices, quotas.find(connection, owner.project_id), booked
    )


def _largest(connection: sa.Connection, cache: TreeCache) -> ByPool:
    """Return what GET /fleet/usage calls `largest_on_one_node`, by best-first search.

    A host's totals bound it from above, and one of all equal hosts stands for the others.
    """
    rule = usage.OneNodeRule(connection)
    distinct = {
        (pool, root_id in rule.partly_withheld and root_id, fingerprint): root_id
        for pool, fingerprint, root_id in connection.execute(_OFFERED)
    }
    pool_of = {root_id: key[0] for key, root_id in distinct.items()}
    best = defaultdict[tuple[str | None, str], list[tuple[float, int, int]]](list)
    for some in batches(sorted(pool_of)):
        for root_id, revision, text in rows_for(connection, _TOTALS, some):
            for name, numbers in orjson.loads(text).items():
                if name != SHARES_WITH:
                    heap = best[pool_of[root_id], name]
                    push = heapq.heappush if len(heap) < _MOST_LOADED else heapq.heappushpop
                    push(heap, (numbers[1], root_id, revision))
    found = ByPool()
    for (pool, name), heap in best.items():
        for bound, root_id, revision in sorted(heap, reverse=True):
            if bound <= found[pool, name] or not rule.takes(pool):
                break
            (tree,) = cache.get(connection, {root_id: revision}).values()
            largest = rule.largest(pool, name, rule.usable(tree))
            found[pool, name] = max(found[pool, name], largest)
    return found


def _reservations(connection: sa.Connection, owner: Owner) -> Counter[tuple[str, bool]]:
    found, after = Counter[tuple[str, bool]](), None
    query = ReservationQuery(project_id=owner.project_id, user_id=owner.user_id)
    while page := reservations.find(connection, query, _RESERVATIONS_AT_ONCE, after):
        found.update((each.state, bool(each.at_risk)) for each in page)
        after = page[-1].window.start, page[-1].uuid or ""
    return found
