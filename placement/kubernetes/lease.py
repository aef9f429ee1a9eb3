"""Which of several extenders is active: the one whose kube-scheduler holds the scheduler's Lease.

With a single election, the active kube-scheduler never talks to a standby. An extender trusts a
reading of the Lease for a few seconds, and a new leader first waits as long. So two never act at
once, even if one is paused or cut off, and no clocks are compared.
"""

import math
import threading
import time
from collections.abc import Callable

from placement.kubernetes.cluster import Cluster, ClusterError
from placement.model.errors import PlacementError

_POLL_SECONDS, _TRUSTED_SECONDS = 0.5, 4


class NotLeading(PlacementError):
    def __init__(self) -> None:
        super().__init__("the extender is not the leader yet")


class Lease:
    def __init__(self, cluster: Cluster, place: tuple[str, str], hostname: str) -> None:
        """`place` is the namespace and the name of the Lease."""
        self.has_been_read = False
        self._cluster, self._place = cluster, place
        self._prefix = f"{hostname}_"  # kube-scheduler adds a uuid
        self._term: object = None
        self._held = math.inf, -math.inf  # from when, and until when

    @property
    def is_held(self) -> bool:
        start, end = self._held
        return start <= time.monotonic() < end

    def run(self, stop: threading.Event, log: Callable[[str], None]) -> None:
        """Read the Lease until `stop` is set. A failure is logged once."""
        has_failed = False
        while not stop.is_set():
            try:
                self.read()
                has_failed = False
            except ClusterError as error:
                if not has_failed:
                    log(str(error))
                has_failed = True
            stop.wait(_POLL_SECONDS)

    def read(self) -> None:
        asked_at = time.monotonic()
        spec = self._cluster.lease(*self._place)
        holder = spec.get("holderIdentity") or ""
        term = holder, spec.get("acquireTime")
        start = self._held[0] if term == self._term else time.monotonic() + _TRUSTED_SECONDS
        end = asked_at + _TRUSTED_SECONDS if holder.startswith(self._prefix) else -math.inf
        self._term, self._held, self.has_been_read = term, (start, end), True
