"""A worker's copy of every tree's revision, fingerprint and totals.

A request's first statement brings the trees that were written since the index was last read, and
the sum of the shards' checksums. The times are only a hint, and the checksum is the proof: if the
index with those trees does not have that sum, it reads again the shards that differ. So it is never
behind or ahead of a request, whichever server wrote, even if a clock has jumped or the database was
restored.
"""

import bisect
import dataclasses
import itertools
import threading
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson
import sqlalchemy as sa
from numpy.typing import NDArray

from placement.db.closing import MODULUS, SHARDS
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import NeedsSnapshot
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import ZERO
from placement.db.sql.dialects import DATABASE_MS
from placement.db.tables import shards, trees
from placement.model.search.host_table import Ints, SharingTrees, realigned
from placement.model.search.totals import SHARES_WITH

Row = tuple[int, int, int, str]  # a tree's id, revision, fingerprint and totals

# A tree gets its time a little before the commit shows it: mostly within the first, and nearly
# always within the second.
_COMMIT_MS, _SLOW_COMMIT_MS = 20, 5000
_LAST_CHANGED = 4
_since = sa.bindparam("since", type_=sa.BigInteger)
_every_shard = shards.c.id >= ZERO
CHECKSUM = sa.select(sa.func.sum(shards.c.checksum)).where(_every_shard).scalar_subquery()
# The upper bound leaves out those that a clock which has jumped back has put into the future.
IS_RECENT = trees.c.written_at.between(_since, DATABASE_MS + sa.literal_column("1000"))
_rows = sa.select(*trees.c["id", "tree_revision", "fingerprint", "totals"])
_OF_SHARDS = Prepared(_rows.where(trees.c.shard.in_(KEYS)))
_RECENT_OF_SHARDS = Prepared(_rows.where(trees.c.shard.in_(KEYS), IS_RECENT))
_CHECKSUMS = Prepared(sa.select(shards).where(_every_shard))


class News(NamedTuple):
    """What one statement has read."""

    now: int  # by DATABASE_MS
    checksum: int
    rows: Sequence[Row]  # of IS_RECENT


@dataclass(slots=True, eq=False)
class Rows:
    """The trees' rows at one moment, as columns in the order of the ids."""

    ids: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    revisions: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    fingerprints: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    totals: NDArray[Any] = field(default_factory=lambda: np.empty(0, np.object_))  # in JSON
    checksums: list[int] = field(default_factory=lambda: [0] * SHARDS)
    shares_with: Mapping[int, list[str]] = field(default_factory=dict)  # by root id
    sharing: SharingTrees = field(default_factory=lambda: SharingTrees({}))
    since: int = 0  # for IS_RECENT. Trees that were written earlier should all be here.

    def news_among(self, rows: Iterable[Row]) -> tuple[list[Row], list[int]]:
        """Return those of the rows that have another revision here, and the checksums with them."""
        latest = {row[0]: row for row in rows}
        newer, checksums = [], list(self.checksums)
        for row, place in zip(latest.values(), self._places_of(latest), strict=True):
            if row[1] != (revision := 0 if place is None else self.revisions.data[place]):
                newer.append(row)
                shard = row[0] % SHARDS
                checksums[shard] = (checksums[shard] + row[1] - revision) % MODULUS
        return newer, checksums

    def copy(self) -> "Rows":
        own = self.revisions.copy(), self.fingerprints.copy(), self.totals.copy()
        return dataclasses.replace(self, revisions=own[0], fingerprints=own[1], totals=own[2])

    def update(self, rows: Sequence[Row], gone: Collection[int]) -> None:
        ids = [row[0] for row in rows]
        if None in (places := self._places_of(ids)) or gone:
            every = np.append(self.ids, np.array(ids, np.int64))
            old, self.ids = self.ids, np.setdiff1d(every, [*gone])
            self.revisions, self.fingerprints, self.totals = realigned(
                old, self.ids, self.revisions, self.fingerprints, self.totals
            )
            places = self.ids.searchsorted(ids).tolist()
        shared: dict[str, str] = {}  # equal hosts share one text
        for place, (_, revision, fingerprint, text) in zip(places, rows, strict=True):
            self.revisions[place], self.fingerprints[place] = revision, fingerprint
            self.totals[place] = shared.setdefault(text, text)
        self._update_sharing(rows, gone)

    def _places_of(self, ids: Iterable[int]) -> list[int | None]:
        """Return each tree's position, or None. For a few, it is quicker than array operations."""
        known, places = self.ids.data, []
        for each in ids:
            place = bisect.bisect_left(known, each)
            places.append(place if place < len(known) and known[place] == each else None)
        return places

    def _update_sharing(self, rows: Sequence[Row], gone: Collection[int]) -> None:
        """Note which of the written trees have sharing providers."""
        new = {row[0]: orjson.loads(row[3])[SHARES_WITH] for row in rows if SHARES_WITH in row[3]}
        if not (new or self.shares_with):
            return
        written = self.shares_with.keys() & {*(row[0] for row in rows), *gone}
        if new != {each: self.shares_with[each] for each in written}:
            kept = {key: each for key, each in self.shares_with.items() if key not in written}
            self.shares_with, by_aggregate = kept | new, defaultdict(list)
            for root_id, aggregates in self.shares_with.items():
                for aggregate in aggregates:
                    by_aggregate[aggregate].append(root_id)
            self.sharing = SharingTrees(by_aggregate)
        elif new:
            self.sharing = self.sharing._replace(last_changed=list(new)[:_LAST_CHANGED])


