"""The trees' totals as columns of numbers, which are parsed only once a request needs them."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
from cachetools import LRUCache

from placement.db.search.index import Reader, Readers
from placement.model.fleet.cpus import PCPU
from placement.model.search.host_table import (
    ClassSet,
    ClassSets,
    Floats,
    HostTable,
    Ints,
    Kinds,
    Pinning,
    Totals,
    Usage,
    realigned,
)
from placement.model.search.totals import KIND, PINNED, ClassTotals, Room, by_class

Parser = Callable[[dict[str, Any]], Sequence[float]]  # of one host's totals

_MOST_KEPT = 48  # sets of columns. Most take 56 to 72 bytes a host.
_NOTHING = (0,) * len(Totals._fields)
_USAGE = ClassTotals._fields.index(Usage._fields[0])


@dataclass(slots=True, eq=False)
class _Columns:
    """Some numbers of each host, with the revisions that they were parsed at."""

    ids: Ints
    revisions: Ints
    numbers: Floats
    readers: Readers = field(default_factory=Readers)


class ColumnCache:
    """The columns that requests have used lately. All of a worker's threads share it.

    It parses again only the hosts whose revisions differ from a reader's. It writes in place,
    unless another request still reads the columns (copy-on-write).
    """

    def __init__(self) -> None:
        self._kept = LRUCache[tuple[str, str], _Columns](_MOST_KEPT)
        self._class_sets: dict[ClassSet, int] = {}
        self._lock = threading.Lock()

    def table(self, reader: Reader, classes: Collection[str]) -> HostTable:
        """Return the reader's fleet, with the totals of `classes`.

        A host that lacks one of them may be shown as lacking others too, since parsing stops once
        no host has them all.
        """
        rows, totals = reader.rows, dict[str, Totals]()
        for name in classes:
            is_new = totals and ("totals", name) not in self._kept
            if is_new and not np.all([each.capacity > 0 for each in totals.values()], 0).any():
                nothing = Totals(*np.zeros((len(_NOTHING), len(rows.ids))))
                totals = dict.fromkeys(classes, nothing) | totals
                break
            totals[name] = self.totals(reader, name)
        return HostTable(rows.ids, rows.revisions, rows.fingerprints, totals, rows.sharing, reader)

    def totals(self, reader: Reader, name: str) -> Totals:
        size = len(_NOTHING)
        return Totals(*self.get(reader, ("totals", name), size, lambda e: e.get(name, ())[:size]))

    def usage(self, reader: Reader, name: str, *, when_empty: bool = False) -> Usage:
        def parse(totals: dict[str, Any]) -> Sequence[float]:
            own = totals.get(name)
            return (*own[_USAGE:-2], *own[-1 if when_empty else -2]) if own else ()

        size = len(Usage._fields)
        columns = self.get(reader, ("capacity" if when_empty else "usage", name), size, parse)
        return Usage._make((*columns[: size - 1], columns[size - 1 :]))

    def kinds(self, reader: Reader) -> Kinds:
        return Kinds(*self.get(reader, (KIND, ""), len(Kinds._fields), lambda each: each[KIND]))

    def pinning(self, reader: Reader) -> Pinning:
        def parse(totals: dict[str, Any]) -> Sequence[float]:
            own = ClassTotals._make(totals[PCPU]) if PCPU in totals else None
            odd = own.capacity - own.used - own.booked - own.free if own else 0
            threads = totals.get(PINNED, ())[1:]
            return PINNED in totals, max(0, odd), bool(threads), *threads

        size = len(Pinning._fields)
        columns = self.get(reader, (PINNED, ""), size, parse)
        return Pinning._make((*columns[: size - 1], columns[size - 1 :]))

    def class_sets(self, reader: Reader) -> ClassSets:
        """Return which classes each host has, and has free."""

        def number(totals: dict[str, Any]) -> Sequence[float]:
            own = by_class(totals)
            found = ClassSet(frozenset(own), frozenset(name for name in own if own[name].free))
            return [self._class_sets.setdefault(found, len(self._class_sets))]

        (numbers,) = self.get(reader, ("class set", ""), 1, number)
        with self._lock:
            return ClassSets(list(self._class_sets), numbers.astype(np.int64))

    def capacities(self, reader: Reader, classes: Iterable[str]) -> dict[str, Room]:
        """Return each class's capacity: the sum over all hosts, and the most in one place."""
        found = {}
        for name in classes:
            *_, in_all, on_node, on_provider = self.totals(reader, name)
            found[name] = Room(in_all.sum(), on_node.max(initial=0), on_provider.max(initial=0))
        return found

    def get(self, reader: Reader, key: tuple[str, str], least: int, parse: Parser) -> Floats:
        """Return the numbers that `parse` gives for each host, padded with 0 to at `least`."""
        rows = reader.rows
        with self._lock:
            if (kept := self._kept.get(key)) is None:
                nothing = np.zeros_like(rows.ids), np.zeros((least, len(rows.ids)))
                kept = self._kept[key] = _Columns(rows.ids, *nothing)
            elif kept.ids is not rows.ids:
                revisions, numbers = realigned(kept.ids, rows.ids, kept.revisions, kept.numbers)
                kept = self._kept[key] = _Columns(rows.ids, revisions, numbers)
            if len(changed := (kept.revisions != rows.revisions).nonzero()[0]):
                parsed = _parsed(rows.totals[changed].tolist(), parse, len(kept.numbers))
                if kept.readers.alive() or len(parsed) > len(kept.numbers):
                    more = np.zeros((len(parsed) - len(kept.numbers), len(rows.ids)))
                    kept.numbers = np.concatenate((kept.numbers, more))
                    kept.readers.clear()
                kept.numbers[:, changed], kept.revisions[changed] = parsed, rows.revisions[changed]
            kept.readers.add(reader)
            return kept.numbers

    def forget(self, key: tuple[str, str]) -> None:
        with self._lock:
            self._kept.pop(key, None)


def _parsed(texts: list[str], parse: Parser, least: int) -> Floats:
    """Return a column for each of the numbers that `parse` gives. Equal hosts are parsed once."""
    by_text = {text: parse(orjson.loads(text)) for text in dict.fromkeys(texts)}
    size = max(least, *map(len, by_text.values()))
    zeros = (0,) * size
    padded = {t: e if len(e) == size else (*e, *zeros[len(e) :]) for t, e in by_text.items()}
    return np.array([*map(padded.__getitem__, texts)], np.float64).T
