"""Reading many ids as one text, which is much quicker than a row for each."""

import numpy as np
import sqlalchemy as sa

from placement.model.search.host_table import Ints


def id_list(rows: sa.Subquery) -> sa.ScalarSelect[str]:
    """Return a subquery for the first column of the rows, with commas between them."""
    return sa.select(
        sa.func.aggregate_strings(sa.cast(rows.c[0], sa.String), ",")
    ).scalar_subquery()


def ids_in(text: str | None) -> Ints:
    return np.fromstring(text or "", np.int64, sep=",")
