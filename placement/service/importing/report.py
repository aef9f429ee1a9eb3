"""What an import did."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

import sqlalchemy as sa

from placement.db import tables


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
