"""The source and the target of an import, with the count of the rows written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from placement.service.importing import bulk
from placement.service.importing.report import Report
from placement.service.importing.source import Source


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
