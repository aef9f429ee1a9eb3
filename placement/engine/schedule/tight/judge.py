"""The losses of requests of one shape on hosts, which are kept as long as the valuation is.

Few hosts change between two such requests, so only those are judged again (memoization).
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from placement.engine.numa import policies
from placement.engine.numa.host import Losses
from placement.engine.schedule.tight.rooms import Profile, Rooms, needs_of
from placement.engine.schedule.tight.trials import Trials, try_all
from placement.engine.schedule.tight.value import Valuation
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.host_table import Floats
from placement.model.search.totals import Room
from placement.model.search.trees import ProviderNode, Tree
from placement.model.search.workload import RequestShape

_SMALL = 32  # profiles up to this size share their arrays. Larger ones are padded to less than 4x.
_MOST_JUDGES, _MOST_JUDGEMENTS = 32, 512  # of one valuation, and of each judge


class Judgement(NamedTuple):
    """The trials of one host, which is at `position` among those that were tried together."""

    profile: Profile
    least_loss: float = math.inf  # which it is where the request does not fit
    trials: Trials | None = None  # None if the host does not admit the request
    losses: Floats = np.empty(0)  # of all the trials
    position: int = 0


class Judge:
    """Judges hosts for requests of one shape. A worker's threads share it."""

    def __init__(
        self,
        valuation: Valuation,
        shape: RequestShape,
        host_policies: Mapping[str, TopologyPolicy],
        capacities: Mapping[str, Room],
    ) -> None:
        """`capacities` are of those of the shape's classes that the valuation lacks."""
        self._valuation, self._shape, self._host_policies = valuation, shape, host_policies
        self._capacities = {**valuation.capacities, **capacities}
        self._classes = {*valuation.prices, *shape.totals}
        self._known: dict[object, Judgement] = {}

    def judge(self, profiles: Mapping[object, Profile]) -> list[Judgement]:
        """Return the judgement of each profile, given by a key that changes with all it holds."""
        if len(known := self._known) > _MOST_JUDGEMENTS:
            known = self._known = {key: known[key] for key in profiles if key in known}
        batches = defaultdict(list)
        new = {key: profile for key, profile in profiles.items() if key not in known}
        policy_of = {labels: self._policy(labels) for labels in {e.labels for e in new.values()}}
        for key, profile in new.items():
            if policy := policy_of[profile.labels]:
                batches[policy, (profile.size // _SMALL).bit_length() // 2].append(key)
            else:
                known[key] = Judgement(profile)
        for (policy, _), keys in batches.items():
            known.update(zip(keys, self._try([profiles[e] for e in keys], policy), strict=True))
        return [*map(known.__getitem__, profiles)]

    def by_place(self, tree: Tree, judgement: Judgement) -> Losses:
        """Return the loss of each provider and NUMA node among which the trials chose."""
        profile, _, trials, losses, position = judgement
        if not trials:
            return {}
        (own,) = (trials.hosts == position).nonzero()
        places = zip(trials.nodes[own].tolist(), trials.slots[own].tolist(), strict=True)
        # Rounded, so that the order inside a host decides between those that are nearly equal.
        tried = dict(zip(places, losses[own].round(2).tolist(), strict=True))
        chosen = trials.source and self._valuation.profiles.classes.of(trials.source.resource_class)
        by_id = {each.id: each for each in tree.providers}
        found: dict[object, float] = {}
        by_place: dict[ProviderNode, float] = {}
        for number, node, slot, labels, free, at in profile.cells.tolist():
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

    def _policy(self, labels: int) -> TopologyPolicy | None:
        """Return the policy on hosts with these labels, or None if they are passed over."""
        host = self._valuation.profiles.host_labels.values[labels]
        policy = policies.on_host(self._shape.policy, host.aggregates, self._host_policies)
        return policy if host.pass_(self._shape) else None

    def _try(self, profiles: Sequence[Profile], policy: TopologyPolicy) -> list[Judgement]:
        valuation, shape = self._valuation, self._shape._replace(policy=policy)
        rooms = Rooms.of(valuation.profiles, profiles, self._classes)
        needs = valuation.dearest_first(needs_of(shape, self._capacities))
        may_widen = policy.is_weaker_than(TopologyPolicy.SINGLE_NUMA_NODE)
        trials, left = try_all(rooms, needs, may_widen=may_widen)
        values, count = valuation.of(left).astype(np.float64), len(trials.hosts)
        after, before = values[:count], values[count:]
        losses = np.where(trials.fits, np.maximum(before[trials.hosts] - after, 0), np.inf)
        starts = trials.hosts.searchsorted(np.arange(len(profiles)))
        least = np.minimum.reduceat(losses, starts).tolist()
        return [Judgement(each, least[at], trials, losses, at) for at, each in enumerate(profiles)]


def judge_of(
    valuation: Valuation,
    shape: RequestShape,
    host_policies: Mapping[str, TopologyPolicy],
    capacities: Mapping[str, Room],
) -> Judge:
    """Return a judge, which the valuation keeps unless the shape is too large to be learnt."""
    key = shape, *host_policies.items(), *capacities.items()
    found: Judge | None = valuation.judges.get(key)
    if found is None:
        found = Judge(valuation, shape, host_policies, capacities)
        if len(valuation.judges) >= _MOST_JUDGES:
            valuation.judges.clear()
        if shape.stored_form():
            valuation.judges[key] = found
    return found
