"""One import in progress: its two databases, and the report of what it has done."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

import sqlalchemy as sa

from placement.db import tables
from placement.service.moving import bulk
from placement.service.moving.openstack_database import Source


class Repair(Enum):
    """A way in which the copy differs from the source, and what one case does to a row count."""

    EMPTY_CONSUMER = "Consumers dropped, as they hold nothing", tables.consumers, -1
    MISSING_CONSUMER = "Consumers created for allocations that had none", tables.consumers, 1
    MISSING_OWNER = "Consumers given the default for a lost project or user", tables.consumers, 0
    REPEATED_ALLOCATION = "Repeated allocations added together", tables.allocations, -1
    ORPHANED_INVENTORY = (
        "Inventories dropped, as the provider or class is gone",
        tables.inventories,
        -1,
    )
    ORPHANED_TRAIT = "Trait links dropped, as one end is gone", tables.provider_traits, -1
    ORPHANED_AGGREGATE = (
        "Aggregate links dropped, as one end is gone",
        tables.provider_aggregates,
        -1,
    )

    def __init__(self, description: str, table: sa.Table, row_change: int) -> None:
        self.description = description
        self.table = table
        self.row_change = row_change


@dataclass(slots=True)
class Report:
    rows: Counter[str] = field(default_factory=Counter)  # by table
    repairs: Counter[Repair] = field(default_factory=Counter)
    overfull_inventories: int = 0


@dataclass(frozen=True, slots=True)
class Transfer:
    source: Source
    target: sa.Connection
    on_rows: Callable[[sa.Table, int], None]
    report: Report = field(default_factory=Report)

    def write(self, table: sa.Table, columns: Sequence[str], rows: Iterable[bulk.Row]) -> None:
        """Insert the rows into the target in batches, counting each and telling `on_rows`."""
        for batch in bulk.batches(rows):
            bulk.insert(self.target, table, columns, batch)
            self.report.rows[table.name] += len(batch)
            self.on_rows(table, len(batch))
