"""The routes that read whole trees and the whole fleet, and retire a host."""

from collections.abc import Iterable, Iterator
from typing import Any, cast
from urllib.parse import quote

from placement.client import shapes
from placement.client.core import Core, path

_PAGE_SIZE = 1000
# By default gunicorn refuses a request line of over 4,094 bytes, and the paging marker needs room.
_MAX_NAMES_LENGTH = 1500


class FleetRoutes(Core):
    def trees(
        self,
        names: Iterable[str] = (),
        in_tree: str | None = None,
        pool: str | None = None,
        search: str | None = None,
        *,
        domain: str | None = None,
        page_size: int = _PAGE_SIZE,
    ) -> Iterator[shapes.Tree]:
        """Return an iterator over the trees that pass every filter, in the order of their names.

        `names` are those of roots. Without any, every tree is included.
        """
        return self._trees(
            "/trees", names, page_size, in_tree=in_tree, pool=pool, search=search, domain=domain
        )

    def tree_summaries(
        self,
        names: Iterable[str] = (),
        in_tree: str | None = None,
        pool: str | None = None,
        search: str | None = None,
        *,
        domain: str | None = None,
        page_size: int = _PAGE_SIZE,
    ) -> Iterator[shapes.TreeSummary]:
        """Return the same trees as `trees`, each with its totals instead of its providers."""
        address = "/trees/summary"
        return self._trees(
            address, names, page_size, in_tree=in_tree, pool=pool, search=search, domain=domain
        )

    def fleet_usage(self, *, domain: str | None = None) -> list[shapes.PoolUsage]:
        """Return the fleet's or a domain's capacity and usage, in a row for each pool and class."""
        answer = self.request("GET", "/fleet/usage", query={"domain": domain})
        return cast(list[shapes.PoolUsage], answer["usage"])

    def retire(self, uuid: str, force: bool = False) -> shapes.Retirement:
        """Delete a whole tree, and return what was removed.

        If any of it is claimed or booked, it raises Conflict, or with `force` frees that.
        """
        query = {"force": "true" if force else None}
        # It is not retried, since a second attempt could not tell what the first had released.
        answer = self.request("DELETE", path("trees", uuid), query=query, repeatable=False)
        return cast(shapes.Retirement, answer)

    def _trees(
        self, address: str, names: Iterable[str], page_size: int, **filters: str | None
    ) -> Iterator[Any]:
        for some in _in_batches(names):
            yield from self.pages(address, "trees", {**filters, "name": some, "limit": page_size})


def _in_batches(names: Iterable[str]) -> Iterator[list[str]]:
    """Yield the sorted names in batches that fit a request line. No names give one empty batch."""
    batch: list[str] = []
    room = _MAX_NAMES_LENGTH
    for name in sorted({names} if isinstance(names, str) else set(names)):
        length = len("&name=") + len(quote(name, safe="", errors="replace"))
        if batch and length > room:
            yield batch
            batch, room = [], _MAX_NAMES_LENGTH
        batch.append(name)
        room -= length
    yield batch
