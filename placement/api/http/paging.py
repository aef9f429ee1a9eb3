"""Pagination by `limit` and `marker` (keyset pagination)."""

from collections.abc import Callable, Sequence
from typing import TypeVar
from urllib.parse import quote, urlencode

from placement.api.http import grammar
from placement.api.http.call import Call
from placement.api.http.parameters import Parameter, Query
from placement.model.errors import Invalid

T = TypeVar("T")

DEFAULT_SIZE, _MAX_SIZE = 100, 1000
LIMIT = Parameter(
    "limit", f"The size of a page: {DEFAULT_SIZE} unless set, {_MAX_SIZE} at most.", "50"
)
PARAMETERS = (
    LIMIT,
    Parameter(
        "marker", "Where the last page ended. Follow `next` and there is no need to set it.", "7"
    ),
)


def size(query: Query, key: str = "limit") -> int:
    """Return the page size that the query asks for."""
    text = query.last(key)
    requested = DEFAULT_SIZE if text is None else grammar.positive_int(key, text)
    if requested > _MAX_SIZE:
        raise Invalid(f"{key}: a page holds at most {_MAX_SIZE}. Ask for the next page for more.")
    return requested


def split(
    call: Call, found: Sequence[T], page_size: int, marker_of: Callable[[T], object]
) -> tuple[Sequence[T], str | None]:
    """Return the page, and the link to the next page or None.

    The caller fetches one item more than `page_size`, which shows whether there is a next page.
    """
    page = found[:page_size]
    if len(found) <= page_size:
        return page, None
    kept = [(key, value) for key, value in call.request.args.items(multi=True) if key != "marker"]
    query = urlencode([*kept, ("marker", marker_of(page[-1]))])
    return page, f"{call.href(quote(call.request.path))}?{query}"
