"""Results as Markdown."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from prettytable import PrettyTable, TableStyle

from benchmarks.client import BenchmarkError

T = TypeVar("T")
Row = dict[str, str | float]  # by the heading of its column

PAGE = "performance.md"


def sides(heading: str, values: Sequence[str | float]) -> Row:
    """Our value, and that of OpenStack Placement if there is one."""
    return dict(zip((heading, f"OpenStack {heading}"), values, strict=False))


def compared(heading: str, values: Sequence[float], *, more_is_faster: bool = False) -> Row:
    row = sides(heading, values)
    if len(values) > 1:
        larger, smaller = values if more_is_faster else reversed(values)
        row["Times as fast"] = larger / smaller if smaller else "n/a"
    return row


def agreed(what: str, values: Sequence[T]) -> T:
    """Times compare only if both services gave the same answer."""
    if any(value != values[0] for value in values):
        raise BenchmarkError(f"{what}: we gave {values[0]}, and OpenStack Placement {values[1]}.")
    return values[0]


def side_by_side(heading: str, columns: Mapping[str, Row]) -> list[Row]:
    """Return the rows of a table that is given as columns, each by the labels of its rows."""
    rows: dict[str, Row] = {}
    for name, column in columns.items():
        for label, value in column.items():
            rows.setdefault(label, {heading: label})[name] = value
    return list(rows.values())


def markdown(rows: Sequence[Row]) -> str:
    """Return the table. A row that lacks a column has an empty cell."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    table = PrettyTable(headings)
    table.set_style(TableStyle.MARKDOWN)
    for heading in headings:
        table.align[heading] = (
            "l" if all(isinstance(e.get(heading, ""), str) for e in rows) else "r"
        )
    table.add_rows([[_cell(row.get(heading, "")) for heading in headings] for row in rows])
    return table.get_string()


def replace_table(page: Path, name: str, table: str) -> None:
    """Put `table` in place of the one that follows the line `<!-- name -->`."""
    mark = f"<!-- {name} -->\n"
    old = re.compile(rf"^{re.escape(mark)}(\|.*\n)*", re.MULTILINE)
    text, found = old.subn(lambda _: f"{mark}{table}\n", page.read_text())
    if not found:
        raise BenchmarkError(f"{page} has no line {mark.strip()}, to put the table under.")
    page.write_text(text)


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.1f}" if isinstance(value, float) and value < 9.95 else f"{value:,.0f}"
