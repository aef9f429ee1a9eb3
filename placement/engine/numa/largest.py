"""The most of one class that one group could take without leaving a cell."""

from collections import defaultdict
from collections.abc import Iterable

from placement.engine.numa.hosts import Source
from placement.model.providers import MAX_AMOUNT
from placement.model.scheduling import NEVER_SPLIT
from placement.model.trees import Node


def largest_on_one_cell(resource_class: str, sources: Iterable[Source]) -> int:
    gifts = [(source.cell, source.sizes[-1]) for source in sources if source.sizes]
    if resource_class in NEVER_SPLIT:
        return max((most for _, most in gifts), default=0)
    by_cell: dict[Node | None, int] = defaultdict(int)
    for cell, most in gifts:
        by_cell[cell] += most
    anywhere = by_cell.pop(None, 0)
    return min(anywhere + max(by_cell.values(), default=0), MAX_AMOUNT)
