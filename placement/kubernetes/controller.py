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
from placement.kubernetes.claims import PodClaims
from placement.kubernetes.cluster import Cluster, ClusterError
from placement.kubernetes.judging import Judge
from placement.kubernetes.lease import Lease, NotLeading
from placement.kubernetes.pods import Pod
from placement.kubernetes.preemption import Preemption
from placement.kubernetes.waiting import Waiting
from placement.kubernetes.words import REASON_PREFIX, obstacle_of
from placement.model.errors import PlacementError

_LIST_SECONDS, _SOON_SECONDS, _TICK_SECONDS, _POLL_SECONDS = 300, 10, 2, 0.05
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4  # seconds between tries after a failure


class Controller:
    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        user_id: str | None,
        log: Callable[[str], None],
        lease: Lease | None = None,
    ) -> None:
        self.cluster, self.log, self._lease = cluster, log, lease
        self.claims = PodClaims(client, cluster, user_id, log, lease)
        self.standing = self.claims.standing
        self.judge = Judge(client, self.claims, cluster.classes)
        self.preemption = Preemption(client, cluster, self.claims, log)
        self.waiting = Waiting(self.judge, cluster, log)
        self.has_adopted = False  # the pods that were bound before it began to lead
        self.is_active = threading.Event()  # it leads, and has tried to adopt them
        if not lease:
            self.is_active.set()
        self.stop = threading.Event()
        self._events: queue.SimpleQueue[Pod | None] | None = None  # None ends a broken watch
        self._list_due = -math.inf
        self._list_seconds: float = _LIST_SECONDS

    @property
    def is_ready(self) -> bool:
        """Whether it has adopted or, with a lease, has reached both servers and so could lead."""
        if self._lease:
            return self._lease.has_been_read and self.claims.nodes.stated is not None
        return self.has_adopted

    def run(self) -> None:
        """Run until `stop` is set. A failure is logged once, and tried again with back-off."""
        _start(self.waiting.run, self.stop, self.claims.ledger.has_released)
        if self._lease:
            _start(self._lease.run, self.stop, self.log)
        pause, last_error = _FIRST_PAUSE, None
        while not self.stop.wait(self.standing.retry_at - time.monotonic()):
            try:
                if not self.standing.is_leading:
                    self._stand_by()
                    continue
                if self._must_list():
                    self._list()
                    if last_error:
                        self.log("The claims are in line with the pods again.")
                        last_error = None
                self._follow_for(_TICK_SECONDS)
                self.claims.nodes.refresh(_TICK_SECONDS)
                self.claims.retry_adoptions()
                pause = _FIRST_PAUSE
            except NotLeading:
                continue
            except PlacementError as error:
                self.standing.suspend(error)
                self._activate()
                if (text := obstacle_of(error)) != last_error:
                    self.log(f"Pods that need alignment must wait. {error}")
                self.stop.wait(pause)
                pause, last_error = min(2 * pause, _LONGEST_PAUSE), text

    def _stand_by(self) -> None:
        """Leave the pods to another extender, but keep the pools, which an outage would hide."""
        if self.is_active.is_set():
            self.log("Standing by, since the lease is another's or cannot be read.")
        self.is_active.clear()
        self.standing.suspend(NotLeading())
        self.has_adopted, self._events = False, None
        self.claims.ledger.entries, self.claims.ledger.gaps = {}, {}
        for uid in self.waiting.uids:
            self.waiting.forget(uid)
        self.claims.nodes.refresh(_TICK_SECONDS)
        self.stop.wait(_POLL_SECONDS)

    def _activate(self) -> None:
        if self.standing.is_leading and not self.is_active.is_set():
            self.log("Leading, since this pod's kube-scheduler holds the lease.")
            self.is_active.set()

    def _must_list(self) -> bool:
        return not self._events or self.claims.may_differ or time.monotonic() > self._list_due

    def _list(self) -> None:
        while self._events and not self._events.empty():  # the list is newer than these
            if self._events.get() is None:
                self._events = None
        # A claim whose request has timed out may still be made, so more lists follow a failure.
        # The same goes for the last requests of a former leader.
        is_new_leader, waiting = self._lease and not self.has_adopted, self.waiting.uids
        is_routine = time.monotonic() > self._list_due and not is_new_leader
        seconds = 2 * self._list_seconds if is_routine else _SOON_SECONDS
        pods = self.claims.reconcile(self._watch_from)
        pending = {pod.uid: pod for pod in pods if not pod.node}
        for uid in waiting - pending.keys():
            self.waiting.forget(uid)
        self._activate()
        for pod in () if self.has_adopted else pending.values():
            if REASON_PREFIX in pod.refusal:
                self.waiting.add(pod, ())
        self.has_adopted, self._list_seconds = True, min(seconds, _LIST_SECONDS)
        self._list_due = time.monotonic() + self._list_seconds
        self.claims.ledger.has_released.set()

    def _watch_from(self, pods: list[Pod], version: str) -> None:
        if not self._events:
            self._events = queue.SimpleQueue()
            self.claims.roster.reset(pods)
            _start(self._watch, version, self._events)

    def _watch(self, version: str, events: "queue.SimpleQueue[Pod | None]") -> None:
        try:
            for pod in self.cluster.watch(version):
                if events is not self._events:
                    return
                self.claims.roster.note(pod)  # at once, however many events wait for the service
                events.put(pod)
        except ClusterError as error:
            self.log(f"Listing the pods again. {error}")
            self.stop.wait(1)  # in case every watch fails at once
        finally:
            events.put(None)

    def _follow_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._events and time.monotonic() < deadline and not self.claims.may_differ:
            self.standing.require_lead()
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


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
