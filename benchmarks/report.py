"""Results as Markdown."""

from collections.abc import Sequence
from typing import TypeVar

from prettytable import PrettyTable, TableStyle

from benchmarks.client import BenchmarkError

T = TypeVar("T")
Row = dict[str, str | float]  # by the heading of its column


def sides(heading: str, values: Sequence[str | float]) -> Row:
    """Our value, and that of OpenStack Placement if there is one."""
    return dict(zip((heading, f"OpenStack {heading}"), values, strict=False))


def compared(heading: str, values: Sequence[float], *, more_is_faster: bool = False) -> Row:
    row = sides(heading, values)
    if len(values) > 1:
        larger, smaller = values if more_is_faster else reversed(values)
        row["times as fast"] = larger / smaller if smaller else "n/a"
    return row


def agreed(what: str, values: Sequence[T]) -> T:
    """Times compare only if both services gave the same answer."""
    if any(value != values[0] for value in values):
        raise BenchmarkError(f"{what}: we gave {values[0]}, and OpenStack Placement {values[1]}.")
    return values[0]


def markdown(rows: Sequence[Row]) -> str:
    table = PrettyTable(list(rows[0]))
    table.set_style(TableStyle.MARKDOWN)
    for heading, value in rows[0].items():
        table.align[heading] = "l" if isinstance(value, str) else "r"
    table.add_rows([[_cell(value) for value in row.values()] for row in rows])
    return table.get_string()


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.1f}" if isinstance(value, float) and value < 100 else f"{value:,.0f}"