@dataclass(eq=False)
class Reader:
    """One request's hold on the index. While it exists, nothing that it has read is changed."""

    rows: Rows
    number: int  # in the order of the requests


class Readers(list[weakref.ref[Reader]]):
    """The readers of something that are still alive. It is quicker than a WeakSet."""

    def add(self, reader: Reader) -> None:
        self[:] = [each for each in self if each() not in (None, reader)]
        self.append(weakref.ref(reader))

    def alive(self) -> list[Reader]:
        return [reader for each in self if (reader := each())]


class HostIndex:
    """The newest Rows. All of a worker's threads share it.

    An update writes in place, unless another request still reads those rows (copy-on-write).
    """

    def __init__(self) -> None:
        self._rows, self._newest, self._numbers = Rows(), -1, itertools.count()
        self._readers = Readers()
        self._lock, self._first_read = threading.Lock(), threading.Lock()

    @contextmanager
    def reading(self, earlier: Reader | None = None) -> Iterator[Reader]:
        """Return a reader of the newest rows, or of `earlier`'s, for the block that catches up.

        Until the fleet has been read once, such blocks take turns, so that only one reads it all.
        """
        with self._first_read if self._newest < 0 else nullcontext():
            with self._lock:
                reader = Reader(earlier.rows if earlier else self._rows, next(self._numbers))
                self._readers.add(reader)
            yield reader

    def catch_up(
        self, reader: Reader, connection: sa.Connection, news: News, *, on_snapshot: bool
    ) -> None:
        """Bring the reader to the moment of the news. It needs a snapshot to read more."""
        (rows, checksums), gone = reader.rows.news_among(news.rows), list[int]()
        if (sum(checksums) - news.checksum) % MODULUS:
            if not on_snapshot:
                raise NeedsSnapshot
            rows, gone, checksums = _reconciled(connection, reader.rows, rows)
        with self._lock:
            if rows or gone or checksums != reader.rows.checksums:
                if sum(each.rows is reader.rows for each in self._readers.alive()) > 1:
                    reader.rows = reader.rows.copy()
                reader.rows.update(rows, gone)
                reader.rows.checksums = checksums
            reader.rows.since = news.now - _COMMIT_MS
            if reader.number > self._newest:
                self._rows, self._newest = reader.rows, reader.number


def _reconciled(
    connection: sa.Connection, known: Rows, rows: list[Row]
) -> tuple[list[Row], list[int], list[int]]:
    """Return all the rows that differ, the ids that have gone, and the shards' checksums.

    In the shards that differ it first looks for slow commits, and only then reads every tree.
    """
    by_shard = dict(_CHECKSUMS.rows(connection))
    stored = [by_shard.get(shard, 0) for shard in range(SHARDS)]

    def differing() -> list[int]:
        own = known.news_among(rows)[1]
        return [shard for shard in range(SHARDS) if own[shard] != stored[shard]]

    rows += _RECENT_OF_SHARDS.rows_for(connection, differing(), since=known.since - _SLOW_COMMIT_MS)
    whole = _OF_SHARDS.rows_for(connection, wrong := differing())
    had = known.ids[np.isin(known.ids % SHARDS, wrong)]
    gone = np.setdiff1d(had, [row[0] for row in whole]).tolist()
    return known.news_among(rows + whole)[0], gone, stored
