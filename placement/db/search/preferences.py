"""An upper bound on the preferred traits that each host could meet, without loading any tree."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS
from placement.model.host_table import HostTable, Ints
from placement.model.queries import Group

_holder, _inventory = tables.provider_traits, tables.inventories
_sharing, _link = (tables.provider_aggregates.alias(name) for name in ("sharing_member", "link"))
_with_room = _holder.outerjoin(
    _inventory,
    (_inventory.c.provider_id == _holder.c.provider_id)
    & (conditions.free(_inventory) >= conditions.ONE),
)
_shares = (_sharing.c.provider_id == _holder.c.provider_id) & (_sharing.c.sharing == sa.true())
_offer = _inventory.c.resource_class, _holder.c.trait
# For each of a tree's own providers and sharing providers that has one of the traits: the tree, a
# class that the provider has free (or NULL), and the trait.
_OFFERS = Prepared(
    sa.union_all(
        sa.select(_holder.c.root_id, *_offer)
        .select_from(_with_room)
        .where(_holder.c.trait.in_(KEYS)),
        sa.select(_link.c.root_id, *_offer)
        .distinct()
        .select_from(_with_room)
        .join(_sharing, _shares)
        .join(_link, _link.c.aggregate == _sharing.c.aggregate)
        .where(_holder.c.trait.in_(KEYS)),
    )
)


def most_preferred(connection: sa.Connection, table: HostTable, groups: Iterable[Group]) -> Ints:
    """Return, for each host, how many pairs of a group and its preferred trait could be met.

    A trait counts if a provider that has it also has some of one of the group's classes free.
    """
    wishes = Counter((group.classes, group.preferred) for group in groups if group.preferred)
    offers: dict[int, list[tuple[str | None, str]]] = defaultdict(list)
    traits = frozenset().union(*(preferred for _, preferred in wishes))
    for row in _OFFERS.rows_for(connection, traits):
        offers[row[0]].append(row[1:])
    alike: dict[frozenset[tuple[str | None, str]], list[int]] = defaultdict(list)
    for root_id, own in offers.items():
        alike[frozenset(own)].append(root_id)

    counts = np.zeros(len(table), np.int64)
    for offer, root_ids in alike.items():
        by_class: dict[str | None, set[str]] = defaultdict(set)
        for resource_class, trait in offer:
            by_class[resource_class].add(trait)
        met = 0
        for (classes, preferred), groups_alike in wishes.items():
            # A group without resources can be served by any provider.
            offered = (own for name, own in by_class.items() if name in classes or not classes)
            met += groups_alike * len(preferred & set().union(*offered))
        counts[table.root_ids.searchsorted(root_ids)] = met
    return counts
