"""Reading many ids as one text, which is much quicker than a row for each."""

import numpy as np
import orjson
import sqlalchemy as sa

from placement.db.sql.conditions import Id
from placement.db.sql.dialects import as_text
from placement.model.search.host_table import Ints


def listed(*columns: Id) -> sa.ColumnElement[str]:
    """Return an aggregate of the columns of all rows, with commas. The rows come in any order."""
    return sa.func.aggregate_strings(as_text(*columns, separator=","), ",")


def id_list(rows: sa.Subquery) -> sa.ScalarSelect[str]:
    """Return a subquery for the first column of the rows, with commas between them."""
    return sa.select(listed(rows.c[0])).scalar_subquery()


def ids_in(text: str | None) -> Ints:
    return np.fromstring(text or "", np.int64, sep=",")


def numbers_in(text: str | None) -> list[int]:
    """Return what `ids_in` does, as a list."""
    numbers: list[int] = orjson.loads(f"[{text or ''}]")
    return numbers
