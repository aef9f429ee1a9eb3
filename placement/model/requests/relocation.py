"""What a consumer's present place asks of its next one, beside its request."""

from typing import NamedTuple

Held = frozenset[tuple[str, str, int]]  # each a provider's uuid, a class and an amount


class Piece(NamedTuple):
    """One allocation of a consumer that moves like for like. A group of the request has it."""

    group: str
    share: int | None  # the number of its NUMA node among the consumer's, if it lies on one
    traits: frozenset[str]  # of the provider that it leaves
    stays_on: str | None  # the uuid of a sharing provider


class Relocation(NamedTuple):
    leaves: frozenset[int] = frozenset()  # the root id of its host, unless it stays there
    exact: Held = frozenset()  # which the layout must take just so
    kept: Held = frozenset()  # of which the layout takes as much as it can
    pieces: tuple[Piece, ...] = ()  # if it moves like for like
