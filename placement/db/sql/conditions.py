"""The rules of eligibility as SQL, each written once.

Every function builds an expression and runs nothing. With `as_if_empty`, a condition asks about the
fleet as if nothing were allocated or booked.
"""

import functools
import operator
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql.dialects import Probe
from placement.model.requests.queries import Group, NameFilter

Condition = sa.ColumnElement[bool]
Id = sa.ColumnElement[Any]
Amount = int | sa.ColumnElement[int]

ONE: sa.ColumnElement[int] = sa.literal_column("1", sa.Integer)
ZERO: sa.ColumnElement[int] = sa.literal_column("0", sa.Integer)
_MOST_SEPARATE_PROBES = 3


def probe(source: sa.FromClause, *conditions: Condition) -> Condition:
    """Return the condition that some row of `source` meets the conditions.

    It is a correlated EXISTS subquery that stays one. `dialects.Probe` says why.
    """
    rows = sa.select(ONE).select_from(source).where(*conditions).correlate_except(source)
    return Probe(rows.scalar_subquery())


def modified_at(table: sa.Table) -> sa.ColumnElement[Any]:
    return sa.func.coalesce(table.c.updated_at, table.c.created_at)


def among(column: sa.ColumnElement[str], names: Collection[str]) -> Condition:
    """Return the condition that the column equals one of `names`."""
    # A parameter for each name, so that the statement's text is final once it is compiled.
    values = [sa.literal(name, sa.String) for name in sorted(names)]
    return column == values[0] if len(values) == 1 else column.in_(values)


def as_bigint(amount: Amount) -> sa.ColumnElement[int]:
    """Return an amount as an expression: a 64-bit parameter for a number."""
    return sa.literal(amount, sa.BigInteger) if isinstance(amount, int) else amount


def sum_of(amounts: Counter[int]) -> sa.ColumnElement[int]:
    """Return the sum of the amounts, each as many times as it is counted."""
    return functools.reduce(operator.add, (as_bigint(amount) * n for amount, n in amounts.items()))


def free(inventory: sa.FromClause, *, as_if_empty: bool = False) -> sa.ColumnElement[int]:
    """Return what is neither allocated nor booked. It is negative if the inventory is overfull."""
    own = inventory.c
    return own.capacity if as_if_empty else own.capacity - own.used - own.held


def allocated(inventory: sa.FromClause) -> sa.ScalarSelect[int]:
    """Return the sum of an inventory's allocations, which its `used` column should equal.

    Only checks use it, since no read sums allocations.
    """
    allocations = tables.allocations
    return (
        sa.select(sa.func.coalesce(sa.func.sum(allocations.c.amount), 0))
        .where(
            allocations.c.provider_id == inventory.c.provider_id,
            allocations.c.resource_class == inventory.c.resource_class,
        )
        .scalar_subquery()
    )


def within_capacity(
    inventory: sa.FromClause, amount: Amount, *, as_if_empty: bool = False
) -> Condition:
    return as_bigint(amount) <= free(inventory, as_if_empty=as_if_empty)


def has_room(inventory: sa.FromClause, amount: Amount, *, as_if_empty: bool = False) -> Condition:
    """Return the condition that `amount` is free in the inventory, and meets its unit rules."""
    amount = as_bigint(amount)
    return sa.and_(
        within_capacity(inventory, amount, as_if_empty=as_if_empty),
        amount.between(inventory.c.min_unit, inventory.c.max_unit),
        amount % inventory.c.step_size == ZERO,
    )


def can_supply(
    inventory: sa.FromClause, resource_class: str, amount: int, as_if_empty: bool
) -> Condition:
    """Return the condition that the inventory is of this class, and has room for `amount`."""
    return sa.and_(
        inventory.c.resource_class == resource_class,
        has_room(inventory, amount, as_if_empty=as_if_empty),
    )


@dataclass(frozen=True, eq=False)
class LabelTable:
    """Conditions on providers' labels. A label is a trait or an aggregate: both are asked alike."""

    table: sa.FromClause
    name: sa.ColumnElement[str]

    def among(self, names: Collection[str]) -> Condition:
        return among(self.name, names)

    def on_provider(self, provider_id: Id, names: Collection[str]) -> Condition:
        """Return the condition that the provider has one of `names`."""
        return probe(self.table, self.table.c.provider_id == provider_id, self.among(names))

    def in_tree(self, root_id: Id, names: Collection[str]) -> Condition:
        """Return the condition that some provider of the tree has one of `names`."""
        return probe(self.table, self.table.c.root_id == root_id, self.among(names))

    def all_on_provider(self, provider_id: Id, names: Collection[str]) -> Condition:
        """Return the condition that the provider has all of `names`, as one count."""
        held = sa.select(sa.func.count()).where(
            self.table.c.provider_id == provider_id, self.among(names)
        )
        return held.correlate_except(self.table).scalar_subquery() == len(names)

    def passes(self, provider_id: Id, name_filter: NameFilter) -> list[Condition]:
        """Return the conditions that the provider has what is required and nothing forbidden."""
        choices = list(dict.fromkeys(name_filter.required))
        singles = {name for choice in choices if len(choice) == 1 for name in choice}
        conditions = []
        if len(singles) > _MOST_SEPARATE_PROBES:
            conditions.append(self.all_on_provider(provider_id, singles))
            choices = [choice for choice in choices if len(choice) > 1]
        conditions += [self.on_provider(provider_id, choice) for choice in choices]
        if name_filter.forbidden:
            conditions.append(~self.on_provider(provider_id, name_filter.forbidden))
        return conditions


_trait = tables.provider_traits.alias("trait")
_membership = tables.provider_aggregates.alias("membership")
TRAITS = LabelTable(_trait, _trait.c.trait)
AGGREGATES = LabelTable(_membership, _membership.c.aggregate)

_inventory = tables.inventories.alias("also")
_named = tables.providers.alias("named")


def root_of(provider_uuid: str | sa.BindParameter[str]) -> Id:
    """Return a subquery for the id of the provider's root. It is NULL for an unknown uuid."""
    return sa.select(_named.c.root_id).where(_named.c.uuid == provider_uuid).scalar_subquery()


def serves(
    provider_id: Id, root_id: Id, group: Group, as_if_empty: bool = False
) -> list[Condition]:
    """Return the conditions that this one provider serves the whole group."""
    return [
        *([root_id == root_of(group.in_tree)] if group.in_tree else []),
        *AGGREGATES.passes(provider_id, group.aggregates),
        *TRAITS.passes(provider_id, group.traits),
        *(
            probe(
                _inventory,
                _inventory.c.provider_id == provider_id,
                can_supply(_inventory, name, amount, as_if_empty),
            )
            for name, amount in group.resources
        ),
    ]


def inventory_serves(inventory: sa.FromClause, group: Group, as_if_empty: bool) -> list[Condition]:
    """Return the conditions that the inventory's provider serves the whole group.

    The inventory itself must supply the group's first class, which saves a subquery.
    """
    rest = group._replace(resources=group.resources[1:])
    return [
        can_supply(inventory, *group.resources[0], as_if_empty),
        *serves(inventory.c.provider_id, inventory.c.root_id, rest, as_if_empty),
    ]


def is_shared(resource_class: sa.ColumnElement[str]) -> Condition:
    """Return the condition that some sharing provider has this class."""
    return probe(
        _inventory, _inventory.c.resource_class == resource_class, _inventory.c.sharing == sa.true()
    )
