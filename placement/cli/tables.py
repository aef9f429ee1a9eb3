"""A table format that fits the terminal, for rows that hold whole placements."""

import argparse
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from cliff.formatters.table import TableFormatter

from placement.cli.cells import Nested

_NARROWEST_VALUE = 16


class FittingTable(TableFormatter):
    """Prints the first of three layouts that fits, much as psql's `\\x auto` does.

    They are a line for each row; a line for each provider, without the empty columns; and a table
    of fields for each row.
    """

    def emit_list(
        self,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        rows, options = [list(row) for row in data], _with_width(parsed_args)
        if not rows or _width(column_names, rows) <= options.max_width:
            super().emit_list(column_names, rows, stdout, options)
            return
        kept = [
            at
            for at in range(len(column_names))
            if options.columns or any(r[at] != "" for r in rows)
        ]
        names, rows = [column_names[at] for at in kept], [[row[at] for at in kept] for row in rows]
        tall = [["\n".join(c.lines) if isinstance(c, Nested) else c for c in row] for row in rows]
        if _width(names, tall) <= options.max_width:
            super().emit_list(names, tall, stdout, options)
            return
        for row in rows:
            self.emit_one(names, row, stdout, options)

    def emit_one(
        self,
        column_names: Sequence[str],
        data: Sequence[Any],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        options = _with_width(parsed_args)
        room = options.max_width - _width(["Field", ""], [[name, ""] for name in column_names])
        values = [_wrapped(cell, max(room, _NARROWEST_VALUE)) for cell in data]
        super().emit_one(column_names, values, stdout, options)


def _with_width(options: argparse.Namespace) -> argparse.Namespace:
    width = options.max_width or shutil.get_terminal_size().columns
    return argparse.Namespace(**vars(options) | {"max_width": width})


def _width(names: Sequence[str], rows: Sequence[Sequence[object]]) -> int:
    """Return the width of a table, with its borders."""
    return 1 + sum(
        3 + max(len(line) for cell in column for line in str(cell).split("\n"))
        for column in zip(names, *rows, strict=True)
    )


def _wrapped(cell: object, width: int) -> object:
    if not isinstance(cell, str) or len(cell) <= width:
        return cell
    # Names are full of hyphens, and must stay whole to be copied.
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, cell.lines if isinstance(cell, Nested) else [cell]))
