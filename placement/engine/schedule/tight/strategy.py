"""The strategy `tight` for one request: which hosts it judges, and their costs.

Hosts first fall into tiers, by the free devices that the request does not ask for, and so do the
NUMA nodes of a host. So work that needs no device keeps away from devices, even before any has been
asked for. Within a tier, the hosts that were judged come first, by their loss. The others follow,
the fullest first.
"""

import bisect
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import Protocol

import numpy as np

from placement.engine.numa.host import Losses, Taken, host_of
from placement.engine.schedule.strategies import RankingStrategy
from placement.engine.schedule.tight.judge import Judgement, judge_of
from placement.engine.schedule.tight.rooms import Profile
from placement.engine.schedule.tight.value import Valuation
from placement.model.fleet.hardware import is_device_class
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.search.host_table import ClassSets, EqualHosts, Floats, HostTable, Ints, Mask
from placement.model.search.totals import Room
from placement.model.search.trees import SearchContext, Tree
from placement.model.search.workload import request_shape

MOST_JUDGED = 96  # sets of equal hosts
_NEAR_AN_END = 500  # hosts, among which there are usually enough different ones
_SORTED = 8000  # hosts, up to which one sort of all is quicker than a selection
_MOST_CELLS = 2**15  # the sum of their profiles' sizes
_TIE = 0.02  # the loss that a wholly free host counts for, so that the fuller of two equals wins
_BESIDE_A_DEVICE = 1000  # added to the loss of a NUMA node, which it outweighs
_JUDGED_BELOW = 0.9  # the costs in a tier that are for hosts with a loss
_SIZE, _LEAST_LOSS = operator.attrgetter("size"), operator.attrgetter("least_loss")


class Fleet(Protocol):
    """What `tight` needs of the hosts. `db.search.view` implements it."""

    @property
    def table(self) -> HostTable: ...

    @property
    def context(self) -> SearchContext: ...

    def class_sets(self) -> ClassSets: ...

    def capacities(self, classes: Iterable[str]) -> Mapping[str, Room]: ...

    def load_rows(self, rows: Ints) -> Mapping[int, Tree]: ...


class Tight(RankingStrategy):
    def __init__(
        self,
        fleet: Fleet,
        valuation: Valuation,
        request: ScheduleRequest,
        shared: Set[str],
        host_policies: Mapping[str, TopologyPolicy],
    ) -> None:
        super().__init__(fullest_first=True)
        self._fleet, self._profiles = fleet, valuation.profiles
        self._shape, self._asked = request_shape(request, shared), request.classes
        unknown = fleet.capacities(sorted(self._asked - shared - valuation.capacities.keys()))
        self._judge = judge_of(valuation, self._shape, host_policies, unknown)
        self.tiers: Ints = _tiers(fleet.class_sets(), self._asked, valuation.scarcities)
        self._tier_count = int(self.tiers.max(initial=0)) + 1
        self._judged: dict[object, Judgement] = {}  # by the key of a profile, or of `_judge_again`

    def costs(self, hosts: Mask, fractions_free: Floats) -> Floats:
        losses = np.full(len(hosts), np.inf)
        if self._shape.groups and len((equal := self._shortlist(hosts, fractions_free)).rows):
            firsts, of_sets = equal.firsts, np.full(len(equal.sizes), np.inf)
            chosen = self._to_judge(firsts, fractions_free[firsts])
            judged = self._judge.judge(profiles := self._profiles_of(firsts[chosen]))
            self._judged.update(zip(profiles, judged, strict=True))
            of_sets[chosen[: len(judged)]] = [*map(_LEAST_LOSS, judged)]
            losses[equal.rows] = of_sets.repeat(equal.sizes)
        return self._cost(self.tiers, losses, fractions_free)

    def cost_after(self, tree: Tree, taken: Taken, fraction_free: float) -> float:
        row = self._fleet.table.root_ids.searchsorted([tree.root.id])
        loss = self._judge_again(tree, taken).least_loss if self._shape.groups else math.inf
        return float(self._cost(self.tiers[row], np.array([loss]), np.array([fraction_free]))[0])

    def losses(self, tree: Tree, taken: Taken) -> Losses:
        judgement = self._judged.get(self._key_of(tree))
        if self._shape.groups and _taken_of(tree, taken):
            judgement = self._judge_again(tree, taken)
        by_place = self._judge.by_place(tree, judgement) if judgement else {}
        return _away_from_devices(tree, by_place, self._asked)

    def _cost(self, tiers: Ints, losses: Floats, fractions_free: Floats) -> Floats:
        costs = _JUDGED_BELOW + 0.99 * (1 - _JUDGED_BELOW) * fractions_free
        (own,) = (losses < np.inf).nonzero()
        costs[own] = _JUDGED_BELOW * (1 - 1 / (1 + losses[own] + _TIE * fractions_free[own]))
        return (tiers + costs) / self._tier_count

    def _shortlist(self, hosts: Mask, fractions_free: Floats) -> EqualHosts:
        """Return the sets of equal hosts among which `_to_judge` chooses.

        In a large fleet, selection finds the fullest and the emptiest without a sort of all.
        """
        table = self._fleet.table
        first_tier = hosts & (self.tiers == self.tiers.min(where=hosts, initial=self._tier_count))
        if len(own := fractions_free[first_tier]) > _SORTED:
            low, high = (np.partition(own, at)[at] for at in (_NEAR_AN_END, -_NEAR_AN_END))
            near = first_tier & ((fractions_free <= low) | (fractions_free >= high))
            if len((equal := table.equal_hosts(near)).sizes) >= MOST_JUDGED:
                return equal
        return table.equal_hosts(hosts)

    def _to_judge(self, rows: Ints, fractions_free: Floats) -> Ints:
        """Return the positions of the rows to judge, the most promising first.

        The lowest tiers come first. In a tier, the fullest hosts alternate with the emptiest.
        """
        order = (2 * self.tiers[rows] + fractions_free).argsort()
        tiers = self.tiers[rows[order]]
        at, sizes = np.arange(len(order)), np.bincount(tiers)
        ends = sizes.cumsum()[tiers]
        from_an_end = np.minimum(at - (ends - sizes[tiers]), ends - 1 - at)
        (near,) = (from_an_end < MOST_JUDGED).nonzero()
        chosen: Ints = order[near[np.lexsort((from_an_end[near], tiers[near]))[:MOST_JUDGED]]]
        return chosen

    def _keys(self, rows: Ints) -> list[int]:
        """Return the keys of the hosts' profiles, which change with all that a profile holds."""
        table = self._fleet.table
        prints, root_ids = table.fingerprints[rows], table.root_ids[rows]
        is_singled_out = prints == root_ids
        keys: list[int] = np.where(
            is_singled_out, table.revisions[rows] ^ root_ids, prints
        ).tolist()
        return keys

    def _key_of(self, tree: Tree) -> int:
        return self._keys(self._fleet.table.root_ids.searchsorted([tree.root.id]))[0]

    def _profiles_of(self, rows: Ints) -> dict[object, Profile]:
        """Return the profiles by key, of as many of the first hosts as may be judged together."""
        known, keys = self._profiles.by_fingerprint, self._keys(rows)
        if new := [at for at, key in enumerate(keys) if key not in known]:
            for at, tree in zip(new, self._fleet.load_rows(rows[new]).values(), strict=True):
                known[keys[at]] = self._profile(tree, {})
        profiles = [*map(known.__getitem__, keys)]
        count = bisect.bisect_left([*itertools.accumulate(map(_SIZE, profiles))], _MOST_CELLS) + 1
        return dict(zip(keys[:count], profiles, strict=False))

    def _profile(self, tree: Tree, taken: Taken) -> Profile:
        is_usable = self._fleet.context.is_schedulable
        host = host_of(tree, (), tree.holders, is_usable, taken, fullest_first=True)
        return self._profiles.of(host, tree.providers)

    def _judge_again(self, tree: Tree, taken: Taken) -> Judgement:
        """Return the judgement of a host of which the request has taken some.

        Equal hosts of which it has taken the same share one.
        """
        if (key := (self._key_of(tree), _taken_of(tree, taken))) not in self._judged:
            profile = self._profile(tree, taken)
            # By its contents, since the tree may be newer than its fingerprint.
            contents = profile.cells.tobytes(), profile.labels, profile.size
            (self._judged[key],) = self._judge.judge({contents: profile})
        return self._judged[key]


