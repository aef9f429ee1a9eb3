"""Keeping the claims in line with the pods, by list and watch.

A watch applies each change. At the start, after any failure and at intervals, a new list is
compared with all the claims, so nothing depends on an event that may have been missed.
"""

import math
import queue
import threading
import time
from collections.abc import Callable

from placement.client import ApiError, Client
from placement.kubernetes.claims import PodClaims
from placement.kubernetes.cluster import Cluster, ClusterError
from placement.kubernetes.pods import Pod
from placement.kubernetes.waiting import Waiting
from placement.model.errors import PlacementError

REASON_PREFIX = "placement: "  # of all that the extender puts into a pod's status
_LIST_SECONDS, _TICK_SECONDS = 300, 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4  # seconds between tries after a failure


class Controller:
    def __init__(
        self, client: Client, cluster: Cluster, user_id: str, log: Callable[[str], None]
    ) -> None:
        self.cluster, self.log = cluster, log
        self.claims = PodClaims(client, cluster, user_id, log)
        self.waiting = Waiting(self.claims, cluster, log)
        self.has_adopted = False  # the pods that were bound before the start
        self.stop = threading.Event()
        self._events: queue.SimpleQueue[Pod | None] | None = None  # None ends a broken watch
        self._list_due = -math.inf
        self._listed_pools: object = None

    def run(self) -> None:
        """Run until `stop` is set. A failure is logged once, and tried again with back-off."""
        threading.Thread(target=self.waiting.run, args=[self.stop], daemon=True).start()
        pause, last_error = _FIRST_PAUSE, None
        while not self.stop.is_set():
            try:
                if self._must_list():
                    self._list()
                    if last_error:
                        self.log("The claims are in line with the pods again.")
                        last_error = None
                self._follow_for(_TICK_SECONDS)
                self.claims.nodes.refresh()
                self.claims.retry_adoptions()
                pause = _FIRST_PAUSE
            except PlacementError as error:
                self.claims.suspend(error)
                text = error.detail if isinstance(error, ApiError) else str(error)
                if text != last_error:
                    self.log(f"Pods that need alignment must wait. {text}")
                self.stop.wait(pause)
                pause, last_error = min(2 * pause, _LONGEST_PAUSE), text

    def _must_list(self) -> bool:
        claims = self.claims
        is_sure = self._events and not (claims.obstacle or claims.may_differ)
        is_due = time.monotonic() > self._list_due or claims.nodes.pools != self._listed_pools
        return is_due or not is_sure

    def _list(self) -> None:
        while self._events and not self._events.empty():  # the list is newer than these
            if self._events.get() is None:
                self._events = None
        is_routine, waiting = time.monotonic() > self._list_due, self.waiting.uids
        self.claims.nodes.refresh()
        pools = self.claims.nodes.pools
        pods, version, has_changed = self.claims.reconcile()
        pending = {pod.uid: pod for pod in pods if not pod.node}
        for uid in waiting - pending.keys():
            self.waiting.forget(uid)
        for pod in () if self.has_adopted else pending.values():
            if REASON_PREFIX in pod.refusal:
                self.waiting.add(pod, ())
        # A watch that has missed a change may hang on a dead connection.
        if not self._events or (is_routine and has_changed):
            self._events = queue.SimpleQueue()
            threading.Thread(target=self._watch, args=[version, self._events], daemon=True).start()
        self.has_adopted, self._listed_pools = True, pools
        self._list_due = time.monotonic() + _LIST_SECONDS
        self.claims.has_released.set()

    def _watch(self, version: str, events: "queue.SimpleQueue[Pod | None]") -> None:
        try:
            for pod in self.cluster.watch(version):
                if events is not self._events:
                    return
                events.put(pod)
        except ClusterError as error:
            self.log(f"Listing the pods again. {error}")
            self.stop.wait(1)  # in case every watch fails at once
        finally:
            events.put(None)

    def _follow_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._events and (left := deadline - time.monotonic()) > 0:
            try:
                pod = self._events.get(timeout=left)
            except queue.Empty:
                return
            if pod is None:
                self._events = None
                return
            if pod.node or pod.has_ended:
                self.waiting.forget(pod.uid)
            self.claims.follow(pod)
