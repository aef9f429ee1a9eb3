"""The fleet with the moves so far. It loads a host only when that is asked for."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from placement.engine.budget import PlanBudget
from placement.engine.moves.sites import Site, Spot
from placement.engine.moves.wants import Want
from placement.model.holdings.movers import Mover
from placement.model.search.host_table import Floats, Ints, Mask, Totals
from placement.model.search.trees import Tree

_STEPS_FOR_A_SITE, _STEPS_FOR_A_RESIDENT, _STEPS_FOR_A_MOVE = 150, 40, 15
_STEPS_FOR_A_QUESTION, _FIRST_ASKED, _MOST_ASKED = 30, 32, 512  # whether a host has residents
_STEPS_FOR_A_HOST_COMPARED = 20_000
_ROWS_FOR_A_STEP = 100  # of a pass over the whole table


@dataclass(slots=True, eq=False)
class Resident:
    mover: Mover
    row: int  # of the host that it is on before the plan
    spot: Spot
    kind: Hashable  # equal for those that may go to the same places
    bulk: float  # its share of what is free in the fleet, summed over its classes
    cost: int = 1

    def leaving(self, site: Site) -> Site:
        return site.minus(self.mover.id, self.spot)


class Move(NamedTuple):
    resident: Resident
    row: int
    spot: Spot


class Fleet(Protocol):
    """The records, as they are stored. `consumer_side.search.plans.records` implements it."""

    @property
    def root_ids(self) -> Ints: ...

    @property
    def fingerprints(self) -> Ints: ...

    @property
    def offered(self) -> Mask: ...

    def totals(self, name: str) -> Totals: ...

    def sites(self, rows: Sequence[int]) -> Iterable[Site]: ...

    def with_movers(self, rows: Sequence[int]) -> list[int]:
        """Return the rows, less some that are sure to have no consumer that may move."""

    def movers(self, rows: Sequence[int]) -> Iterable[tuple[int, Mover]]:
        """Return the consumers on these hosts that may move, each after its row."""

    def kind_of(self, mover: Mover, tree: Tree) -> Hashable: ...

    def want_of(self, mover: Mover) -> Want: ...

    def alike(self, mover: Mover, tree: Tree) -> Mask | None:
        """Return the hosts that have the traits of its devices, or None if those have none."""

    def allowed(self, mover: Mover, moved: Mapping[str, int]) -> Mask | None:
        """Return the hosts that its gang leaves it, once some have `moved` to these root ids."""


class World:
    def __init__(self, fleet: Fleet, budget: PlanBudget, max_moves: int) -> None:
        self.fleet, self.budget, self.max_moves = fleet, budget, max_moves
        self.size = len(fleet.root_ids)
        # So many hosts are compared for one place, so that a small plan never loads a large fleet.
        self.breadth = max(_FIRST_ASKED, budget.limit // _STEPS_FOR_A_HOST_COMPARED)
        self.moves: list[Move] = []
        self.moved: dict[str, int] = {}  # root ids, by the uuid of each resident that has moved
        self.stored: dict[int, Site] = {}
        self.changed: dict[int, Site] = {}  # the sites that differ from those
        self.was_cut_short = False  # `max_moves` has ruled something out
        self.has_passed_over = False  # some hosts, of a fleet that is too large to look at all
        self._earlier: list[tuple[Site, Site]] = []  # the two sites before each move
        self._residents: dict[int, list[Resident]] = {}
        self._has_residents: dict[int, bool] = {}
        self._watches: list[set[int]] = []
        self._free: dict[str, tuple[Floats, set[int]]] = {}  # by class, with a watch
        self._scales: dict[str, float] = {}

    @property
    def moves_left(self) -> int:
        return self.max_moves - len(self.moves)

    def allows(self, moves: int) -> bool:
        """Return whether so many more moves are within the limit, and note it if not."""
        self.was_cut_short |= moves > self.moves_left
        return moves <= self.moves_left

    def site(self, row: int) -> Site:
        if row not in self.stored:
            self.load([row])
        return self.changed.get(row) or self.stored[row]

    def watch(self) -> set[int]:
        """Return a set that has the rows which have changed, and gets each one that does."""
        self._watches.append(set(self.changed))
        return self._watches[-1]

    def load(self, rows: Iterable[int]) -> None:
        if new := sorted(set(rows) - self.stored.keys()):
            self.budget.spend(_STEPS_FOR_A_SITE * len(new))
            self.stored |= zip(new, self.fleet.sites(new), strict=True)

    def load_residents(self, rows: Iterable[int]) -> None:
        if not (new := sorted(set(rows) - self._residents.keys())):
            return
        self.load(new)
        found: dict[int, list[Resident]] = {row: [] for row in new}
        for row, mover in self.fleet.movers(new):
            self.budget.spend(_STEPS_FOR_A_RESIDENT)
            ground, local = (
                self.stored[row].ground,
                [e for e in mover.allocation_rows if not e.is_shared],
            )
            spot = ground.spot_of(((e.provider_id, e.resource_class), e.amount) for e in local)
            bulk = sum([each.amount * self.scale(each.resource_class) for each in local])
            kind = self.fleet.kind_of(mover, ground.tree)
            found[row].append(Resident(mover, row, spot, kind, bulk))
        self._residents |= {row: sorted(own, key=lambda e: e.bulk) for row, own in found.items()}

    def with_residents(self, rows: Sequence[int]) -> Iterator[int]:
        """Yield the rows in order, less some that have no resident. It asks in growing batches."""
        start, size = 0, _FIRST_ASKED
        while some := rows[start : start + size]:
            if new := [row for row in some if row not in self._has_residents]:
                self.budget.spend(_STEPS_FOR_A_QUESTION * len(new))
                self._has_residents |= dict.fromkeys(new, False)
                self._has_residents |= dict.fromkeys(self.fleet.with_movers(new), True)
            yield from (row for row in some if self._has_residents[row])
            start, size = start + size, min(4 * size, _MOST_ASKED)

    def residents(self, row: int) -> list[Resident]:
        """Return those that have not moved yet, the smallest first."""
        if row not in self._residents:
            self.load_residents([row])
        return [each for each in self._residents[row] if each.mover.uuid not in self.moved]

    def want(self, resident: Resident) -> Want:
        return self.fleet.want_of(resident.mover)

    def open_to(self, resident: Resident) -> Mask:
        """Return the other hosts that a resident may go to, whatever is free on them."""
        self.budget.spend(10 + self.size // _ROWS_FOR_A_STEP)
        hosts, allowed = (
            self.want(resident).hosts.able,
            self.fleet.allowed(resident.mover, self.moved),
        )
        hosts = hosts.copy() if allowed is None else hosts & allowed
        hosts[resident.row] = False
        return hosts

    def roomy(self, want: Want) -> Mask:
        """Return the hosts whose sums are enough for one consumer, less those known to fail."""
        hosts = ~want.misfits
        hosts[list(self.changed)] = True
        for name, need in want.hosts.needs.items():
            hosts &= (self.free(name) >= np.array(need)[:, None]).all(0)
        return hosts

    def free(self, name: str) -> Floats:
        """Return the three amounts of each host's Room of a class."""
        if name not in self._free:
            self._free[name] = np.array(self.fleet.totals(name)[:3]), self.watch()
        free, outdated = self._free[name]
        while outdated:
            row = outdated.pop()
            free[:, row] = self.site(row).room(name)
        return free

    def scale(self, name: str) -> float:
        """Return the weight of one unit of a class, which is more where less of it is free."""
        if name not in self._scales:
            self._scales[name] = 1 / max(1.0, float(self.fleet.totals(name).free.sum()))
        return self._scales[name]

    def make(self, move: Move) -> None:
        self.budget.spend(_STEPS_FOR_A_MOVE)
        self.redo([move])

    def redo(self, moves: Iterable[Move]) -> None:
        """Make moves that have been paid for."""
        for move in moves:
            resident, mover = move.resident, move.resident.mover
            source, target = self.site(resident.row), self.site(move.row)
            self._put(move.row, target.plus(mover.id, move.spot))
            self._put(resident.row, source.minus(mover.id, resident.spot))
            self._earlier.append((source, target))
            self.moves.append(move)
            self.moved[mover.uuid] = int(self.fleet.root_ids[move.row])

    def undo(self, kept: int = 0) -> list[Move]:
        """Undo all but the first `kept` moves, and return the others."""
        undone = self.moves[kept:]
        while len(self.moves) > kept:
            move, (source, target) = self.moves.pop(), self._earlier.pop()
            del self.moved[move.resident.mover.uuid]
            self._put(move.resident.row, source)
            self._put(move.row, target)
        return undone

    def _put(self, row: int, site: Site) -> None:
        self.changed[row] = site
        if site is self.stored[row]:
            del self.changed[row]
        for each in self._watches:
            each.add(row)
