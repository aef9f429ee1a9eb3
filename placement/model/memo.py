"""Memoization that lasts as long as the value which a result follows from.

Schedulers send a few requests again and again, so most of what is worked out from one can be kept.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

Memo = dict[object, Any]
F = TypeVar("F", bound=Callable[..., Any])


class _HasMemo(Protocol):
    @property
    def memo(self) -> Memo: ...


def memoized(function: F) -> F:
    """Return the function, made to keep its last result in the `memo` of its first argument.

    That result is used again while the other arguments are equal, so no caller may change it.
    """

    @functools.wraps(function)
    def recall(owner: _HasMemo, *others: object) -> Any:
        known = owner.memo.get(function)
        if known is None or known[0] != others:
            known = owner.memo[function] = others, function(owner, *others)
        return known[1]

    return cast(F, recall)
