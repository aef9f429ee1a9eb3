"""The answers to kube-scheduler: filter, prioritize, preempt and bind."""

import contextlib
import random
import re
import threading
from typing import Any

from cachetools import LRUCache

from placement.client import ClientError
from placement.kubernetes.controller import Controller
from placement.kubernetes.lease import NotLeading
from placement.kubernetes.pods import Json, Pod
from placement.kubernetes.preemption import Victims
from placement.kubernetes.words import REASON_PREFIX, reason_of
from placement.model.errors import PlacementError

_MAX_SCORE = 10  # kube-scheduler's MaxExtenderPriority
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")
_RECENT_PODS = 4096
_TAKEOVER_SECONDS = 3  # for which a filter waits for the extender to lead
_WHOLE_TAKEOVER_SECONDS = 12  # within the httpTimeout of the manifests
_NEEDS_CACHE = "set nodeCacheCapable: true for this extender"


class Verbs:
    """Filter notes the pod, which bind would have to read."""

    def __init__(self, controller: Controller, sample: int | None = None) -> None:
        """`sample` is the most nodes that a filter passes."""
        self._controller, self._sample = controller, sample
        self._pods = LRUCache[str, Pod](_RECENT_PODS)
        self._claims, self._lock = controller.claims, threading.Lock()

    def filter(self, arguments: Json) -> Json:
        if (names := arguments.get("NodeNames")) is None:
            return {"Error": REASON_PREFIX + _NEEDS_CACHE}
        pod, names = self._controller.cluster.parse(arguments["Pod"]), _texts(names)
        if not self._controller.is_active.wait(_TAKEOVER_SECONDS):
            return {"Error": f"{REASON_PREFIX}{NotLeading()}"}  # kube-scheduler tries again
        pod = self._claims.roster.settle(pod)
        if pod.nominated in names:
            self._release_victims(pod, pod.nominated)
        fits, refusals = self._controller.judge.judge(pod, names)
        with self._lock:
            self._pods[pod.uid] = pod
        if names and not fits:
            self._controller.waiting.add(pod, names)
        failed: dict[bool, dict[str, str]] = {True: {}, False: {}}
        for reason, nodes, lacks_room in refusals:
            failed[lacks_room] |= dict.fromkeys(nodes, REASON_PREFIX + reason)
        passing = list(filter(fits.__contains__, names))
        if self._sample and len(passing) > self._sample:
            passing = random.sample(passing, self._sample)
        return {
            "NodeNames": passing,
            "FailedNodes": failed[True],
            "FailedAndUnresolvableNodes": failed[False],
        }

    def prioritize(self, arguments: Json) -> list[Json]:
        pod, names = self._controller.cluster.parse(arguments["Pod"]), arguments["NodeNames"]
        points = _by_rank(self._controller.judge.scores(pod.containers, _texts(names)))
        return [{"Host": each, "Score": points.get(each, _MAX_SCORE // 2)} for each in names]

    def preempt(self, arguments: Json) -> Json:
        if (nodes := arguments.get("NodeNameToMetaVictims")) is None:
            raise ValueError(_NEEDS_CACHE)
        if not all(map(_NAME.fullmatch, nodes)):  # they go into a URL
            raise ValueError("no node has such a name")
        pod = self._controller.cluster.parse(arguments["Pod"])
        offered = {
            node: Victims(
                _texts([victim["UID"] for victim in each["Pods"] or ()]),
                int(each["NumPDBViolations"]),
            )
            for node, each in nodes.items()
        }
        # Nothing could wake a pod that the totals refuse, so this waits out a whole takeover.
        is_active = self._controller.is_active.wait(_WHOLE_TAKEOVER_SECONDS)
        pod = self._claims.roster.settle(pod)
        if chosen := self._controller.preemption.choose(pod, offered) if is_active else {}:
            self._claims.roster.expect(pod.uid, chosen)
        return {
            "NodeNameToMetaVictims": {
                node: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations}
                for node, (uids, violations) in chosen.items()
            }
        }

    def bind(self, arguments: Json) -> Json:
        keys = "PodNamespace", "PodName", "PodUID", "Node"
        namespace, name, uid, node = _texts([arguments[key] for key in keys])
        if not (_NAME.fullmatch(namespace) and _NAME.fullmatch(name)):  # they go into a URL
            raise ValueError("no pod has such a name")
        with self._lock:
            pod = self._pods.pop(uid, None)
        try:
            if not pod:
                if not (pod := self._controller.cluster.get(namespace, name, uid)):
                    raise PlacementError("the pod has ended or gone")
                self._claims.standing.catch_up(pod.containers)
            self._claims.bind(pod, node)
        except ClientError as error:
            return {"Error": REASON_PREFIX + reason_of(error, self._controller.cluster.classes)}
        except PlacementError as error:
            return {"Error": f"{REASON_PREFIX}{error}"}
        return {"Error": ""}

    def _release_victims(self, pod: Pod, node: str) -> None:
        """Release at once, since a pod that is refused where it has preempted preempts again."""
        if self._claims.nodes.need(pod.containers, node) and not self._claims.standing.obstacle:
            with contextlib.suppress(PlacementError):
                self._claims.release_gone(node)


def _by_rank(scores: dict[str, float]) -> dict[str, int]:
    """Return points by dense rank, the most for the best alone, or none if all scores are equal.

    The scores of `tight` lie so close together that rounding them would make them equal.
    """
    ranks = {score: rank for rank, score in enumerate(sorted(set(scores.values())))}
    if len(ranks) < 2:
        return {}
    return {name: _MAX_SCORE * ranks[score] // (len(ranks) - 1) for name, score in scores.items()}


def _texts(items: Any) -> list[str]:
    if not (isinstance(items, list) and set(map(type, items)) <= {str} and all(items)):
        raise TypeError("a name is empty, or is not text")
    return items
