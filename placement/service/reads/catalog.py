"""The two catalogs of names: resource classes and traits."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.model import names
from placement.model.errors import NameNotFound, UnknownName
from placement.model.fleet.providers import CatalogEntry
from placement.model.requests.queries import CandidateQuery
from placement.model.requests.scheduling import ScheduleRequest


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


def find(
    connection: sa.Connection,
    catalog: Catalog,
    *,
    among: Collection[str] | None = None,
    prefix: str = "",
    used: bool | None = None,
) -> list[CatalogEntry]:
    """Return the entries that match every given filter, in the order in which they were added."""
    table = catalog.table
    modified_at = sa.func.coalesce(table.c.renamed_at, table.c.created_at)
    statement = sa.select(table.c.name, modified_at).order_by(table.c.id)
    if among is not None:
        statement = statement.where(table.c.name.in_(sorted(among)))
    if prefix:
        # Not LIKE, which ignores case on SQLite.
        statement = statement.where(sa.func.substr(table.c.name, 1, len(prefix)) == prefix)
    if used is not None:
        is_used = catalog.is_used(table.c.name)
        statement = statement.where(is_used if used else ~is_used)
    return [CatalogEntry(*row) for row in connection.execute(statement).all()]


def get(connection: sa.Connection, catalog: Catalog, name: str) -> CatalogEntry:
    found = find(connection, catalog, among=[name])
    if not found:
        raise NameNotFound(catalog.noun, [name])
    return found[0]
