"""Waking the pods that every node has refused.

kube-scheduler knows nothing of the service's records, and would leave such a pod alone for five
minutes. So it is judged again here, and is changed once it would fit.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from placement.kubernetes.claims import PodClaims
from placement.kubernetes.cluster import Cluster, ClusterError
from placement.kubernetes.pods import Containers, Pod

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 3  # seconds. The longest finds a quota that was raised.
_FEWEST_AT_ONCE = 10

_Question = tuple[str, Containers, frozenset[str]]  # a namespace, a need and the nodes to ask of


class Waiting:
    def __init__(self, claims: PodClaims, cluster: Cluster, log: Callable[[str], None]) -> None:
        self._claims, self._cluster, self._log = claims, cluster, log
        self._pods = defaultdict[_Question, dict[str, Pod]](dict)  # by uid
        self._question_of: dict[str, _Question] = {}
        self._lock = threading.RLock()

    def add(self, pod: Pod, nodes: Iterable[str]) -> None:
        """Wake the pod once it fits one of the nodes or, without any, as soon as possible."""
        question = pod.namespace, pod.containers, frozenset(nodes)
        with self._lock:
            self.forget(pod.uid)
            alike = self._pods[question]
            # Equal pods share one set of names, which may be thousands.
            self._question_of[pod.uid] = self._question_of.get(next(iter(alike), ""), question)
            alike[pod.uid] = pod

    def forget(self, uid: str) -> None:
        with self._lock:
            if question := self._question_of.pop(uid, None):
                del self._pods[question][uid]
                if not self._pods[question]:
                    del self._pods[question]

    @property
    def uids(self) -> set[str]:
        with self._lock:
            return set(self._question_of)

    def run(self, stop: threading.Event) -> None:
        last_error = None
        while not stop.wait(_SHORTEST_PAUSE):
            started = time.monotonic()
            self._claims.has_released.clear()
            try:
                has_woken, last_error = self.wake(), None
            except ClusterError as error:
                if not last_error:
                    self._log(str(error))
                has_woken, last_error = False, error
            stop.wait(time.monotonic() - started)  # to leave the service half of its time
            if not has_woken:
                self._claims.has_released.wait(_LONGEST_PAUSE)

    def wake(self) -> bool:
        """Wake about as many pods as there are nodes for, by priority, and return if any."""
        with self._lock:
            waiting = {question: list(pods.values()) for question, pods in self._pods.items()}
        woken = list[tuple[Pod, frozenset[str]]]()
        for (namespace, containers, nodes), pods in waiting.items():
            fitting = self._claims.judge(namespace, containers, list(nodes)).passing
            if fitting or not nodes:
                pods.sort(key=_urgency)
                woken += [(pod, nodes) for pod in pods[: max(_FEWEST_AT_ONCE, len(fitting))]]
        for pod, nodes in sorted(woken, key=lambda each: _urgency(each[0])):
            self.forget(pod.uid)  # first, since kube-scheduler may be refused again at once
            try:
                self._cluster.wake(pod)
            except ClusterError:
                self.add(pod, nodes)
                raise
        return bool(woken)


def _urgency(pod: Pod) -> tuple[int, str]:
    return -pod.priority, pod.since
