"""Converting our rows to those of OpenStack Placement, which refer to every name by an id."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql.availability import ROOTS_IN_MAINTENANCE
from placement.db.sql.dialects import NOW_MS
from placement.model.names import (
    COMPUTE_STATUS_DISABLED,
    CUSTOM_FPGA_CONTEXT,
    FPGA_CONTEXT,
)
from placement.model.search.trees import NO_TREE
from placement.service.moving import bulk
from placement.service.moving import openstack_tables as old
from placement.service.moving.bulk import timestamp, timestamps
from placement.service.moving.openstack_tables import INVENTORY_FIELDS, TIMESTAMPS
from placement.service.moving.problems import CopyStopped
from placement.service.moving.source import Source, parents_first

_consumers, _allocations = tables.consumers, tables.allocations
_states, _links = tables.provider_states, tables.provider_traits
# Every heartbeat runs out once the service is stopped, so the newest one stands for the clock.
_last_heartbeat = sa.select(sa.func.max(_states.alias("any").c.last_seen)).scalar_subquery()
IS_DOWN = _states.c.alive_until <= _last_heartbeat
_IS_STOPPED = ~_states.c.enabled | IS_DOWN
_OUT_OF_SERVICE = sa.select(_states.c.provider_id).where(_IS_STOPPED | _states.c.missing)
_inventory = tables.inventories.c
IS_WITHDRAWN = (_inventory.capacity == 0) & (
    _inventory.allocation_ratio * (_inventory.total - _inventory.reserved) >= 1
)
_STOPPED_ROOTS = sa.select(_states.c.provider_id).where(_states.c.is_root, _IS_STOPPED)
_MARKED = sa.select(_links.c.provider_id).where(_links.c.trait == COMPUTE_STATUS_DISABLED)


class Export:
    """One export in progress. Providers keep their ids, and the target numbers the other rows."""

    def __init__(
        self,
        source: Source,
        target: sa.Connection,
        theirs: Mapping[str, sa.Table],
        progress: bulk.Progress,
    ) -> None:
        self.source, self._theirs = source, theirs
        self.has_consumer_types = old.consumer_types.name in theirs
        # The clock is read once, so that every query agrees on which leases have run out.
        [self.now] = source.column(sa.select(NOW_MS))
        self.is_live = _consumers.c.expires_at.is_(None) | (_consumers.c.expires_at > self.now)
        closed = set(source.column(ROOTS_IN_MAINTENANCE)) - {NO_TREE}
        self._to_mark = closed.union(source.column(_STOPPED_ROOTS)) - set(source.column(_MARKED))
        self._expected = {
            old.providers.name: source.count(tables.providers),
            old.provider_traits.name: source.count(_links) + len(self._to_mark),
            old.provider_aggregates.name: source.count(tables.provider_aggregates),
            old.inventories.name: source.count(tables.inventories),
            old.consumers.name: source.count(_consumers, self.is_live),
            old.allocations.name: source.count(_allocations.join(_consumers), self.is_live),
        }
        self.writer = bulk.Writer(target, self._expected, progress)
        self._classes: dict[str, int] = {}
        self._out_of_service = closed.union(source.column(_OUT_OF_SERVICE))
        self._withheld_parts: set[int] = set()  # withheld by a provider other than their root
        self.closed: list[str] = []  # the inventories that it reserved wholly, as they are withheld

    def copy(self) -> None:
        self._copy_classes()
        self._copy_providers()
        self._copy_traits()
        self._copy_aggregates()
        self._copy_inventories()
        self._copy_consumers()
        self._copy_allocations()

    def compare(self) -> None:
        """Raise CopyStopped unless the target has the source's row counts and usage by class."""
        target = self.writer.target
        for name, expected in self._expected.items():
            if (found := bulk.count(target, self._theirs[name])) != expected:
                raise CopyStopped([f"The copy has {found} rows in {name}, not {expected}"])
        class_id = old.allocations.c.resource_class_id
        sums = sa.select(class_id, sa.func.sum(old.allocations.c.used)).group_by(class_id)
        copied = dict(map(tuple, target.execute(sums)))
        class_name = _allocations.c.resource_class
        usage = self._live_allocations(class_name, sa.func.sum(_allocations.c.amount))
        for name, used in list(self.source.rows(usage.group_by(class_name))):
            if (held := copied.get(self._classes[name])) != used:
                raise CopyStopped([f"The source has {used} {name} in use, but the copy {held}"])

    def inventories_of(self, resource_class: str) -> int:
        inventories = tables.inventories
        return self.source.count(inventories, inventories.c.resource_class == resource_class)

    def _copy_classes(self) -> None:
        dated = self._catalog(tables.resource_classes)
        fpga_context = dated.pop(FPGA_CONTEXT)
        if self.inventories_of(FPGA_CONTEXT):
            if self.inventories_of(CUSTOM_FPGA_CONTEXT):
                clash = (
                    f"{FPGA_CONTEXT} would become {CUSTOM_FPGA_CONTEXT}, which has inventories "
                    "of its own. Give those another class"
                )
                raise CopyStopped([clash])
            dated.setdefault(CUSTOM_FPGA_CONTEXT, fpga_context)
        self._classes = self._store_names(
            old.resource_classes, dated, old.STANDARD_CLASS_IDS, old.FIRST_CUSTOM_CLASS_ID
        )
        if CUSTOM_FPGA_CONTEXT in self._classes:
            self._classes[FPGA_CONTEXT] = self._classes[CUSTOM_FPGA_CONTEXT]

    def _copy_providers(self) -> None:
        columns = "id", "uuid", "name", "generation", "root_id", "parent_id", *TIMESTAMPS
        query = sa.select(*tables.providers.c[columns]).order_by(tables.providers.c.id)
        ordered, _ = parents_first(self.source.rows(query), "parent_id")
        for row in ordered:
            is_part = row.parent_id is not None and row.id in self._out_of_service
            if is_part or row.parent_id in self._withheld_parts:
                self._withheld_parts.add(row.id)
        self._write(
            old.providers,
            (*columns[:4], "root_provider_id", "parent_provider_id", *TIMESTAMPS),
            ((*row, *timestamps(created, updated)) for *row, created, updated in ordered),
        )

    def _copy_traits(self) -> None:
        ids = self._store_names(old.traits, self._catalog(tables.traits))
        links = itertools.chain(
            self.source.rows(sa.select(*_links.c["provider_id", "trait"])),
            ((provider_id, COMPUTE_STATUS_DISABLED) for provider_id in sorted(self._to_mark)),
        )
        self._write(
            old.provider_traits,
            ("resource_provider_id", "trait_id"),
            ((provider_id, ids[name]) for provider_id, name in links),
        )

    def _copy_aggregates(self) -> None:
        members = tables.provider_aggregates
        ids = self._store_names(old.aggregates, self._distinct(members.c.aggregate))
        links = self.source.rows(sa.select(*members.c["provider_id", "aggregate"]))
        self._write(
            old.provider_aggregates,
            ("resource_provider_id", "aggregate_id"),
            ((provider_id, ids[uuid]) for provider_id, uuid in links),
        )

    def _copy_inventories(self) -> None:
        def converted(row: Any) -> bulk.Row:
            fields = {name: getattr(row, name) for name in INVENTORY_FIELDS}
            # A forbidden trait keeps requests off a host, but not off its parts or what it shares.
            is_withheld = row.provider_id in self._withheld_parts or (
                row.sharing and row.root_id in self._out_of_service
            )
            if is_withheld and row.capacity:
                self.closed.append(f"{row.name}: {row.resource_class}, reserved was {row.reserved}")
            if is_withheld or row.is_withdrawn:
                fields["reserved"] = row.total
            times = timestamps(row.created_at, row.updated_at)
            return row.provider_id, self._classes[row.resource_class], *fields.values(), *times

        query = sa.select(
            tables.inventories, tables.providers.c.name, IS_WITHDRAWN.label("is_withdrawn")
        ).join_from(tables.inventories, tables.providers)
        rows = self.source.rows(query)
        self._write(old.inventories, old.inventories.c.keys(), map(converted, rows))

    def _copy_consumers(self) -> None:
        projects = self._store_names(old.projects, self._distinct(_consumers.c.project_id))
        users = self._store_names(old.users, self._distinct(_consumers.c.user_id))
        columns = ["uuid", "generation", "project_id", "user_id", *TIMESTAMPS]
        query = sa.select(*_consumers.c[*columns, "consumer_type"]).where(self.is_live)
        types = {}
        if self.has_consumer_types:
            types = self._store_names(
                old.consumer_types, self._distinct(_consumers.c.consumer_type)
            )
            columns.append("consumer_type_id")

        def converted(row: Any) -> bulk.Row:
            uuid, generation, project, user, created, updated, type_name = row
            times, type_id = timestamps(created, updated), types.get(type_name)
            return (uuid, generation, projects[project], users[user], *times, type_id)[
                : len(columns)
            ]

        rows = self.source.rows(query.order_by(_consumers.c.uuid))
        self._write(old.consumers, columns, map(converted, rows))

    def _copy_allocations(self) -> None:
        claim = _allocations.c["provider_id", "resource_class", "amount", "created_at"]
        rows = self.source.rows(self._live_allocations(_consumers.c.uuid, *claim))
        self._write(
            old.allocations,
            old.allocations.c.keys(),
            (
                (uuid, provider_id, self._classes[name], amount, timestamp(created))
                for uuid, provider_id, name, amount, created in rows
            ),
        )

    def _live_allocations(self, *columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
        return sa.select(*columns).join_from(_allocations, _consumers).where(self.is_live)

    def _catalog(self, table: sa.Table) -> dict[str, bulk.Row]:
        """Return the timestamps of each class or trait, by name."""
        query = sa.select(*table.c["name", "created_at", "renamed_at"]).order_by(table.c.id)
        return {name: timestamps(*times) for name, *times in self.source.rows(query)}

    def _distinct(self, column: sa.Column[Any]) -> dict[str, bulk.Row]:
        """Return the column's values as `_catalog` would, all created now."""
        names = self.source.column(sa.select(column).where(column.is_not(None)).distinct())
        return dict.fromkeys(names, timestamps(None, None))

    def _store_names(
        self,
        table: sa.TableClause,
        dated: Mapping[str, bulk.Row],
        fixed_ids: Mapping[str, int] | None = None,
        first_id: int = 1,
    ) -> dict[str, int]:
        """Add the names that a table of (id, name) lacks, and return the ids of all, by name.

        OpenStack Placement stores the standard names when it first starts, so it may have some.
        """
        id_column, name_column, *_ = table.c
        ids = dict(map(tuple, self.writer.target.execute(sa.select(name_column, id_column))))
        free = itertools.count(max(first_id, max(ids.values(), default=0) + 1))
        fixed = fixed_ids or {}
        new = {
            name: fixed[name] if name in fixed else next(free) for name in dated if name not in ids
        }
        rows = ((id_, name, *dated[name]) for name, id_ in new.items())
        self._write(table, ("id", name_column.name, *TIMESTAMPS), rows)
        return ids | new

    def _write(
        self, table: sa.TableClause, columns: Sequence[str], rows: Iterable[bulk.Row]
    ) -> None:
        self.writer.write(self._theirs[table.name], columns, rows)
