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


def probe(source: sa.FromClause, *conditions: Condition, by: sa.Index | None = None) -> Condition:
    """Return the condition that some row of `source` meets the conditions.

    It is a correlated EXISTS subquery that stays one. `dialects.Probe` says why.
    """
    rows = sa.select(ONE).select_from(source).where(*conditions).correlate_except(source)
    return Probe((using(by, source, rows) if by is not None else rows).scalar_subquery())


def using(index: sa.Index, source: sa.FromClause, rows: sa.Select[Any]) -> sa.Select[Any]:
    """Return the SELECT with its index named to MariaDB and MySQL.

    Of two that begin alike they may take either, even if the rest of one rules out every row. And
    MySQL may take none, in a table that has just been filled.
    """
    return rows.with_hint(source, f"FORCE INDEX ({index.name})", "mysql")


def by_row(condition: Condition) -> Condition:
    """Return the condition in a form that no index serves, for a statement with a narrower key.

    A planner that misjudges it would lead each batch of keys through all the rows that meet it.
    """
    return sa.func.coalesce(condition, sa.false()) == sa.true()


class Lookup:
    """How a rule finds the rows of one provider or tree: by a probe. `sets` has the other way.

    They are the rows of the table of `key` in which that column equals `wanted`.
    """

    def has_row(self, key: Id, wanted: Id, *conditions: Condition) -> Condition:
        """Return the condition that one of those rows meets the conditions."""
        return probe(key.table, key == wanted, *conditions)

    def has_total(
        self, key: Id, wanted: Id, *conditions: Condition, total: Id, least: Amount
    ) -> Condition:
        """Return the condition that an aggregate of such rows comes to at least so much."""
        rows = sa.select(total).where(key == wanted, *conditions)
        return rows.correlate_except(key.table).scalar_subquery() >= least

    def within(self, table: sa.FromClause, root_id: Id) -> list[Condition]:
        """Return what a look-up of a provider's rows should also say of their tree.

        It follows from the provider. But with it, every index that a planner could take is narrow.
        """
        return [table.c.root_id == root_id]


PROBES = Lookup()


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


def sum_up_to(amount: sa.ColumnElement[int], most: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    """Return a SUM in which no row counts for more than `most`, so that it cannot overflow."""
    return sa.func.sum(sa.case((amount > most, most), else_=amount))


def allocated(inventory: sa.FromClause) -> sa.ScalarSelect[int]:
    """Return the sum of an inventory's allocations, which its `used` column should equal.

    Only checks use it, since no read sums allocations.
    """
    allocations = tables.allocations
    rows = sa.select(sa.func.coalesce(sa.func.sum(allocations.c.amount), 0)).where(
        allocations.c.provider_id == inventory.c.provider_id,
        allocations.c.resource_class == inventory.c.resource_class,
    )
    return using(tables.ALLOCATIONS_OF_INVENTORY, allocations, rows).scalar_subquery()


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

    def in_tree(self, root_id: Id, names: Collection[str], lookup: Lookup = PROBES) -> Condition:
        """Return the condition that some provider of the tree has one of `names`."""
        return lookup.has_row(self.table.c.root_id, root_id, self.among(names))

    def passes(
        self, provider_id: Id, root_id: Id, name_filter: NameFilter, lookup: Lookup = PROBES
    ) -> list[Condition]:
        """Return the conditions that the provider has what is required and nothing forbidden."""
        if not name_filter:
            return []
        own = self.table.c.provider_id, provider_id, *lookup.within(self.table, root_id)
        choices = list(dict.fromkeys(name_filter.required))
        singles = {name for choice in choices if len(choice) == 1 for name in choice}
        conditions = []
        if (count := len(singles)) > _MOST_SEPARATE_PROBES:
            held = self.among(singles)
            conditions.append(lookup.has_total(*own, held, total=sa.func.count(), least=count))
            choices = [choice for choice in choices if len(choice) > 1]
        conditions += [lookup.has_row(*own, self.among(choice)) for choice in choices]
        if name_filter.forbidden:
            conditions.append(~lookup.has_row(*own, self.among(name_filter.forbidden)))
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
    provider_id: Id, root_id: Id, group: Group, as_if_empty: bool = False, lookup: Lookup = PROBES
) -> list[Condition]:
    """Return the conditions that this one provider serves the whole group."""
    own = _inventory.c.provider_id, provider_id, *lookup.within(_inventory, root_id)
    supplies = (can_supply(_inventory, *resource, as_if_empty) for resource in group.resources)
    return [
        *([root_id == root_of(group.in_tree)] if group.in_tree else []),
        *AGGREGATES.passes(provider_id, root_id, group.aggregates, lookup),
        *TRAITS.passes(provider_id, root_id, group.traits, lookup),
        *(lookup.has_row(*own, each) for each in supplies),
    ]


def inventory_serves(
    inventory: sa.FromClause, group: Group, as_if_empty: bool, lookup: Lookup = PROBES
) -> list[Condition]:
    """Return the conditions that the inventory's provider serves the whole group.

    The inventory itself must supply the group's first class, which saves a subquery.
    """
    rest = group._replace(resources=group.resources[1:])
    return [
        can_supply(inventory, *group.resources[0], as_if_empty),
        *serves(inventory.c.provider_id, inventory.c.root_id, rest, as_if_empty, lookup),
    ]


def is_shared(resource_class: sa.ColumnElement[str]) -> Condition:
    """Return the condition that some sharing provider has this class."""
    is_such = _inventory.c.resource_class == resource_class, _inventory.c.sharing == sa.true()
    return probe(_inventory, *is_such, by=tables.SHARED_CLASSES)
