"""Providers and what they have."""

from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime

from placement.model.errors import StaleProvider

Amounts = dict[str, int]  # by resource class
MAX_AMOUNT = 2**31 - 1
MAX_CAPACITY = 2**63 - 1
MAX_RATIO = 3.40282e38


def totals_of(allocations: Mapping[str, Amounts]) -> Counter[str]:
    """Return the sum of each class."""
    totals = Counter[str]()
    for amounts in allocations.values():
        totals.update(amounts)
    return totals


@dataclass(frozen=True, slots=True)
class Provider:
    id: int
    uuid: str
    name: str
    generation: int
    parent_uuid: str | None
    root_id: int
    root_uuid: str
    modified_at: datetime

    def require_generation(self, expected: int | None) -> None:
        """Raise StaleProvider unless `expected` is None or the provider's generation."""
        if expected is not None and expected != self.generation:
            raise StaleProvider(self.uuid, expected, self.generation)


@dataclass(frozen=True, slots=True)
class Inventory:
    total: int
    reserved: int = 0
    min_unit: int = 1
    max_unit: int = MAX_AMOUNT
    step_size: int = 1
    allocation_ratio: float = 1.0

    @property
    def capacity(self) -> int:
        return min(int((self.total - self.reserved) * self.allocation_ratio), MAX_CAPACITY)


INVENTORY_FIELDS = tuple(each.name for each in fields(Inventory))


@dataclass(frozen=True, slots=True)
class Inventories:
    """All of one provider's inventories, with what is used of each, by resource class."""

    generation: int
    by_class: dict[str, Inventory]
    used: dict[str, int]
    modified_at: dict[str, datetime]


@dataclass(frozen=True, slots=True)
class NameList:
    """One provider's traits, or its aggregates."""

    generation: int
    names: list[str]
    modified_at: datetime


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    """A resource class or a trait."""

    name: str
    modified_at: datetime


def in_single_precision(ratio: float) -> float:
    """Return the six digits of a ratio that OpenStack Placement keeps on MariaDB and MySQL."""
    return float(f"{array('f', [ratio])[0]:.6g}")
