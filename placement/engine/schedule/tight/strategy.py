"""The strategy `tight` for one request: which hosts it judges, and their costs.

Hosts first fall into tiers, by the free devices that the request does not ask for, and so do the
NUMA nodes of a host. So work that needs no device keeps away from devices, even before any has been
asked for. Within a tier, the hosts that were judged come first, by their loss. The others follow,
the fullest first.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple, Protocol

import numpy as np

from placement.engine.numa import policies
from placement.engine.numa.host import Losses, Taken, host_of
from placement.engine.schedule.strategies import RankingStrategy
from placement.engine.schedule.tight.rooms import Profile, Rooms, needs_of
from placement.engine.schedule.tight.trials import Trials, try_all
from placement.engine.schedule.tight.value import Valuation
from placement.model.fleet.hardware import is_device_class
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.search.host_table import ClassSets, EqualHosts, Floats, HostTable, Ints, Mask
from placement.model.search.totals import Room
from placement.model.search.trees import SearchContext, Tree
from placement.model.search.workload import RequestShape

MOST_JUDGED = 96  # sets of equal hosts
_NEAR_AN_END = 500  # hosts, among which there are usually enough different ones
_SORTED = 8000  # hosts, up to which one sort of all is quicker than a selection
_MOST_CELLS = 2**15  # the sum of their profiles' sizes
_SMALL = 32  # profiles up to this size share their arrays. Larger ones are padded to less than 4x.
_TIE = 0.02  # the loss that a wholly free host counts for, so that the fuller of two equals wins
_BESIDE_A_DEVICE = 1000  # added to the loss of a NUMA node, which it outweighs
_JUDGED_BELOW = 0.9  # the costs in a tier that are for hosts with a loss


class Fleet(Protocol):
    """What `tight` needs of the hosts. `db.search.view` implements it."""

    @property
    def table(self) -> HostTable: ...

    @property
    def context(self) -> SearchContext: ...

    def class_sets(self) -> ClassSets: ...

    def capacities(self, classes: Iterable[str]) -> Mapping[str, Room]: ...

    def load_rows(self, rows: Ints) -> Mapping[int, Tree]: ...


class _Judgement(NamedTuple):
    """The trials of one host, which is at `position` among those that were tried together."""

    profile: Profile
    trials: Trials
    losses: Floats  # of all the trials, and infinite where the request does not fit
    position: int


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
        self._fleet, self._valuation, self._profiles = fleet, valuation, valuation.profiles
        self._shape, self._host_policies = RequestShape.of(request, shared), host_policies
        self._asked = request.classes
        unknown = self._shape.totals.keys() - valuation.capacities.keys()
        self._capacities = {**valuation.capacities, **fleet.capacities(unknown)}
        self._tiers = _tiers(fleet.class_sets(), self._asked, valuation.scarcities)
        self._tier_count = int(self._tiers.max(initial=0)) + 1
        self._by_key: dict[int, _Judgement] = {}
        self._after: dict[object, tuple[_Judgement | None, float]] = {}

    def costs(self, hosts: Mask, fractions_free: Floats) -> Floats:
        losses = np.full(len(hosts), np.inf)
        if self._shape.groups and len((equal := self._shortlist(hosts, fractions_free)).rows):
            firsts, of_sets = equal.firsts, np.full(len(equal.sizes), np.inf)
            chosen = self._to_judge(firsts, fractions_free[firsts])
            keys = self._keys(firsts[chosen])
            judged, of_sets[chosen] = self._judge(self._profiles_of(firsts[chosen], keys))
            self._by_key |= {keys[at]: each for at, each in judged.items()}
            losses[equal.rows] = np.repeat(of_sets, equal.sizes)
        return self._cost(self._tiers, losses, fractions_free)

    def cost_after(self, tree: Tree, taken: Taken, fraction_free: float) -> float:
        row = self._fleet.table.root_ids.searchsorted([tree.root.id])
        loss = np.array([self._judge_again(tree, taken)[1]])
        return float(self._cost(self._tiers[row], loss, np.array([fraction_free]))[0])

    def losses(self, tree: Tree, taken: Taken) -> Losses:
        if _taken_of(tree, taken):
            judgement = self._judge_again(tree, taken)[0]
        else:
            judgement = self._by_key.get(self._key_of(tree))
        return _away_from_devices(
            tree, self._by_place(tree, judgement) if judgement else {}, self._asked
        )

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
        first_tier = hosts & (self._tiers == self._tiers.min(where=hosts, initial=self._tier_count))
        if len(own := fractions_free[first_tier]) > _SORTED:
            low, high = (np.partition(own, at)[at] for at in (_NEAR_AN_END, -_NEAR_AN_END))
            near = first_tier & ((fractions_free <= low) | (fractions_free >= high))
            if len((equal := table.equal_hosts(near, in_order=False)).sizes) >= MOST_JUDGED:
                return equal
        return table.equal_hosts(hosts, in_order=False)

    def _to_judge(self, rows: Ints, fractions_free: Floats) -> Ints:
        """Return the positions of the rows to judge, the most promising first.

        The lowest tiers come first. In a tier, the fullest hosts alternate with the emptiest.
        """
        order = (2 * self._tiers[rows] + fractions_free).argsort()
        tiers = self._tiers[rows[order]]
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

    def _profiles_of(self, rows: Ints, keys: Sequence[int]) -> list[Profile]:
        known = self._profiles.by_fingerprint
        if new := [at for at, key in enumerate(keys) if key not in known]:
            trees = self._fleet.load_rows(rows[new]).values()
            known |= {
                keys[at]: self._profile(tree, {}) for at, tree in zip(new, trees, strict=True)
            }
        return [known[key] for key in keys]

    def _profile(self, tree: Tree, taken: Taken) -> Profile:
        is_usable = self._fleet.context.is_schedulable
        host = host_of(tree, (), tree.holders, is_usable, taken, fullest_first=True)
        return self._profiles.of(host, tree.providers)

    def _judge_again(self, tree: Tree, taken: Taken) -> tuple[_Judgement | None, float]:
        """Return the judgement and the loss of a host of which the request has taken some.

        Equal hosts of which it has taken the same share one.
        """
        if not self._shape.groups:
            return None, math.inf
        if (state := (self._key_of(tree), _taken_of(tree, taken))) not in self._after:
            judged, losses = self._judge([self._profile(tree, taken)])
            self._after[state] = judged.get(0), losses[0]
        return self._after[state]

    def _judge(self, profiles: Sequence[Profile]) -> tuple[dict[int, _Judgement], Floats]:
        """Return the hosts' judgements by position, and their least losses.

        A host has none, and an infinite loss, if it does not admit the request or comes after too
        many cells.
        """
        policy_of = {labels: self._policy(labels) for labels in {e.labels for e in profiles}}
        batches, cells = defaultdict(list), 0
        for at, each in enumerate(profiles):
            if (policy := policy_of[each.labels]) and cells < _MOST_CELLS:
                batches[policy, (each.size // _SMALL).bit_length() // 2].append(at)
                cells += each.size
        judged, least = dict[int, _Judgement](), np.full(len(profiles), np.inf)
        for (policy, _), positions in batches.items():
            trials, losses = self._try([profiles[at] for at in positions], policy)
            starts = trials.hosts.searchsorted(np.arange(len(positions)))
            least[positions] = np.minimum.reduceat(losses, starts)
            judged |= {
                at: _Judgement(profiles[at], trials, losses, n) for n, at in enumerate(positions)
            }
        return judged, least

    def _policy(self, labels: int) -> TopologyPolicy | None:
        """Return the policy on hosts with these labels, or None if they are passed over."""
        host = self._profiles.host_labels.values[labels]
        policy = policies.on_host(self._shape.policy, host.aggregates, self._host_policies)
        return policy if host.pass_(self._shape) else None

    def _try(self, profiles: Sequence[Profile], policy: TopologyPolicy) -> tuple[Trials, Floats]:
        valuation, shape = self._valuation, self._shape._replace(policy=policy)
        rooms = Rooms.of(self._profiles, profiles, {*valuation.prices, *shape.totals})
        needs = valuation.dearest_first(needs_of(shape, self._capacities))
        may_widen = policy.is_weaker_than(TopologyPolicy.SINGLE_NUMA_NODE)
        trials = try_all(rooms, needs, may_widen=may_widen)
        after, before = np.split(valuation.of(trials.rooms).astype(np.float64), [len(trials.hosts)])
        return trials, np.where(trials.fits, np.maximum(before[trials.hosts] - after, 0), np.inf)

    def _by_place(self, tree: Tree, judgement: _Judgement) -> Losses:
        """Return the loss of each provider and NUMA node among which the trials chose."""
        profile, trials, losses, position = judgement
        (own,) = (trials.hosts == position).nonzero()
        places = zip(trials.nodes[own].tolist(), trials.slots[own].tolist(), strict=True)
        # Rounded, so that the order inside a host decides between those that are nearly equal.
        tried = dict(zip(places, losses[own].round(2).tolist(), strict=True))
        chosen = trials.source and self._profiles.classes.of(trials.source.resource_class)
        by_id = {each.id: each for each in tree.providers}
        found: dict[object, float] = {}
        by_place = {}
        for number, node, slot, labels, free, at in profile.cells.astype(object).tolist():
            provider = tree.providers[int(at)]
            loss = tried.get((node, 0), math.inf)
            if trials.source:
                if number != chosen:
                    continue
                loss = found.setdefault((node, labels, free), tried.get((node, slot), math.inf))
                by_place[provider] = loss
            if trials.chooses_node and provider.numa_node_id is not None:
                numa_node = by_id[provider.numa_node_id]
                by_place[numa_node] = min(loss, by_place.get(numa_node, math.inf))
        return by_place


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
