"""Choosing victims whose leaving satisfies both kube-scheduler and the kubelet.

kube-scheduler offers victims by a node's totals, which may lie on the wrong NUMA nodes. The service
chooses anew among all pods of lower priority, and is told what the totals lack.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from cachetools import TTLCache

from placement.client import Client, shapes
from placement.kubernetes import totals
from placement.kubernetes.budgets import Budgets
from placement.kubernetes.claims import PodClaims
from placement.kubernetes.cluster import Cluster
from placement.kubernetes.pods import Containers, Pod
from placement.kubernetes.verdicts import as_json
from placement.model.errors import PlacementError
from placement.model.requests.containers import kept_groups

_MOST_NODES, _MOST_CANDIDATES = 100, 1000
_SOON_SECONDS = 60  # for which a pod rather waits for terminating pods than evicts others
_RECENT_PODS, _EVICTION_SECONDS = 256, 10


class Victims(NamedTuple):
    uids: Sequence[str]  # the most important first, by which kube-scheduler compares nodes
    violations: int


class _Question(NamedTuple):
    candidates: dict[str, Pod]  # by consumer
    eviction: shapes.Eviction


class _Choice(NamedTuple):
    pods: list[Pod]  # with those that are terminating already
    violations: int

    @property
    def is_free(self) -> bool:
        return bool(self.pods) and all(each.ends_by for each in self.pods)

    @property
    def is_soon_free(self) -> bool:
        soon = time.time() + _SOON_SECONDS
        return self.is_free and all((each.ends_by or 0) <= soon for each in self.pods)


class Preemption:
    def __init__(
        self, client: Client, cluster: Cluster, claims: PodClaims, log: Callable[[str], None]
    ) -> None:
        self._client, self._cluster, self._claims, self._log = client, cluster, claims, log
        self._roster, self._standing = claims.roster, claims.standing
        # The victims last chosen for a pod, by its uid and by node.
        self._recent = TTLCache[str, dict[str, list[Pod]]](_RECENT_PODS, _EVICTION_SECONDS)
        self._lock = threading.Lock()

    def choose(self, pod: Pod, offered: Mapping[str, Victims]) -> dict[str, Victims]:
        """Return the victims on each offered node where preempting helps. It never raises."""
        self._standing.catch_up(pod.containers)
        by_need = self._claims.nodes.by_need(pod.containers, list(offered))
        found = {node: offered[node] for node in by_need.get((), ())}
        if len(found) == len(offered) or self._standing.obstacle:
            return found
        # kube-scheduler itself would choose a node with the fewest violations.
        fewest = min(each.violations for each in offered.values())
        aligned = _likeliest({node: e for node, e in offered.items() if node not in found})
        asked = {node: each._replace(violations=fewest) for node, each in aligned.items()}
        try:
            with self._standing.minding_outages():
                if pod.nominated and self._has_only_to_wait(pod, pod.nominated):
                    return {}  # it keeps its nomination
                choices = self._choices(pod, asked)
        except PlacementError as error:
            self._log(f"Pod {pod} evicts nobody. {error}")
            return found
        free = {node: each for node, each in choices.items() if each.is_soon_free}
        chosen = {node: each for node, each in (free or choices).items() if each.pods}
        with self._lock:
            self._recent[pod.uid] = {node: each.pods for node, each in chosen.items()}
        return found | {node: _named(each, offered[node]) for node, each in chosen.items()}

    def _has_only_to_wait(self, pod: Pod, node: str) -> bool:
        """Return whether a pod fits where it is nominated, once the pods that are leaving have.

        kube-scheduler may try it again between two evictions, or before it has seen the last.
        """
        with self._lock:
            victims = self._recent.get(pod.uid, {}).get(node, ())
        leaving = [each._replace(ends_by=time.time()) for each in victims]
        if not any(each.ends_by for each in (*leaving, *self._roster.on(node))):
            return False
        choice = self._choices(pod, {node: Victims((), 0)}, leaving).get(node)
        return bool(choice and choice.is_free)

    def _choices(
        self, pod: Pod, offered: Mapping[str, Victims], leaving: Sequence[Pod] = ()
    ) -> dict[str, _Choice]:
        self._roster.await_pods([uid for each in offered.values() for uid in each.uids])
        allocatable, budgets = self._cluster.allocatable(offered), Budgets(self._cluster.budgets())
        found: dict[str, _Choice] = {}
        for need, names in self._claims.nodes.by_need(pod.containers, list(allocatable)).items():
            closed = self._claims.ledger.closed_to(need)
            questions = {}
            for node in names if need else ():
                there = {each.uid: each for each in (*self._roster.on(node), *leaving)}
                if node not in closed and there.keys() >= set(offered[node].uids):
                    room, offer = allocatable[node], offered[node]
                    questions[node] = self._question(pod, node, there, room, offer, budgets)
            found |= self._ask(pod, need, questions, budgets)
        return found

    def _question(
        self,
        pod: Pod,
        node: str,
        there: Mapping[str, Pod],
        allocatable: Mapping[str, int],
        offer: Victims,
        budgets: Budgets,
    ) -> _Question:
        """Return what to ask the service of a node. `there` has its pods by uid."""
        theirs = [there[uid] for uid in offer.uids]
        nominees = [each for each in self._roster.ahead_of(pod) if each.nominated == node]
        asked = totals.added(each.requests for each in (pod, *nominees, *there.values()))
        short = +Counter({n: asked[n] - allocatable[n] for n in pod.requests if n in allocatable})
        kept = _in_the_way_otherwise(pod, theirs, short)

        def is_required(each: Pod) -> bool:
            return bool(each.ends_by) or each.uid in kept

        lower = [
            each
            for each in there.values()
            if each.priority < pod.priority
            and not each.is_mirror
            and (each.ends_by or each.uid in offer.uids or self._roster.is_known(each))
        ]
        lower.sort(key=lambda each: each.since, reverse=True)
        lower.sort(key=lambda e: (not is_required(e), budgets.violations([e]), e.priority))
        candidates = {each.consumer: each for each in lower[:_MOST_CANDIDATES]}
        eviction: shapes.Eviction = {
            "candidates": [
                {
                    "uuid": uuid,
                    "frees": {name: each.requests[name] for name in short if name in each.requests},
                    "budgets": budgets.of(each),
                    "required": is_required(each),
                }
                for uuid, each in candidates.items()
            ],
            "short": short,
            # kube-scheduler's number also counts pods that it has spared.
            "most_violations": min(offer.violations, budgets.violations(theirs)),
        }
        return _Question(candidates, eviction)

    def _ask(
        self,
        pod: Pod,
        need: Containers,
        questions: Mapping[str, _Question],
        budgets: Budgets,
    ) -> dict[str, _Choice]:
        """Return the service's choices, in which the room of earlier preemptors counts as taken."""
        hosts = {node: each.eviction for node, each in questions.items()}
        for each in self._claims.competing(pod, need):
            # While its victims leave, nobody knows what will be left. Each exit brings a retry.
            node = each.nominated or ""
            if any(own.ends_by for own in self._roster.on(node)):
                hosts.pop(node, None)
            elif node in hosts and each.consumer not in self._claims.ledger.entries:
                own = as_json(self._claims.nodes.need(each.containers, node))
                hosts[node].setdefault("earlier", []).append(own)
        if not hosts:
            return {}
        answer = self._client.victims(
            {
                "containers": as_json(need),
                "project_id": pod.namespace,
                "promised": self._promised(pod),
                "budgets": budgets.allowed,
                "hosts": hosts,
            }
        )
        return {
            node: _Choice(
                [questions[node].candidates[uuid] for uuid in each["victims"]], each["violations"]
            )
            for node, each in answer["hosts"].items()
        }

    def _promised(self, pod: Pod) -> dict[str, int]:
        """Return what the namespace's earlier preemptors need beyond what their victims free."""

        def least(pods: Iterable[Pod]) -> Counter[str]:
            needs = (
                self._claims.nodes.need(e.containers, e.node or e.nominated or "") for e in pods
            )
            groups = (group for own in needs for group in kept_groups(own).values())
            return totals.added(dict(each.resources) for each in groups)

        own = [each for each in self._roster.holding(pod) if each.namespace == pod.namespace]
        waiting = [each for each in own if each.consumer not in self._claims.ledger.entries]
        there = (
            each for node in {e.nominated for e in waiting} for each in self._roster.on(node or "")
        )
        return least(waiting) - least(
            e for e in there if e.ends_by and e.namespace == pod.namespace
        )


