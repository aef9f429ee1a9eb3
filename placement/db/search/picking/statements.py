"""The statement that picks, of some trees, those that can serve every group of a query.

Its conditions are the host filters and the root's status. With them it reads all else that the
query needs, so that a small query is one round trip. It is built once for each shape.
"""

import dataclasses
import enum
import operator
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache, cached
from sqlalchemy.sql import visitors

from placement.db.connection.driver import Prepared
from placement.db.search import facts, filters
from placement.db.search.facts import NO_TEXT, fact, flag
from placement.db.search.hints import Assumed
from placement.db.search.picking.ranges import MOST, in_range
from placement.db.search.shape import Shape
from placement.db.search.tree_conditions import ROOT_ID, SHARING, TreeConditions, aggregates_of
from placement.db.sql import availability, conditions
from placement.db.sql.batches import KEYS
from placement.db.sql.conditions import ZERO, Condition, Id
from placement.db.sql.dialects import as_text
from placement.db.sql.id_lists import listed
from placement.db.sql.sets import SetLookup, Span
from placement.db.tables import SHARING_MEMBERS, trees

_sharing_tree = trees.alias("sharing_tree")


class Asked(enum.IntEnum):
    """Which trees a statement asks about, and the parameters that say so."""

    SHORT_RANGE = enum.auto()  # those `after` an id and up to `last`, until `most` can serve
    LONG_RANGE = enum.auto()  # the same, for so many trees that it pays to judge them in bulk
    ONE = enum.auto()  # that of the provider `uuid`
    LISTED = enum.auto()  # those in KEYS, which therefore holds no names: it reads no facts
    NONE = enum.auto()  # it reads only the facts


_SPANS: dict[Asked, Span] = {
    Asked.SHORT_RANGE: in_range,
    Asked.LONG_RANGE: in_range,
    Asked.ONE: lambda root_id: root_id == conditions.root_of(sa.bindparam("uuid", type_=sa.String)),
    Asked.LISTED: lambda root_id: root_id.in_(KEYS),
}


class Form(NamedTuple):
    """All that a statement depends on. The shape and the shared classes have placeholders."""

    shape: Shape
    assumed: Assumed
    asked: Asked
    engine: str
    names_traits: bool  # custom ones
    names_trees: bool


def statement(form: Form) -> Prepared:
    """Return the statement. Besides those of `facts`, it has these kinds of row:

    - `picked`: the text lists the id and the revision of each tree that can serve.
    - `sharing`: the text is one of the trees' aggregates, a space, and such a list of the trees of
      its sharing providers. It is null if there are none.
    - `fleet`: the numbers tell if there are states (1) and maintenance (2), withheld non-roots,
      and expired leases.
    - `withheld`: the number is the id of a withheld non-root.
    """
    return _statement(form)[0]


@cached(LRUCache(filters.CACHED_TERMS, getsizeof=operator.itemgetter(1)), lock=threading.Lock())
def _statement(form: Form) -> tuple[Prepared, int]:
    parts = [] if form.asked is Asked.NONE else [*_picks(form)]
    parts += [] if form.asked is Asked.LISTED else _facts(form)
    return Prepared(sa.union_all(*parts)), form.shape.size


def _picks(form: Form) -> Iterator[Any]:
    (shared, has_states, has_withheld, has_maintenance), span = form.assumed, _SPANS[form.asked]
    tree = TreeConditions(has_states, has_withheld, has_maintenance=has_maintenance)
    in_bulk = form.asked is Asked.LONG_RANGE
    # Only on PostgreSQL does a row of a range scan cost much less than a probe.
    if by_sets := in_bulk and form.engine == "postgresql":
        tree = dataclasses.replace(tree, lookup=SetLookup(span))
    if form.shape.may_share(shared):
        tree = dataclasses.replace(tree, links=(links := aggregates_of(span)))
        yield fact("sharing", _sharing_trees(tree, links.c.aggregate))
    offered = sa.select(ROOT_ID, trees.c.tree_revision)
    offered = offered.where(span(ROOT_ID), *tree.root_is_offered(ROOT_ID))
    needed = [each.condition() for each in filters.host_filters(form.shape, shared, tree)]
    # A fingerprint knows nothing of uuids or of status.
    if in_bulk and not (by_sets or has_withheld or form.names_trees):
        yield _by_equal_hosts(offered, needed)
        return
    serving = offered.where(*needed)
    if span is in_range:
        serving = serving.order_by(ROOT_ID).limit(MOST)
    yield fact("picked", listed(*serving.subquery("picked").c))


def _by_equal_hosts(offered: sa.Select[Any], needed: list[Condition]) -> Any:
    """Return the row `picked`, for which only the first of each group of equal hosts is probed."""
    own = sa.func.min(ROOT_ID).label("id"), listed(*offered.selected_columns).label("listed")
    equal = offered.with_only_columns(*own).group_by(trees.c.fingerprint).subquery("equal_hosts")

    def of_first(element: Any, **_: Any) -> Any:
        return equal.c.id if element is ROOT_ID else None

    asked = (visitors.replacement_traverse(each, {}, of_first) for each in needed)
    return fact("picked", listed(equal.c.listed)).where(*asked)


def _sharing_trees(tree: TreeConditions, aggregate: Id) -> sa.ColumnElement[str]:
    """Return the text of a row `sharing`."""
    root_id = SHARING.c.root_id
    revision = sa.select(_sharing_tree.c.tree_revision).where(_sharing_tree.c.id == root_id)
    own = listed(root_id, revision.correlate(SHARING).scalar_subquery())
    rows = sa.select(own).where(*tree.shares_with(aggregate)).correlate_except(SHARING)
    rows = conditions.using(SHARING_MEMBERS, SHARING, rows)
    return as_text(aggregate, rows.scalar_subquery(), separator=" ")


def _facts(form: Form) -> Iterator[Any]:
    yield facts.CLASSES
    yield from [facts.TRAITS] if form.names_traits else []
    yield from [facts.ROOTS] if form.names_trees else []
    withholds = flag(availability.ANY_NON_ROOT_WITHHELD) if form.assumed.has_states else ZERO
    expired = flag(availability.ANY_EXPIRED)
    kinds = flag(availability.ANY_STATE) + flag(availability.ANY_MAINTENANCE, 2)
    yield fact("fleet", NO_TEXT, kinds, withholds, expired)
    if form.assumed.has_withheld_non_roots:
        yield fact("withheld", NO_TEXT, availability.WITHHELD_NON_ROOT)
