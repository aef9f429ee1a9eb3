"""Packing hosts that compete for sharing providers: one's choice can take what another needs.

An inventory is *scarce* if hosts share it and it has too little for all the consumers. The hosts
that scarce inventories link are a *cluster*, and clusters do not affect each other. Within one,
`flow` bounds the consumers, which settles most refusals. What it leaves open is decided by branch
and bound over the hosts.
"""

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.engine.budget import STEPS_FOR_A_HOST, Budget, HostBudget
from placement.engine.numa.fit import usable_inventories
from placement.engine.numa.plan import Plan, amounts_of
from placement.engine.schedule.flow import FlowBound, Rooms, Supply, Usable, measures_of
from placement.engine.schedule.packing import Packing
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import Affinity
from placement.model.search.trees import InventoryKey, Tree

STEPS_FOR_A_COUNT = 200_000  # to find how many consumers a cluster holds, where not all need to fit
_STEPS_FOR_A_CHOICE = 10


class HostSet(NamedTuple):
    """Some equal hosts, and what a greedy search has put on them."""

    tree: Tree  # one that stands for all
    size: int  # an upper bound, until they are loaded
    placed: Sequence[list[Plan]]  # for each host that has any
    load: Callable[[], Sequence[Tree]]  # gives all, or at least one for each consumer


@dataclass(slots=True, eq=False)
class _Member:
    hosts: HostSet
    usable: Usable
    rooms: dict[InventoryKey, int]  # of the scarce inventories that it can use
    most: int  # a bound on the consumers of one of its hosts
    supplies: list[Supply] = field(default_factory=list)
    trees: Sequence[Tree] | None = None  # once loaded

    @property
    def size(self) -> int:
        return self.hosts.size if self.trees is None else len(self.trees)


class _Share(NamedTuple):
    """What one host takes of a gang, and for that of the scarce inventories."""

    consumers: int
    used: Rooms
    caps: Rooms  # within which it was found


def scarce(state: ScheduleState, tree: Tree, count: int) -> dict[InventoryKey, int]:
    """Return what was free of the host's shared inventories that cannot serve `count` consumers."""
    return {
        (provider.id, name): stored.free
        for provider in state.sharing_providers(tree)
        for name, amount in state.totals.items()
        if (stored := provider.inventories.get(name)) and 0 < stored.free < count * amount
    }


