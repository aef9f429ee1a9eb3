"""An upper bound on the preferred traits that each host could meet, without loading any tree."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.search.shape import Shape
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS

_trait, _inventory = tables.provider_traits, tables.inventories
_sharing, _link = (tables.provider_aggregates.alias(name) for name in ("sharing_member", "link"))
_with_room = _trait.outerjoin(
    _inventory,
    (_inventory.c.provider_id == _trait.c.provider_id)
    & (conditions.free(_inventory) >= conditions.ONE),
)
_offered = sa.select(_trait.c.root_id, _inventory.c.resource_class, _trait.c.trait)
_own = _offered.select_from(_with_room).where(_trait.c.trait.in_(KEYS))
_shared = (
    _own.with_only_columns(_link.c.root_id, *_own.selected_columns[1:])
    .distinct()
    .join(
        _sharing,
        (_sharing.c.provider_id == _trait.c.provider_id) & (_sharing.c.sharing == sa.true()),
    )
    .join(_link, _link.c.aggregate == _sharing.c.aggregate)
)
# For each of a tree's own and sharing providers with a trait in KEYS: the tree, a class that the
# provider has free (or NULL), and the trait.
_OFFERS = Prepared(sa.union_all(_own, _shared))


def most_preferred(connection: sa.Connection, shape: Shape) -> dict[int, list[int]]:
    """Return hosts' root ids, by how many pairs of a group and its preferred trait they could meet.

    A trait counts if a provider that has it also has some of one of the group's classes free.
    """
    wishes = Counter((each.classes, each.preferred) for each in shape.groups if each.preferred)
    offers: dict[int, list[tuple[str | None, str]]] = defaultdict(list)
    traits = frozenset().union(*(preferred for _, preferred in wishes))
    for row in _OFFERS.rows_for(connection, traits):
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
            offered = map(by_class.__getitem__, classes or [*by_class])
            met += groups_alike * len(preferred & set().union(*offered))
        if met:
            found[met] += root_ids
    return found
