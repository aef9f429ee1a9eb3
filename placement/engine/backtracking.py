"""Backtracking: depth-first search with an explicit stack, so that its depth has no limit."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def assignments(count: int, options: Callable[[list[T]], Iterable[T]]) -> Iterator[list[T]]:
    """Yield every list of `count` items that `options` allows, lazily.

    `options` is given the items chosen so far, and returns those that may come next.
    """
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