def _taken_of(tree: Tree, taken: Taken) -> frozenset[tuple[int, str, int]]:
    """Return the amounts taken of the host, each after its provider's position and its class."""
    return frozenset(
        (at, name, amount)
        for at, provider in enumerate(tree.providers if taken else ())
        for name in provider.inventories
        if (amount := taken.get((provider.id, name)))
    )


def _away_from_devices(tree: Tree, losses: Losses, asked: Set[str]) -> Losses:
    """Return the losses, raised on the NUMA nodes that have a free device of a class not asked."""
    on_nodes = [each for each in tree.providers if each.numa_node_id is not None]
    avoided = {
        each.numa_node_id
        for each in on_nodes
        for name in each.inventories.keys() - asked
        if each.inventories[name].free and is_device_class(name)
    }
    if not avoided or avoided >= {each.numa_node_id for each in on_nodes}:
        return losses
    return {
        **losses,
        **{e: losses.get(e, 0) + _BESIDE_A_DEVICE * (e.numa_node_id in avoided) for e in on_nodes},
    }


def _tiers(class_sets: ClassSets, asked: Set[str], scarcities: Mapping[str, float]) -> Ints:
    """Return each host's tier, from 0, by its free device classes that are not asked for.

    Each such class counts by how many hosts lack it, so one that all have counts for nothing. Those
    that the workload uses count before the others, and by their scarcity.
    """
    distinct, of_rows = class_sets
    counts = np.bincount(of_rows, minlength=len(distinct)).tolist()
    lacking: dict[str, int] = defaultdict(lambda: len(of_rows))
    for each, count in zip(distinct, counts, strict=True):
        for name in each.every:
            lacking[name] -= count
    weights = [
        (math.fsum(lacking[n] * scarcities.get(n, 0) for n in own), sum(lacking[n] for n in own))
        for own in ([*filter(is_device_class, each.free - asked)] for each in distinct)
    ]
    in_use = sorted({weight for weight, count in zip(weights, counts, strict=True) if count})
    tiers: Ints = np.array([bisect.bisect_left(in_use, e) for e in weights], np.int64)[of_rows]
    return tiers
