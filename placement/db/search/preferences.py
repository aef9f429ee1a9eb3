"""An upper bound on the preferred traits that each host could meet, without loading any tree."""

import functools
from collections import Counter, defaultdict

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.search.shape import Shape
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS

_trait, _inventory, _child = tables.provider_traits, tables.inventories, tables.providers
_sharing, _link = (tables.provider_aggregates.alias(name) for name in ("sharing_member", "link"))
_OWN_HOLDERS = sa.select(*_trait.c["provider_id", "root_id", "trait"]).where(
    _trait.c.trait.in_(KEYS)
)
_EVERY_CLASS = "*"


def _holders_and_heirs() -> sa.CTE:
    """Return the providers with a trait in KEYS and those beneath them, by a recursive CTE.

    It spares the walk down from a root, unless the tree has a sharing provider.
    """
    holder = _OWN_HOLDERS.cte("holder", recursive=True)
    shares = conditions.probe(
        _sharing, _sharing.c.root_id == holder.c.root_id, _sharing.c.sharing == sa.true()
    )
    heirs = sa.select(_child.c.id, holder.c.root_id, holder.c.trait).where(
        _child.c.parent_id == holder.c.provider_id,
        (holder.c.provider_id != holder.c.root_id) | shares,
    )
    return holder.union_all(heirs)


@functools.cache
def _offers(as_if_empty: bool, is_inherited: bool) -> Prepared:
    """Return the statement for each of a tree's own and sharing providers with a trait in KEYS.

    It gives the tree, a class that the provider has free (or NULL), and the trait. If a trait
    `is_inherited`, a root offers it with _EVERY_CLASS.
    """
    holder = _holders_and_heirs() if is_inherited else _OWN_HOLDERS.subquery("holder")
    has_room = conditions.free(_inventory, as_if_empty=as_if_empty) >= conditions.ONE
    with_room = holder.outerjoin(
        _inventory, (_inventory.c.provider_id == holder.c.provider_id) & has_room
    )
    name: sa.ColumnElement[str] = _inventory.c.resource_class
    if is_inherited:
        every = sa.literal_column(f"'{_EVERY_CLASS}'", sa.String)
        name = sa.case((holder.c.provider_id == holder.c.root_id, every), else_=name)
    own = sa.select(holder.c.root_id, name, holder.c.trait).select_from(with_room)
    shares = (_sharing.c.provider_id == holder.c.provider_id) & (_sharing.c.sharing == sa.true())
    shared = (
        sa.select(_link.c.root_id, _inventory.c.resource_class, holder.c.trait)
        .distinct()
        .select_from(with_room)
        .join(_sharing, shares)
        .join(_link, _link.c.aggregate == _sharing.c.aggregate)
    )
    return Prepared(sa.union_all(own, shared))


def most_preferred(
    connection: sa.Connection, shape: Shape, as_if_empty: bool = False
) -> dict[int, list[int]]:
    """Return hosts' root ids, by how many pairs of a group and its preferred trait they could meet.

    A trait counts if a provider that has it also has some of one of the group's classes free. For
    a schedule request, a provider has the traits of those above it too.
    """
    wishes = Counter((each.classes, each.preferred) for each in shape.groups if each.preferred)
    offers: dict[int, list[tuple[str | None, str]]] = defaultdict(list)
    traits = frozenset().union(*(preferred for _, preferred in wishes))
    for row in _offers(as_if_empty, shape.is_schedule).rows_for(connection, traits):
        offers[row[0]].append(row[1:])
    alike: dict[frozenset[tuple[str | None, str]], list[int]] = defaultdict(list)
    for root_id, own in offers.items():
        alike[frozenset(own)].append(root_id)

    found: dict[int, list[int]] = defaultdict(list)
    for offer, root_ids in alike.items():
        by_class: dict[str | None, set[str]] = defaultdict(set)
        for resource_class, trait in offer:
            by_class[resource_class].add(trait)
        met = 0
        for (classes, preferred), groups_alike in wishes.items():
            # A group without resources can be served by any provider.
            offered = map(
                by_class.__getitem__, (*classes, _EVERY_CLASS) if classes else [*by_class]
            )
            met += groups_alike * len(preferred & set().union(*offered))
        if met:
            found[met] += root_ids
    return found
