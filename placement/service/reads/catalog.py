"""The two catalogs of names: resource classes and traits."""

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.long_lists import LongList
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.model import names
from placement.model.errors import NameNotFound, UnknownName
from placement.model.fleet.providers import CatalogEntry
from placement.model.requests.queries import CandidateQuery
from placement.model.requests.scheduling import ScheduleRequest

T = TypeVar("T")


@dataclass(frozen=True)
class Catalog:
    """One table of names, with the column in which providers use them."""

    noun: str
    table: sa.Table
    standard: frozenset[str]
    used_in: sa.Column[str]
    lookup: sa.Executable

    @classmethod
    def of(
        cls, noun: str, table: sa.Table, standard: Iterable[str], used_in: sa.Column[str]
    ) -> "Catalog":
        lookup = sa.select(table.c.name).where(table.c.name.in_(KEYS))
        return cls(noun, table, frozenset(standard), used_in, lookup)

    def is_used(self, name: str | sa.ColumnElement[str]) -> conditions.Condition:
        """Return the condition that some provider uses the name."""
        return conditions.probe(self.used_in.table, self.used_in == name)


CLASSES = Catalog.of(
    "resource class",
    tables.resource_classes,
    names.STANDARD_CLASSES,
    tables.inventories.c.resource_class,
)
TRAITS = Catalog.of("trait", tables.traits, names.STANDARD_TRAITS, tables.provider_traits.c.trait)


def require_known(connection: sa.Connection, catalog: Catalog, given: Iterable[str]) -> None:
    """Raise UnknownName unless every given name is standard or stored."""
    unknown = set(given) - catalog.standard
    unknown -= {name for (name,) in rows_for(connection, catalog.lookup, sorted(unknown))}
    if unknown:
        raise UnknownName(catalog.noun, unknown)


def require_known_in(connection: sa.Connection, query: CandidateQuery | ScheduleRequest) -> None:
    """Raise UnknownName unless every trait and class that the query names exists."""
    require_known(connection, TRAITS, query.traits)
    require_known(connection, CLASSES, query.classes)


def list_entries(
    connection: sa.Connection,
    catalog: Catalog,
    take: Callable[[Iterable[list[CatalogEntry]]], T],
    *,
    among: Collection[str] | None = None,
    prefix: str = "",
    used: bool | None = None,
) -> T:
    """Return what `take` makes of the entries that match, in batches and the oldest first."""
    table = catalog.table
    statement = every = _entries(table)
    if among is not None:
        statement = statement.where(table.c.name.in_(sorted(among)))
    if prefix:
        # Not LIKE, which ignores case on SQLite.
        statement = statement.where(sa.func.substr(table.c.name, 1, len(prefix)) == prefix)
    if used is not None:
        is_used = catalog.is_used(table.c.name)
        statement = statement.where(is_used if used else ~is_used)
    return LongList(statement, table.c.id, every).read(connection, {}, _oldest_first, take)


def find(connection: sa.Connection, catalog: Catalog, name: str) -> CatalogEntry | None:
    named = _entries(catalog.table).where(catalog.table.c.name == name)
    row: Any = connection.execute(named).first()
    return CatalogEntry(name, row[2]) if row else None


def get(connection: sa.Connection, catalog: Catalog, name: str) -> CatalogEntry:
    if found := find(connection, catalog, name):
        return found
    raise NameNotFound(catalog.noun, [name])


def _entries(table: sa.Table) -> sa.Select[Any]:
    modified_at = sa.func.coalesce(table.c.renamed_at, table.c.created_at)
    return sa.select(table.c.id, table.c.name, modified_at)


def _oldest_first(rows: Sequence[Any]) -> list[CatalogEntry]:
    return [CatalogEntry(name, at) for _, name, at in sorted(rows, key=operator.itemgetter(0))]
