"""Whether the extender can make claims now, and if not, why."""

import contextlib
import threading
import time
from collections.abc import Iterator

from placement.client import ClientError, Conflict, Invalid
from placement.kubernetes.lease import Lease, NotLeading
from placement.kubernetes.nodes import Nodes
from placement.kubernetes.pods import Containers
from placement.kubernetes.words import obstacle_of
from placement.model.errors import PlacementError

_PATIENCE = 1  # seconds


class Standing:
    def __init__(self, nodes: Nodes, lease: Lease | None) -> None:
        self.obstacle: str | None = "the extender is starting"  # only `resume` clears it
        self.retry_at = 0.0  # before which the service has asked not to be called, by Retry-After
        self._nodes, self._lease = nodes, lease
        self._followed: object = None  # what the nodes stated when the claims were last in line
        self._resumed = threading.Condition()

    @property
    def is_leading(self) -> bool:
        return not self._lease or self._lease.is_held

    @property
    def is_behind(self) -> bool:
        """Whether the claims have yet to follow a change of what the nodes align."""
        return self._nodes.stated != self._followed

    def require_lead(self) -> None:
        """Raise NotLeading unless this extender may write. It comes right before each write."""
        if not self.is_leading:
            self.suspend(error := NotLeading())
            raise error

    def catch_up(self, containers: Containers, unless_within: float = 0) -> None:
        """Read the pools for a pod. If they have changed, wait until the claims have followed."""
        if containers and not self.obstacle:
            with contextlib.suppress(ClientError), self.minding_outages():
                self._nodes.refresh(unless_within)
            with self._resumed:
                if not self._resumed.wait_for(lambda: not self.is_behind, _PATIENCE):
                    self.obstacle = self.obstacle or "the extender is reading the cluster's pods"

    def suspend(self, error: PlacementError) -> None:
        """Refuse aligned pods at once from now on, so that other pods wait for no timeout."""
        if isinstance(error, ClientError):
            self.retry_at = time.monotonic() + error.retry_after
        self.obstacle = obstacle_of(error)

    def resume(self, followed: object) -> None:
        with self._resumed:
            self.obstacle, self._followed = None, followed
            self._resumed.notify_all()

    @contextlib.contextmanager
    def minding_outages(self) -> Iterator[None]:
        """Suspend on an error that is not the pod's own."""
        try:
            yield
        except (Invalid, Conflict):
            raise
        except ClientError as error:
            self.suspend(error)
            raise
