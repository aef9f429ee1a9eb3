"""One import in progress: its two databases, and the report of what it has done."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from uuid import uuid4

import sqlalchemy as sa

from placement.db import tables
from placement.model.names import canonical_uuid
from placement.service.moving import bulk
from placement.service.moving.source import Source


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
    traits: list[str] = field(default_factory=list)  # all that the source has
    source_change: str | None = None


@dataclass(frozen=True, slots=True)
class Transfer:
    """The copy goes on past a problem, with a stand-in for the bad value, to find the others.

    A copy with any problem is rolled back.
    """

    source: Source
    has_consumer_types: bool
    writer: bulk.Writer
    report: Report
    problems: list[str] = field(default_factory=list)
    stand_ins: dict[str, str] = field(default_factory=dict)  # the source's text, by its stand-in

    def storable(self, text: str, what: str) -> str:
        """Return the text, or a stand-in if the target cannot store it."""
        if "\0" in text and self.writer.target.dialect.name == "postgresql":
            return self.stand_in(text, f"The {what} {text!r} has a NUL, which PostgreSQL refuses")
        return text

    def stand_in(self, text: str, problem: str) -> str:
        """Note the problem with `text`, and return a random uuid to store in its place."""
        self.problems.append(problem)
        self.stand_ins[uuid := str(uuid4())] = text
        return uuid

    def uuid_of(self, table: sa.Table, id_: int) -> str | None:
        """Return the uuid of a row that has been copied, for a message about the source."""
        uuid: str | None = self.writer.target.scalar(
            sa.select(table.c.uuid).where(table.c.id == id_)
        )
        return uuid and self.stand_ins.get(uuid, uuid)


class Uuids:
    """Gives the uuids of one kind of thing their canonical spelling, and keeps them distinct."""

    def __init__(self, transfer: Transfer, kind: str) -> None:
        self._transfer, self._kind = transfer, kind
        self._spellings: dict[str, str] = {}

    def add(self, spelling: str) -> str:
        """Return the canonical spelling, or a stand-in if it is no uuid or came before."""
        uuid = canonical_uuid(spelling)
        if uuid is None:
            return self._transfer.stand_in(
                spelling, f"The source's {self._kind} {spelling!r} is not named by a uuid"
            )
        if uuid in self._spellings:
            return self._transfer.stand_in(
                spelling,
                f"The source's {self._kind}s {self._spellings[uuid]} and {spelling} "
                "have the same uuid in two spellings",
            )
        # Nearly always the two are equal, and then one string in memory serves as both.
        self._spellings[spelling if spelling == uuid else uuid] = spelling
        return uuid
