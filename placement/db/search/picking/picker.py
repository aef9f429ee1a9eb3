"""Asking the database which trees can serve one query, and loading them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db.connection.errors import NeedsSnapshot
from placement.db.search import filters
from placement.db.search.cache import TreeCache
from placement.db.search.facts import names_in
from placement.db.search.hints import Assumed
from placement.db.search.loader import SharingProviders, load_confirmed
from placement.db.search.picking.ranges import END, SHORT, Range
from placement.db.search.picking.statements import Asked, Form, statement
from placement.db.search.shape import Shape
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql.batches import BATCH_SIZE
from placement.db.sql.id_lists import numbers_in
from placement.model.search.trees import NO_TREE, SearchContext, Tree

Work = Callable[[], None]


class Picks(NamedTuple):
    """The trees that a statement has picked, with the sharing providers that may serve them."""

    revisions: dict[int, int]  # by root id
    last: int  # the id up to which a range has been judged
    sharing_roots: Mapping[str, Sequence[int]]  # by aggregate
    sharing_revisions: dict[int, int]


class Picker:
    """The statements of one attempt at a query.

    The first needs no transaction: the revisions that it gives confirm the trees that are loaded.
    Any later ones are run on a snapshot.
    """

    def __init__(
        self,
        connection: sa.Connection,
        cache: TreeCache,
        shape: Shape,
        first: Range | None,
        pin: Callable[[], None] | None,
    ) -> None:
        """Read the facts, and the picks of a `first` range if there is one.

        `pin` begins a snapshot, and is None if the connection is on one.
        """
        self.connection, self._cache, self.shape = connection, cache, shape
        self._pin, self._began_on_snapshot = pin, pin is None
        self._names = names = names_in(shape)
        self._keys = [*names.classes, *names.custom_traits, *names.in_trees]
        if len(self._keys) > BATCH_SIZE:
            self.require_snapshot()  # each batch of keys would be read at another moment
        self.first: Picks | None
        assumed = cache.hints.assumed(names.classes)
        while True:
            self._assume(assumed)
            rows, self.first = self._ask(first) if first else (self._rows(Asked.NONE), None)
            if (assumed := self._learn(rows)) == self._assumed:
                break
            cache.hints.correct(names.classes, assumed)
        self.sharing = SharingProviders()
        withheld = frozenset(row[1] for row in rows if row[0] == "withheld")
        if shape.may_share(self.shared):
            self.context = SearchContext(self._roots, self.sharing.in_any, withheld)
        else:
            self.context = SearchContext(self._roots, withheld=withheld)

    @property
    def shared(self) -> frozenset[str]:
        """The wanted classes that some sharing provider has."""
        return self._assumed.shared

    @property
    def only_root(self) -> int | None:
        """The id of the one tree that `in_tree` leaves, or None if the query is not confined."""
        return None if self._uuid is None else self._roots.get(self._uuid, NO_TREE)

    @property
    def has_ruled_out_all(self) -> bool:
        """Whether the first statement has judged every tree, and has picked none."""
        return self.first is not None and self.first.last == END and not self.first.revisions

    def require_snapshot(self) -> None:
        """Raise NeedsSnapshot unless every statement, from the first on, sees one moment."""
        if not self._began_on_snapshot:
            raise NeedsSnapshot

    def in_range(self, wanted: Range, meanwhile: Work | None = None) -> Picks:
        """Return the picks in a range, and do some work while the database finds them."""
        self._go_on()
        return self._ask(wanted, meanwhile)[1]

    def among(self, root_ids: Sequence[int]) -> Picks:
        """Return the picks among some trees, in the same order."""
        self._go_on()
        picks = _picks(self._rows(Asked.LISTED, root_ids))
        found = picks.revisions
        return picks._replace(revisions={each: found[each] for each in root_ids if each in found})

    def load(self, picks: Picks) -> dict[int, Tree]:
        """Return the picked trees by root id, and make their sharing providers known."""

        def get(revisions: dict[int, int]) -> dict[int, Tree]:
            # A claim changes a host and its sharing providers together: one statement reads both.
            asked = self.connection, self._cache, revisions, picks.sharing_revisions.copy
            return load_confirmed(*asked, on_snapshot=self._pin is None)

        def get_sharing(root_ids: list[int]) -> dict[int, Tree]:
            return get({each: picks.sharing_revisions[each] for each in root_ids})

        page = get(picks.revisions)
        if picks.sharing_roots:
            self.sharing.add(page.values(), picks.sharing_roots, get_sharing)
        return page

    def could_serve_when_empty(self, root_ids: Iterable[int]) -> set[int]:
        """Return those of the trees that would pass the host filters if nothing were allocated."""
        empty = TreeConditions(as_if_empty=True)
        return filters.passing(self.connection, self.shape, self.shared, empty, root_ids)

    def _go_on(self) -> None:
        if pin := self._pin:
            pin()
            self._pin = None

    def _assume(self, assumed: Assumed) -> None:
        self._assumed, shape = assumed, self.shape
        self._uuid = next(iter(shape.confining_uuids(assumed.shared)), None)
        if self._uuid:  # only that tree is asked about, and the search checks any other
            shape = shape.unconfined(assumed.shared)
        self._in_sql = filters.parameterized(shape, assumed.shared)

    def _ask(self, wanted: Range, meanwhile: Work | None = None) -> tuple[list[Any], Picks]:
        """Return the rows for a range, and the picks in them."""
        if self._uuid:
            rows = self._rows(Asked.ONE, (), meanwhile, uuid=self._uuid)
            return rows, _picks(rows)
        after, width, most = wanted
        last = self._end_of(wanted)
        is_short = width <= SHORT or (last == END == self._end_of(Range(0, SHORT, most)))
        asked = Asked.SHORT_RANGE if is_short else Asked.LONG_RANGE
        rows = self._rows(asked, (), meanwhile, after=after, last=last, most=most)
        return rows, _picks(rows, last, most)

    def _end_of(self, wanted: Range) -> int:
        read = functools.partial(wanted.end, self.connection)
        return read() if wanted.after else self._cache.hints.end_of_first(wanted.width, read)

    def _rows(
        self,
        asked: Asked,
        keys: Sequence[object] = (),
        meanwhile: Work | None = None,
        **more: object,
    ) -> list[Any]:
        (shape, shared, values), (_, traits, in_trees) = self._in_sql, self._names
        assumed, engine = self._assumed._replace(shared=shared), self.connection.dialect.name
        prepared = statement(Form(shape, assumed, asked, engine, bool(traits), bool(in_trees)))
        if meanwhile:
            return prepared.rows_while(self.connection, meanwhile, self._keys, **values, **more)
        return prepared.rows_for(self.connection, keys or self._keys, **values, **more)

    def _learn(self, rows: list[Any]) -> Assumed:
        """Take the facts from the rows, and return what their statement should have assumed."""
        facts: dict[str, dict[str, int]] = defaultdict(dict)
        for kind, *numbers, text in rows:
            facts[kind][text] = numbers[0]
            if kind == "fleet":
                kinds, (withholds, self.has_expired_leases) = numbers[0], map(bool, numbers[1:])
        self.names_exist, self._roots = self._names.exist(facts), self._names.roots(facts)
        return Assumed(self._names.shared(facts), bool(kinds & 1), withholds, bool(kinds & 2))


def _picks(rows: list[Any], last: int = END, most: int | None = None) -> Picks:
    """Return the first so many picks in the rows of a range that ends at `last`."""
    picked: list[int] = []
    sharing: list[int] = []
    sharing_roots = {}
    for kind, _, _, _, text in rows:
        if kind == "picked":
            picked += numbers_in(text)
        elif kind == "sharing" and text:
            aggregate, own = text.split()
            sharing += (numbers := numbers_in(own))
            sharing_roots[aggregate] = sorted(set(numbers[::2]))
    revisions = _by_id(picked, most)
    if len(revisions) == most:
        last = next(reversed(revisions))
    return Picks(revisions, last, sharing_roots, _by_id(sharing))


def _by_id(pairs: list[int], most: int | None = None) -> dict[int, int]:
    revisions = dict(zip(pairs[::2], pairs[1::2], strict=True))
    if (ids := sorted(revisions)[:most]) == pairs[::2]:
        return revisions
    return {each: revisions[each] for each in ids}
