"""Sums over the hosts by pool and class, which follow the hosts that change."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import orjson
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.index import Rows
from placement.db.sql.batches import KEYS
from placement.db.tables import pool_hosts, pools, providers
from placement.model.fleet.overview import PoolUsage
from placement.model.search.host_table import Ints, Mask, realigned
from placement.model.search.totals import KIND, ClassTotals, Kind, by_class

POOL_OF_ROOT = (
    sa.select(pool_hosts.c.pool).where(pool_hosts.c.host == providers.c.name).scalar_subquery()
)
_Key = tuple[int, str | None, str]  # a part of the fleet, a pool and a class
_POOLS = Prepared(sa.select(*pools.c["name", "aggregate"]).order_by(pools.c.name))
_OF_ROOTS = Prepared(sa.select(providers.c.id, POOL_OF_ROOT).where(providers.c.id.in_(KEYS)))


class Tallied(NamedTuple):
    usage: dict[_Key, PoolUsage]
    providers: Counter[_Key]
    pools: list[str | None]  # the first is None
    pool_of_rows: Ints  # as a position in `pools`


@dataclass(slots=True)
class _Sums:
    """What the hosts of one pool have of one class."""

    usage: PoolUsage
    providers: int = 0
    largest: Counter[int] = field(default_factory=Counter)  # how many hosts have each amount

    def add(self, own: ClassTotals, times: int, is_offered: bool, is_host: bool) -> None:
        usage = self.usage
        self.providers += times * own.providers
        usage.hosts += times * is_host
        usage.capacity += times * own.capacity
        usage.used += times * own.used
        usage.booked += times * own.booked
        usage.free += times * own.free
        if is_offered:
            usage.available += times * own.available
            self.largest[own.largest] += times
            if not self.largest[own.largest]:
                del self.largest[own.largest]


class Tally:
    """The sums of a worker's index, as an incrementally maintained view. Its threads share it.

    A host that joins or leaves a pool gets or loses the pool's aggregate, and so a new revision.
    """

    def __init__(self) -> None:
        self._pools: list[object] | None = None
        self._lock = threading.Lock()

    def of(self, connection: sa.Connection, rows: Rows, offered: Mask, parts: Ints) -> Tallied:
        """Return the sums on the connection's snapshot. Only `offered` hosts count as available.

        `parts` gives each host the number of the part of the fleet that it is summed in.
        """
        listed = _POOLS.rows(connection)
        names = [None, *(name for name, _ in listed)]
        with self._lock:
            if listed != self._pools:
                self._start(listed)
            self._follow(connection, rows, offered, parts, names)
            sums = {key: each for key, each in self._sums.items() if each.providers}
            usage = {
                key: replace(each.usage, largest_on_one_node=max(each.largest, default=0))
                for key, each in sums.items()
            }
            counts = Counter({key: each.providers for key, each in sums.items()})
            return Tallied(usage, counts, names, self._pool_numbers)

    def _start(self, listed: list[object]) -> None:
        self._pools, self._sums = listed, dict[_Key, _Sums]()
        self._ids = self._revisions = self._parts = self._pool_numbers = np.empty(0, np.int64)
        self._totals, self._offered = np.empty(0, np.object_), np.empty(0, np.bool_)

    def _follow(
        self,
        connection: sa.Connection,
        rows: Rows,
        offered: Mask,
        parts: Ints,
        names: Sequence[str | None],
    ) -> None:
        """Subtract the hosts that have changed as they were, and add them as they are."""
        own = self._revisions, self._offered, self._parts, self._pool_numbers
        revisions, was_offered, old_parts, pool_numbers = realigned(self._ids, rows.ids, *own)
        is_same = (revisions == rows.revisions) & (was_offered == offered) & (old_parts == parts)
        (new,) = (~is_same).nonzero()
        if len(names) > 1:
            numbers = {name: at for at, name in enumerate(names)}
            by_id = dict(_OF_ROOTS.rows_for(connection, ids := rows.ids[new].tolist()))
            pool_numbers[new] = [numbers[by_id[each]] for each in ids]
        (old,) = (~realigned(rows.ids, self._ids, is_same)[0]).nonzero()
        now = rows.totals, parts, pool_numbers, offered
        was = self._totals, self._parts, self._pool_numbers, self._offered
        changes = Counter(zip(*(each[new].tolist() for each in now), strict=True))
        changes.subtract(Counter(zip(*(each[old].tolist() for each in was), strict=True)))
        for (text, part, pool, is_offered), times in changes.items():
            if not times:
                continue
            parsed = orjson.loads(text)
            is_host = not Kind._make(parsed[KIND]).is_sharing
            for name, totals in by_class(parsed).items():
                if (key := (part, names[pool], name)) not in self._sums:
                    self._sums[key] = _Sums(PoolUsage(*key[1:]))
                self._sums[key].add(totals, times, is_offered, is_host)
        self._ids, self._revisions, self._parts = rows.ids, rows.revisions.copy(), parts
        self._totals, self._offered, self._pool_numbers = rows.totals.copy(), offered, pool_numbers
