"""Reading a spreadsheet's CSV, which has a column for the hosts and one for each level."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from placement.cli.fleet_files.nodes import MAX_BYTES, InvalidLine
from placement.cli.topology_files import columns
from placement.cli.topology_files.entries import Entry, Path, expanded
from placement.model.errors import Invalid

_DELIMITERS = "\t;,"
_SAMPLED_ROWS = 100
_LAST_ROW = "end"
# If a sheet has several of these, the first counts.
_HOST_HEADINGS = [
    noun + ending
    for endings in (("", "s", "name", "names", "list"), ("id",))
    for noun in ("host", "node", "server", "machine", "fqdn", "name")
    for ending in endings
]
_NO_VALUE = re.compile(r"[-?]*|n/a|#[a-z/0]+[!?]?", re.I)  # the last as in #N/A and #REF!


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read(text: str, levels: Sequence[str]) -> tuple[Sequence[str], list[Entry]]:
    """Return the levels and the entries of a sheet. `levels` picks and orders its columns."""
    delimiter = max(_DELIMITERS, key=lambda each: _fitness(text, each))
    # A quote that is never closed takes in all that follows, and so this last row too.
    *written, last = _rows(f"{text}\n{_LAST_ROW}", delimiter)
    if last.cells != [_LAST_ROW]:
        raise InvalidLine(last.line, "a quote is opened and never closed.")
    header, rows = _table(written)
    headings = list(map(_heading, header.cells))
    host = _host_column(header)
    assert host is not None  # or it would be no header
    for row in rows:
        if any(row.cells[len(headings) :]):
            why = "it has more cells than the header. Put a list with commas in quotes."
            raise InvalidLine(row.line, why)
    chosen = [_column_of(each, header, host) for each in levels or _levels(header, rows, host)]
    names = [headings[n] for n in chosen]
    entries = [Entry(row.line, tuple(map(row.cell, chosen)), row.cell(host)) for row in rows]
    _check_cells(entries, [headings[host], *names])
    return names, entries


def _levels(header: _Row, rows: Sequence[_Row], host: int) -> list[str]:
    """Return the headings of the columns that are levels, from the widest down."""
    values: dict[str, list[str]] = {}
    for column, heading in enumerate(map(_heading, header.cells)):
        if column != host and any(cells := [row.cell(column) for row in rows]):
            values[heading] = cells
    if not values:
        raise InvalidLine(header.line, "no column beside the hosts' has any values.")
    if "" in values:
        why = "a column has values but no heading. Give it one, or pick the levels with --levels."
        raise InvalidLine(header.line, why)
    has_lists = any(expanded(row.cell(host), row.line)[1:] for row in rows if row.cell(host))
    try:
        return columns.levels_of(values, 0 if has_lists else len({row.cell(host) for row in rows}))
    except Invalid as error:
        raise InvalidLine(header.line, str(error)) from None


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Yield the rows that are not blank, each with its first line, and without stray spaces."""
    csv.field_size_limit(2 * MAX_BYTES)  # one cell may list a whole fleet
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    for written in reader:
        if any(cells := [" ".join(cell.split()) for cell in written]):
            yield _Row(line, cells)
        line = reader.line_num + 1


def _fitness(text: str, delimiter: str) -> int:
    """Return how many of the first rows the delimiter splits, from the header that it gives on."""
    rows = itertools.islice(_rows(text, delimiter), _SAMPLED_ROWS)
    table = itertools.dropwhile(lambda row: _host_column(row) is None, rows)
    return sum(len(row.cells) > 1 for row in table)


def _table(rows: Iterable[_Row]) -> tuple[_Row, list[_Row]]:
    """Return the header and the rows beneath it, without any title or repeat of the header."""
    header, body = None, list[_Row]()
    for row in rows:
        if not body and _host_column(row) is not None and (not header or _is_title(header, row)):
            header = row
        elif header and row.cells != header.cells:
            body.append(row)
    if not header:
        raise Invalid(
            "no line is a header such as host,block,rack, or has a SwitchName or a BlockName."
        )
    if not body:
        raise InvalidLine(header.line, "there are no hosts beneath this header.")
    return header, body


def _is_title(row: _Row, beneath: _Row) -> bool:
    """Return whether a row is a title above the header, or else the header above a `Server`."""
    is_narrower = sum(map(bool, row.cells)) < sum(map(bool, beneath.cells))
    has_level = any(columns.is_level_word(_heading(cell)) for cell in beneath.cells)
    return has_level or (is_narrower and not re.search("[0-9]", "".join(beneath.cells)))


def _heading(cell: str) -> str:
    """Return a heading as a level's name: `Rack ID` is rack_id."""
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def _host_column(row: _Row) -> int | None:
    """Return the column of the hosts, or None if the row is no header."""
    words = [_heading(cell).replace("_", "") for cell in row.cells]
    found = (words.index(each) for each in _HOST_HEADINGS if each in words)
    return next(found, None) if sum(map(bool, words)) > 1 else None


def _column_of(level: str, header: _Row, host: int) -> int:
    headings = {n: _heading(cell) for n, cell in enumerate(header.cells) if cell and n != host}
    found = [n for n, heading in headings.items() if heading == _heading(level)]
    if len(found) != 1:
        raise InvalidLine(
            header.line,
            f"{'more than one' if found else 'no'} column is called {level}. "
            f"Beside the hosts, there are: {', '.join(headings.values())}.",
        )
    return found[0]


def _check_cells(entries: Iterable[Entry], headings: Sequence[str]) -> None:
    """Refuse a cell without a value, and a domain whose name is typed in two cases."""
    spellings: dict[Path, Entry] = {}
    for entry in entries:
        cells = [entry.hosts, *entry.path]
        for at in (at for at, cell in enumerate(cells) if _NO_VALUE.fullmatch(cell)):
            advice = ", or leave the column out with --levels" if at and cells[2:] else ""
            raise InvalidLine(
                entry.line, f"its {headings[at]} is {cells[at] or 'empty'}. Fill it in{advice}."
            )
        for at, name in enumerate(entry.path):
            first = spellings.setdefault((*entry.path[:at], name.casefold()), entry)
            if first.path[at] != name:
                why = f"{name} is written {first.path[at]} on line {first.line}. Write both alike."
                raise InvalidLine(entry.line, why)
