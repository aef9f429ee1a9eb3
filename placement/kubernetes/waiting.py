"""Waking the pods that every node has refused.

kube-scheduler knows nothing of the service's records, and would leave such a pod alone for five
minutes. So it is judged again here, and is changed once it would fit.
"""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from placement.kubernetes.cluster import Cluster, ClusterError, Refused
from placement.kubernetes.judging import Judge
from placement.kubernetes.pods import Containers, Pod

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 3  # seconds. The longest finds a quota that was raised.
_FEWEST_AT_ONCE = 10
_STUCK_SECONDS = 10  # between tries of a pod that may not be changed

# A namespace, a need, a priority, a nominated node, and the nodes to ask of.
_Question = tuple[str, Containers, int, str | None, frozenset[str]]


class Waiting:
    def __init__(self, judge: Judge, cluster: Cluster, log: Callable[[str], None]) -> None:
        self._judge, self._cluster, self._log = judge, cluster, log
        self._stuck_until: dict[str, float] = {}  # by uid
        self._pods = defaultdict[_Question, dict[str, Pod]](dict)  # by uid
        self._question_of: dict[str, _Question] = {}
        self._lock = threading.RLock()

    def add(self, pod: Pod, nodes: Iterable[str]) -> None:
        """Wake the pod once it fits one of the nodes or, without any, as soon as possible."""
        question = pod.namespace, pod.containers, pod.priority, pod.nominated, frozenset(nodes)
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

    def run(self, stop: threading.Event, has_released: threading.Event) -> None:
        last_error = None
        while not stop.wait(_SHORTEST_PAUSE):
            started = time.monotonic()
            has_released.clear()
            try:
                has_woken, last_error = self.wake(), None
            except ClusterError as error:
                if not last_error:
                    self._log(str(error))
                has_woken, last_error = False, error
            stop.wait(time.monotonic() - started)  # to leave the service half of its time
            if not has_woken:
                has_released.wait(_LONGEST_PAUSE)

    def wake(self) -> bool:
        """Wake about as many pods as there are nodes for, by priority, and return if any."""
        with self._lock:
            waiting = {question: list(pods.values()) for question, pods in self._pods.items()}
            self._stuck_until = {
                u: t for u, t in self._stuck_until.items() if u in self._question_of
            }
        due, places = list[tuple[Pod, _Question]](), dict[_Question, int]()
        for question, pods in waiting.items():
            fitting = self._judge.judge(pods[0], list(nodes := question[-1])).passing
            if fitting or not nodes:
                due += zip(pods, itertools.repeat(question))
                places[question] = max(_FEWEST_AT_ONCE, len(fitting))
        has_woken = False
        for pod, question in sorted(due, key=lambda each: _urgency(each[0])):
            if places[question] and self._wake(pod, question[-1]):
                places[question] -= 1
                has_woken = True
        return has_woken

    def _wake(self, pod: Pod, nodes: Iterable[str]) -> bool:
        """Return False if the pod may not be changed. Only a failure that all would meet raises."""
        if time.monotonic() < self._stuck_until.get(pod.uid, 0):
            return False
        self.forget(pod.uid)  # first, since kube-scheduler may be refused again at once
        try:
            self._cluster.wake(pod)
        except ClusterError as error:
            self.add(pod, nodes)
            if not isinstance(error, Refused):
                raise
            if pod.uid not in self._stuck_until:
                self._log(str(error))
            self._stuck_until[pod.uid] = time.monotonic() + _STUCK_SECONDS
            return False
        return True


def _urgency(pod: Pod) -> tuple[int, str]:
    return -pod.priority, pod.since
