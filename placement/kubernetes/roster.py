"""The pods of each node, and those that are nominated to it, as the watch has last shown them."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from placement.kubernetes.pods import Pod

_LAG_SECONDS = 1  # by which kube-scheduler's watch and ours may differ
_HOLD_SECONDS = 30


@dataclass
class _Hold:
    """A nominated pod's hold on its node. It runs out, since a nomination may last for ever."""

    pod: Pod
    since: float
    until: float

    def outlast(self, other: Pod) -> None:
        if other.ends_by and other.priority < self.pod.priority:
            self.until = max(self.until, other.ends_by + _HOLD_SECONDS)


class Roster:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._place_of: dict[str, str] = {}  # a node or a nominated node, by uid
        self._bound = defaultdict[str, dict[str, Pod]](dict)  # by node and uid
        self._holds: dict[str, _Hold] = {}  # by uid
        self._known_from: dict[str, float] = {}  # when kube-scheduler has surely seen it bound
        self._expected: tuple[str, Collection[str]] | None = None

    def reset(self, pods: Collection[Pod]) -> None:
        with self._changed:
            for uid in self._place_of.keys() - {each.uid for each in pods}:
                self._remove(uid)
            self._known_from = {each.uid: 0 for each in pods if each.node}
            for each in sorted(pods, key=lambda each: not each.node):
                self.note(each)

    def note(self, pod: Pod) -> None:
        with self._changed:
            hold, known_from = self._holds.get(pod.uid), self._known_from.get(pod.uid)
            self._remove(pod.uid)
            if pod.node and not pod.has_ended:
                self._add_bound(pod, pod.node, known_from)
            elif pod.nominated and not pod.has_ended:
                self._add_hold(pod, pod.nominated, hold)
            self._changed.notify_all()

    def vouch(self, uid: str) -> None:
        """Note that kube-scheduler itself is binding the pod, and so knows where it is."""
        with self._changed:
            self._known_from[uid] = 0

    def expect(self, uid: str, nodes: Collection[str]) -> None:
        """Note that kube-scheduler is about to nominate the pod to one of the nodes."""
        with self._changed:
            if (hold := self._holds.get(uid)) and hold.pod.nominated in nodes:
                self._add_hold(hold.pod, str(hold.pod.nominated), None)  # it may evict there again
            self._expected = uid, nodes

    def settle(self, pod: Pod) -> Pod:
        """Return the pod with its latest nomination, after a brief wait for any that is expected.

        kube-scheduler's next call could overtake that.
        """
        if expected := self._expected:
            uid, nodes = expected
            self._wait_for(lambda: self._place_of.get(uid) in nodes)
            self._expected = None
        hold = self._holds.get(pod.uid)
        return pod._replace(nominated=hold.pod.nominated) if hold else pod

    def await_pods(self, uids: Collection[str]) -> None:
        """Wait briefly until these pods are bound, as kube-scheduler assumes that they are."""
        self._wait_for(lambda: all(u in self._place_of and u not in self._holds for u in uids))

    def on(self, node: str) -> list[Pod]:
        with self._changed:
            return list(self._bound.get(node, {}).values())

    def is_known(self, pod: Pod) -> bool:
        """Return whether kube-scheduler can be trusted to have seen a pod on its node."""
        return self._known_from.get(pod.uid, float("inf")) <= time.monotonic()

    def ahead_of(self, pod: Pod) -> list[Pod]:
        """Return the other nominated pods of no lower priority, which kube-scheduler counts."""
        with self._changed:
            return [e.pod for e in self._rivals(pod)]

    def holding(self, pod: Pod) -> list[Pod]:
        """Return those of them for which the pod must keep off their nodes."""
        with self._changed:
            own = self._place_of.get(pod.uid, pod.nominated), pod.priority
            # Equals that have preempted on one node must not wait for each other.
            return [
                each.pod
                for each in self._rivals(pod)
                if time.time() < each.until and (each.pod.nominated, each.pod.priority) != own
            ]

    def _rivals(self, pod: Pod) -> Iterable[_Hold]:
        holds = self._holds.values()
        return (e for e in holds if e.pod.priority >= pod.priority and e.pod.uid != pod.uid)

    def _add_bound(self, pod: Pod, node: str, known_from: float | None) -> None:
        self._place_of[pod.uid], self._bound[node][pod.uid] = node, pod
        soon = time.monotonic() + _LAG_SECONDS
        self._known_from[pod.uid] = soon if known_from is None else known_from
        for hold in self._holds.values() if pod.ends_by else ():
            if hold.pod.nominated == node and time.time() < hold.since + _HOLD_SECONDS:
                hold.outlast(pod)  # it may be a victim

    def _add_hold(self, pod: Pod, node: str, hold: _Hold | None) -> None:
        if not hold or hold.pod.nominated != node:
            hold = _Hold(pod, time.time(), time.time() + _HOLD_SECONDS)
            for each in self.on(node):
                hold.outlast(each)
        self._place_of[pod.uid], self._holds[pod.uid] = node, hold

    def _remove(self, uid: str) -> None:
        self._holds.pop(uid, None)
        self._known_from.pop(uid, None)
        if (node := self._place_of.pop(uid, "")) in self._bound:
            self._bound[node].pop(uid, None)
            if not self._bound[node]:
                del self._bound[node]

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(condition, _LAG_SECONDS / 2)
