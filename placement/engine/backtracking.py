"""Depth-first search without recursion, so that its depth has no limit."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def assignments(count: int, options: Callable[[list[T]], Iterable[T]]) -> Iterator[list[T]]:
    """Every list of `count` items in which each is one of the `options` after those before it."""
    if not count:
        yield []
        return
    chosen: list[T] = []
    levels = [iter(options([]))]
    while levels:
        for option in levels[-1]:
            chosen[len(levels) - 1 :] = [option]
            if len(chosen) == count:
                yield list(chosen)
            else:
                levels.append(iter(options(list(chosen))))
                break
        else:
            levels.pop()
