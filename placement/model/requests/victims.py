"""The question and the answer of POST /schedule/victims."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from placement.model.requests.containers import Container


class Evictable(NamedTuple):
    """A workload that may be evicted. It need have no claim."""

    uuid: str
    frees: Mapping[str, int]  # of what the caller counts itself
    budgets: tuple[str, ...]
    is_required: bool


class Eviction(NamedTuple):
    """What may and must happen on one host."""

    candidates: Sequence[Evictable]  # the least valuable first
    short: Mapping[str, int]  # what the victims must free of what the caller counts
    most_violations: int
    earlier: Sequence[tuple[Container, ...]]  # pods that come first, before any victim has left


class Victims(NamedTuple):
    uuids: list[str]
    violations: int


def violations(budgets: Iterable[Collection[str]], allowed: Mapping[str, int]) -> int:
    """Return how many victims, given their budgets in turn, find one of those used up."""
    drawn, count = Counter[str](), 0
    for names in budgets:
        drawn.update(names)
        count += any(drawn[name] > allowed.get(name, 0) for name in names)
    return count