def have_competed(state: ScheduleState, rooms: Rooms, peak: Rooms, most_on_one: int) -> bool:
    """Return False if each host was packed with ample of the `rooms` left, whatever others took.

    `peak` bounds what was taken of each at any time, and `most_on_one` the consumers of a host.
    """
    left = ((rooms[key] - peak[key]) // state.totals[key[1]] for key in rooms if peak.get(key))
    return any(consumers <= most_on_one for consumers in left)


def clusters(
    state: ScheduleState, sets: Iterable[HostSet], peak: Rooms, count: int
) -> list[Packing]:
    """Return a packing of up to `count` consumers for each cluster.

    `peak` bounds what the hosts have taken at any time. One that got no plan although that left it
    enough is not tried again.
    """
    state, members = state.afresh(), []
    groups = set(state.request.groups.values())
    on_each = 1 if state.request.affinity is Affinity.DIFFERENT_HOSTS else count
    for hosts in sets:
        rooms = scarce(state, hosts.tree, count)
        was_starved = any(n - peak.get(key, 0) < state.totals[key[1]] for key, n in rooms.items())
        if hosts.placed or was_starved:
            host = state.host(hosts.tree)
            usable = {group: usable_inventories(host, group, None) for group in groups}
            every = (each for own in usable.values() for some in own.values() for each in some)
            keys = {(each.provider.id, each.resource_class) for each in every} & rooms.keys()
            members.append(_Member(hosts, usable, {key: rooms[key] for key in keys}, on_each))
    return [_Cluster(state, each, count) for each in _connected(members)]


def _connected(members: Sequence[_Member]) -> Iterable[list[_Member]]:
    """Return the connected components, each in the order given. This is union-find."""
    parents: dict[object, object] = {}

    def root_of(item: object) -> object:
        while (parent := parents.setdefault(item, item)) != item:
            parents[item] = parents[parent]
            item = parents[item]
        return item

    for member in members:
        for key in member.rooms:
            parents[root_of(member)] = root_of(key)
    components = defaultdict(list)
    for member in members:
        components[root_of(member)].append(member)
    return components.values()


class _Cluster(Packing):
    """The packing of one cluster. It tightens the bound by ever dearer means before it searches."""

    def __init__(self, state: ScheduleState, members: Sequence[_Member], count: int) -> None:
        placed = [plan for each in members for plans in each.hosts.placed for plan in plans]
        super().__init__(placed, count, self._branch_and_bound)
        self._state, self._members = state, members
        self._rooms = {key: room for each in members for key, room in each.rooms.items()}
        self._plans_within: dict[object, list[Plan] | None] = {}
        groups, classes = list(state.request.groups.values()), {name for _, name in self._rooms}
        measures = list(measures_of(groups, classes))
        self._bound = FlowBound(measures)
        for each in members:
            HostBudget(state.budget).spend(sum(len(measure.groups) for measure in measures))
            each.supplies = self._bound.supplies(each.usable, self._rooms)
            self._bound.add(each.supplies, each.most, each.size)
        self._bound_again(HostBudget(state.budget))
        if self.is_open:
            for each in members:
                self._limit(each, state.most_consumers(each.hosts.tree))
            self._bound_again(HostBudget(state.budget))
        self._unsettled = [(each, self._alone(each)) for each in members] if self.is_open else []

    def step(self, target: int, budget: Budget) -> None:
        """Learn more of what one set of hosts holds alone or, once that is known, search."""
        if not self._unsettled:
            super().step(target, budget)
            return
        member, alone = self._unsettled[-1]
        before = member.most, member.size
        if alone.is_open:
            alone.step(alone.most, budget)
            self._limit(member, alone.most)
        else:
            if member.most and member.size > len(member.hosts.placed):
                self._load(member)
            self._unsettled.pop()
        if (member.most, member.size) != before:
            self._bound_again(budget)

    def _alone(self, member: _Member) -> Packing:
        """Return the packing of one of the member's hosts, if it had no rivals."""
        search = functools.partial(self._plan, member.hosts.tree, member.rooms)
        return Packing(max(member.hosts.placed, key=len, default=[]), member.most, search)

    def _limit(self, member: _Member, most: int) -> None:
        self._bound.add(member.supplies, member.most, -member.size)
        member.most = min(member.most, most)
        self._bound.add(member.supplies, member.most, member.size)

    def _load(self, member: _Member) -> Sequence[Tree]:
        if member.trees is None:
            before, member.trees = member.size, member.hosts.load()
            self._bound.add(member.supplies, member.most, member.size - before)
        return member.trees

    def _bound_again(self, budget: Budget) -> None:
        self.most = min(self.most, self._bound.most_consumers(self._rooms, budget))

    def _plan(self, tree: Tree, rooms: Rooms, count: int, budget: Budget) -> list[Plan] | None:
        """Return plans for `count` consumers on a host that take no more than the `rooms`."""
        totals = self._state.totals
        caps = {key: min(room, count * totals[key[1]]) for key, room in rooms.items()}
        if (asked := (tree, count, *caps.items())) not in self._plans_within:
            budget.spend(STEPS_FOR_A_HOST)
            self._state.taken = Counter({key: self._rooms[key] - n for key, n in caps.items()})
            self._plans_within[asked] = self._state.plans(tree, count, budget)
        return self._plans_within[asked]

    def _branch_and_bound(self, count: int, budget: Budget) -> list[Plan] | None:
        """Return plans for `count` consumers, or None if there are none.

        It goes through the hosts depth first, and remembers the states that have led nowhere.
        """
        hosts = [(each, tree) for each in self._members if each.most for tree in self._load(each)]
        rest, rooms, dead_ends = self._bound.copy(), dict(self._rooms), set()

        def choices(at: int, missing: int) -> Iterator[tuple[_Share, int]]:
            """Yield a host's shares, each while it is taken, with the consumers still missing."""
            budget.spend(_STEPS_FOR_A_CHOICE + len(rooms) // 4)
            if (state := (at, missing, *rooms.values())) in dead_ends:
                return
            member, _ = hosts[at]
            rest.add(member.supplies, member.most, -1)
            for share in self._shares(member, missing, rest, rooms, budget):
                rooms.update({key: rooms[key] - amount for key, amount in share.used.items()})
                yield share, missing - share.consumers
                rooms.update({key: rooms[key] + amount for key, amount in share.used.items()})
            rest.add(member.supplies, member.most, 1)
            dead_ends.add(state)

        chosen: list[_Share] = []
        levels, missing = [choices(0, count)], count
        while levels and missing:
            if choice := next(levels[-1], None):
                chosen[len(levels) - 1 :], missing = [choice[0]], choice[1]
                levels.append(choices(len(levels), missing))
            else:
                levels.pop()
        if missing:
            return None
        plans = []
        for (_, tree), (consumers, used, caps) in zip(hosts, chosen, strict=False):
            if consumers:
                within = caps if self._state.layouts.is_predicted else used
                own = self._plan(tree, within, consumers, budget)
                assert own, "an equal host holds the same"
                plans += own
        return plans

    def _shares(
        self, member: _Member, missing: int, rest: FlowBound, rooms: Rooms, steps: Budget
    ) -> Iterator[_Share]:
        """Yield the shares of one host that may leave the `rest` enough, the largest first."""
        for count in range(rest.most_on(member.supplies, rooms, min(missing, member.most)), -1, -1):

            def starves(used: Rooms, others: int = missing - count) -> bool:
                left = {key: room - used.get(key, 0) for key, room in rooms.items()}
                return others > 0 and rest.most_consumers(left, steps) < others

            if starves({}):
                return
            if count:
                caps = {key: rooms[key] for key in member.rooms}
                yield from self._least(member.hosts.tree, count, caps, starves, steps)
            else:
                yield _Share(0, {}, {})

    def _least(
        self, tree: Tree, count: int, caps: Rooms, starves: Callable[[Rooms], bool], steps: Budget
    ) -> Iterator[_Share]:
        """Yield shares of `count` consumers, among them all that use the least (a Pareto front).

        A further one uses less of some inventory than the last, so each cap is lowered in turn.
        """
        waiting, seen = [caps], set()
        while waiting:
            caps = waiting.pop()
            steps.spend(_STEPS_FOR_A_CHOICE + count)
            if (state := tuple(caps.values())) in seen:
                continue
            seen.add(state)
            if not (plans := self._plan(tree, caps, count, steps)):
                continue
            taken = amounts_of(plans)
            used = {key: taken[key] for key in caps}
            if not starves(used):
                yield _Share(count, used, caps)
            elif lower := _to_spare(used, starves):
                waiting.append({**caps, **lower})
                continue
            waiting += ({**caps, key: amount - 1} for key, amount in used.items() if amount)


def _to_spare(used: Rooms, starves: Callable[[Rooms], bool]) -> Rooms:
    """Return the most that can be spared of each inventory whose use alone starves the others."""

    def most_of(key: InventoryKey) -> int:
        return bisect.bisect(range(used[key]), False, key=lambda n: starves({key: n})) - 1

    return {key: most_of(key) for key, amount in used.items() if amount and starves({key: amount})}
