"""What a consumer's present place asks of its next one, beside its request."""

from typing import NamedTuple

Held = frozenset[tuple[str, str, int]]  # each a provider's uuid, a class and an amount


class Piece(NamedTuple):
    """One allocation of a consumer that moves like for like. A group of the request has it."""

    group: str
    share: int | None  # the number of its NUMA node among the consumer's, if it lies on one


class Stay(NamedTuple):
    """An amount that stays on a sharing provider, and so is no part of the request."""

    group: str
    provider_uuid: str
    resource_class: str
    amount: int


class Relocation(NamedTuple):
    leaves: frozenset[int] = frozenset()  # the root id of its host, unless it stays there
    reaches: frozenset[frozenset[str]] = frozenset()  # aggregates: the host needs one of each set
    stays: tuple[Stay, ...] = ()
    exact: Held = frozenset()  # the whole layout, if the caller has given it
    kept: Held = frozenset()  # of which the layout takes as much as it can
    pieces: tuple[Piece, ...] = ()  # if it moves like for like