def _likeliest(offered: Mapping[str, Victims]) -> dict[str, Victims]:
    """Return as many nodes as can be asked of in time, at random among equal violations."""
    names = sorted(offered, key=lambda node: (offered[node].violations, random.random()))
    return {node: offered[node] for node in names[:_MOST_NODES]}


def _in_the_way_otherwise(pod: Pod, theirs: Collection[Pod], short: Mapping[str, int]) -> set[str]:
    """Return the uids of kube-scheduler's victims that it may have chosen for more than totals."""
    freed = totals.added(each.requests for each in theirs)
    return {
        each.uid
        for each in theirs
        if pod.is_choosy
        or each.repels
        or pod.contested & each.contested
        # It spares every pod that it can, so one that the totals would spare is in the way somehow.
        or all(freed[n] - each.requests.get(n, 0) >= short[n] for n in short)
    }


def _named(choice: _Choice, offer: Victims) -> Victims:
    """Return a choice without its terminating pods, unless it has no others.

    They may be gone at any moment. A victim that kube-scheduler does not know fails its whole
    cycle, and so does a node without victims.
    """
    pods = [each for each in choice.pods if not each.ends_by]
    pods = pods or [max(choice.pods, key=lambda each: (each.uid in offer.uids, each.ends_by))]
    pods.sort(key=lambda each: (-each.priority, each.since))
    return Victims([each.uid for each in pods], choice.violations)
