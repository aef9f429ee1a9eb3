"""The ways to put one request on each of many hosts, and the room that each way leaves.

A *trial* is one host with one choice of where the request's dearest need goes: a provider where
a host has several for it, or else a NUMA node. All else is taken by best fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from placement.engine.schedule.tight.rooms import Amounts, Need, Rooms, Source, with_off_node
from placement.model.search.host_table import Ints, Mask

_MOST_FOR_A_HOST = 8  # the fullest places that have room
_MOST_ON_NODES = 16  # needs that are given a node each. Any more are taken from the whole host.


class Trials(NamedTuple):
    hosts: Ints  # ascending positions among the hosts
    nodes: Ints
    slots: Ints
    source: Source | None  # of the inventories that `slots` number, if the choice is a provider
    chooses_node: bool
    fits: Mask


def try_all(rooms: Rooms, needs: Sequence[Need], *, may_widen: bool) -> tuple[Trials, Rooms]:
    """Return the trials, and the room that each leaves followed by that of the hosts as they are.

    The `needs` are in order, the dearest first. If the request `may_widen`, a need that fits on no
    one node is taken from the whole host.
    """
    first = needs[0]
    source = next((each for each, _ in first.pieces if _is_a_choice(rooms, each)), None)
    has_nodes = len(next(iter(rooms.free.values()))) > 1
    chooses_node = first.on_one_node and has_nodes
    hosts, nodes, slots = _choices(rooms, first, source, chooses_node)
    count = len(rooms.host_labels)
    copies = rooms.copies(np.append(hosts, np.arange(count)))
    taker = _Taker(copies, len(hosts), may_widen)

    placed = 0
    for need in needs:
        singly = min(need.times, _MOST_ON_NODES - placed) if need.on_one_node and has_nodes else 0
        for _ in range(singly):
            is_first = not placed and chooses_node
            near = taker.near(need, nodes if is_first else None)
            taker.take(need, 1, near, (source, nodes, slots) if is_first else None)
            placed += 1
        if rest := need.times - singly:
            taker.take(
                need, rest, None, (source, nodes, slots) if need is first and not singly else None
            )
    return Trials(hosts, nodes, slots, source, chooses_node, taker.fits), copies


def _is_a_choice(rooms: Rooms, source: Source) -> bool:
    """Return whether it matters which provider gives the amount, beyond which node does."""
    free = rooms.free[source.resource_class]
    return free.shape[1] > 1 or (source.piece > 1 and len(free) > 1)


def _choices(
    rooms: Rooms, need: Need, source: Source | None, chooses_node: bool
) -> tuple[Ints, Ints, Ints]:
    """Return the host, node and slot of each trial. Each host has at least one."""
    allowed = np.zeros((1, 1, len(rooms.host_labels)), np.bool_)
    if source:
        usable = _usable(rooms, source)
        labels = rooms.provider_labels[source.resource_class]
        allowed = usable >= source.piece
        # Of equal inventories on one node, the first stands for the others.
        allowed[:, 1:] &= (usable[:, 1:] != usable[:, :-1]) | (labels[:, 1:] != labels[:, :-1])
    if chooses_node:
        has_room = _has_room(rooms, need, slice(None))
        if source:
            has_room[0] = has_room.any(0)
        allowed = has_room[:, None] & allowed if source else has_room[:, None]
    flat = allowed.reshape(-1, allowed.shape[-1]).T
    flat = flat & (flat.cumsum(1) <= _MOST_FOR_A_HOST)
    flat[:, 0] |= ~flat.any(1)
    hosts, places = flat.nonzero()
    return hosts, *np.divmod(places, allowed.shape[1])


def _usable(rooms: Rooms, source: Source) -> Amounts:
    usable: Amounts = rooms.usable(source.resource_class, [source.traits])[0]
    return usable


def _has_room(rooms: Rooms, need: Need, hosts: slice) -> Mask:
    """Return whether each node can serve the need once, by node and host."""
    verdicts = [
        with_off_node(np.floor(_usable(rooms, source)[..., hosts] / source.piece).sum(1)) >= count
        for source, count in need.pieces
    ]
    has_room: Mask = np.logical_and.reduce(verdicts)
    return has_room


class _Taker:
    """Takes needs from the first `count` hosts of `rooms`, and notes in `fits` where it can."""

    def __init__(self, rooms: Rooms, count: int, may_widen: bool) -> None:
        self._rooms, self._own, self._may_widen = rooms, slice(count), may_widen
        self._trials = np.arange(count)
        self.fits = np.ones(count, np.bool_)

    def near(self, need: Need, wanted: Ints | None) -> Mask:
        """Return the nodes to take a need from, by node and trial.

        They are node 0 and one more: the `wanted` one, or else the fullest that has room.
        """
        has_room = _has_room(self._rooms, need, self._own)
        chosen = (
            has_room.argmax(0) if wanted is None else np.where(wanted, wanted, has_room.argmax(0))
        )
        near = np.zeros_like(has_room)
        near[0] = near[chosen, self._trials] = True
        if self._may_widen:
            near |= ~has_room.any(0)
        return near

    def take(
        self,
        need: Need,
        times: int,
        near: Mask | None,
        start: tuple[Source | None, Ints, Ints] | None,
    ) -> None:
        """Take a need so many times, from the nodes that are `near` or from any.

        One of its sources may `start` at given nodes and slots.
        """
        for source, count in need.pieces:
            pieces = np.floor(_usable(self._rooms, source)[..., self._own] / source.piece)
            if near is not None:
                pieces *= near[:, None]
            free = self._rooms.free[source.resource_class][..., self._own]
            missing: Amounts | int = count * times
            if start and start[0] == source:
                place = *start[1:], self._trials
                taken = np.minimum(pieces[place], 1 if source.piece > 1 else missing)
                pieces[place] -= taken
                free[place] -= taken * source.piece
                missing = missing - taken
            flat = pieces.reshape(-1, len(self._trials))
            sums = flat.cumsum(0)
            self.fits &= sums[-1] >= missing
            taken = np.maximum(np.minimum(missing - sums + flat, flat), 0)
            free -= taken.reshape(free.shape) * source.piece
