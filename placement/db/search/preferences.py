"""An upper bound on the preferred traits that each host could meet, without loading any tree."""

import functools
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
_shares = (_sharing.c.provider_id == _holder.c.provider_id) & (_sharing.c.sharing == sa.true())
_offer = _inventory.c.resource_class, _holder.c.trait


@functools.cache
def _offers(as_if_empty: bool) -> Prepared:
    """Return the statement for each of a tree's own and sharing providers with a trait in KEYS.

    It gives the tree, a class that the provider has free (or NULL), and the trait.
    """
    has_room = conditions.free(_inventory, as_if_empty=as_if_empty) >= conditions.ONE
    with_room = _holder.outerjoin(
        _inventory, (_inventory.c.provider_id == _holder.c.provider_id) & has_room
    )
    own = sa.select(_holder.c.root_id, *_offer).select_from(with_room)
    shared = (
        sa.select(_link.c.root_id, *_offer)
        .distinct()
        .select_from(with_room)
        .join(_sharing, _shares)
        .join(_link, _link.c.aggregate == _sharing.c.aggregate)
    )
    return Prepared(sa.union_all(*(e.where(_holder.c.trait.in_(KEYS)) for e in (own, shared))))


def most_preferred(
    connection: sa.Connection, table: HostTable, groups: Iterable[Group], as_if_empty: bool
) -> Ints:
    """Return, for each host, how many pairs of a group and its preferred trait could be met.

    A trait counts if a provider that has it also has some of one of the group's classes free.
    """
    wishes = Counter((group.classes, group.preferred) for group in groups if group.preferred)
    offers: dict[int, list[tuple[str | None, str]]] = defaultdict(list)
    traits = frozenset().union(*(preferred for _, preferred in wishes))
    for row in _offers(as_if_empty).rows_for(connection, traits):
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
