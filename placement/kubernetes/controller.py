"""Keeping the claims in line with the pods, by list and watch.

A watch applies each change. At the start, after any failure and at intervals, a new list is
compared with all the claims, so nothing depends on an event that may have been missed.
"""

import math
import queue
import threading
import time
from collections.abc import Callable

from placement.client import Client
from placement.kubernetes.claims import PodClaims, obstacle_of
from placement.kubernetes.cluster import Cluster, ClusterError
from placement.kubernetes.pods import Pod
from placement.kubernetes.waiting import Waiting
from placement.model.errors import PlacementError

REASON_PREFIX = "placement: "  # of all that the extender puts into a pod's status
_LIST_SECONDS, _SOON_SECONDS, _TICK_SECONDS, _POLL_SECONDS = 300, 10, 2, 0.05
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4  # seconds between tries after a failure


class Controller:
    def __init__(
        self, client: Client, cluster: Cluster, user_id: str | None, log: Callable[[str], None]
    ) -> None:
        self.cluster, self.log = cluster, log
        self.claims = PodClaims(client, cluster, user_id, log)
        self.waiting = Waiting(self.claims, cluster, log)
        self.has_adopted = False  # the pods that were bound before the start
        self.stop = threading.Event()
        self._events: queue.SimpleQueue[Pod | None] | None = None  # None ends a broken watch
        self._list_due = -math.inf
        self._list_seconds: float = _LIST_SECONDS

    def run(self) -> None:
        """Run until `stop` is set. A failure is logged once, and tried again with back-off."""
        threading.Thread(target=self.waiting.run, args=[self.stop], daemon=True).start()
        pause, last_error = _FIRST_PAUSE, None
        while not self.stop.wait(self.claims.retry_at - time.monotonic()):
            try:
                if self._must_list():
                    self._list()
                    if last_error:
                        self.log("The claims are in line with the pods again.")
                        last_error = None
                self._follow_for(_TICK_SECONDS)
                self.claims.nodes.refresh(_TICK_SECONDS)
                self.claims.retry_adoptions()
                pause = _FIRST_PAUSE
            except PlacementError as error:
                self.claims.suspend(error)
                if (text := obstacle_of(error)) != last_error:
                    self.log(f"Pods that need alignment must wait. {error}")
                self.stop.wait(pause)
                pause, last_error = min(2 * pause, _LONGEST_PAUSE), text

    def _must_list(self) -> bool:
        return not self._events or self.claims.may_differ or time.monotonic() > self._list_due

    def _list(self) -> None:
        while self._events and not self._events.empty():  # the list is newer than these
            if self._events.get() is None:
                self._events = None
        # A claim whose request has timed out may still be made, so more lists follow a failure.
        is_routine, waiting = time.monotonic() > self._list_due, self.waiting.uids
        seconds = 2 * self._list_seconds if is_routine else _SOON_SECONDS
        pods, version = self.claims.reconcile()
        pending = {pod.uid: pod for pod in pods if not pod.node}
        for uid in waiting - pending.keys():
            self.waiting.forget(uid)
        for pod in () if self.has_adopted else pending.values():
            if REASON_PREFIX in pod.refusal:
                self.waiting.add(pod, ())
        if not self._events:
            self._events = queue.SimpleQueue()
            threading.Thread(target=self._watch, args=[version, self._events], daemon=True).start()
        self.has_adopted, self._list_seconds = True, min(seconds, _LIST_SECONDS)
        self._list_due = time.monotonic() + self._list_seconds
        self.claims.has_released.set()

    def _watch(self, version: str, events: "queue.SimpleQueue[Pod | None]") -> None:
        try:
            for pod in self.cluster.watch(version):
                events.put(pod)
        except ClusterError as error:
            self.log(f"Listing the pods again. {error}")
            self.stop.wait(1)  # in case every watch fails at once
        finally:
            events.put(None)

    def _follow_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._events and time.monotonic() < deadline and not self.claims.may_differ:
            try:
                pod = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if pod is None:
                self._events = None
                return
            if pod.node or pod.has_ended:
                self.waiting.forget(pod.uid)
            self.claims.follow(pod)
