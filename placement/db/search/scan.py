"""Pages of the trees that a candidates query searches.

While the search finds candidates in enough of them, trees are passed on unasked: a cached tree is
judged more quickly in memory than in SQL. Once few give any, the host filters sift the rest first,
so that trees which cannot serve are not loaded.
"""

from collections.abc import Callable, Iterator

import numpy as np

from placement.db.search.view import FleetView
from placement.model.search.host_table import Mask
from placement.model.search.trees import Tree

_SPARE_TREES = 4  # since a few trees give nothing
_FIRST_PAGE, _LARGEST_PAGE = 256, 5000
_FEW = 8  # fewer than one candidate from this many trees
_SAMPLE = 32  # trees, before that is judged


def pages(
    view: FleetView, hosts: Mask, missing: Callable[[], int], *, shuffled: bool
) -> Iterator[dict[int, Tree]]:
    """Yield pages of the offered trees among `hosts`, until `missing()` is 0 or none is left.

    `missing` returns how many more candidates the caller wants. With the rate at which earlier
    pages gave them, that sets a page's size. Trees come in the order of their ids, or `shuffled`.
    """
    rows = np.flatnonzero(hosts & view.offered())
    if shuffled:
        np.random.default_rng().shuffle(rows)
    wanted, seen, is_sifting = missing(), 0, False
    while len(rows) and missing():
        found = wanted - missing()
        if not is_sifting and _gives_too_few(seen, found):
            rows, is_sifting = rows[view.with_labels(hosts)[rows]], True
        expected = (missing() + _SPARE_TREES) * (seen + 1) // (found + 1)
        size = min(expected, _LARGEST_PAGE, max(_FIRST_PAGE, _FEW * seen))
        page, rows = rows[:size], rows[size:]
        seen += len(page)
        if is_sifting:
            page = page[view.pass_filters(page)]
        yield view.load(view.table.root_ids[page])


def _gives_too_few(trees: int, candidates: int) -> bool:
    return trees >= _SAMPLE and candidates * _FEW < trees
