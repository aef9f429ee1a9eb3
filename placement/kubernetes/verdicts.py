"""Asking the service which nodes fit a pod, and using a recent answer again.

A verdict only advises, since the claim at binding checks the node again. Where many nodes fit, an
old verdict therefore costs a second try at worst, and spares a call for most pods of a burst.
"""

import threading
from collections.abc import Iterable

from cachetools import TTLCache

from placement.client import Client, shapes
from placement.kubernetes.pods import Containers
from placement.model.requests.containers import Container

MANY_NODES, RECENT_SECONDS = 100, 3
_MOST_KEPT = 64


class RecentVerdicts:
    def __init__(self, client: Client) -> None:
        self._client, self._lock = client, threading.Lock()
        self._recent = TTLCache[tuple[str, Containers], tuple[set[str], shapes.Verdicts]](
            _MOST_KEPT, RECENT_SECONDS
        )

    def of(self, namespace: str, need: Containers, names: list[str]) -> shapes.Verdicts:
        """Return verdicts on these nodes. A recent answer may have others too."""
        with self._lock:
            asked, verdicts = self._recent.get((namespace, need), (set[str](), None))
        if verdicts and asked.issuperset(names):
            fitting = verdicts["fitting"]
            if sum(map(fitting.__contains__, names)) >= MANY_NODES:
                return verdicts
        # The scores go unused, and those of `pack` cost the service next to nothing.
        verdicts = self._client.verdicts(
            {
                "containers": as_json(need),
                "project_id": namespace,
                "hosts": names,
                "strategy": "pack",
            }
        )
        with self._lock:
            self._recent[namespace, need] = set(names), verdicts
        return verdicts

    def forget(self) -> None:
        with self._lock:
            self._recent.clear()


def as_json(containers: Iterable[Container]) -> list[shapes.Container]:
    return [
        {"name": e.name, "resources": dict(e.resources), "init": e.is_init, "sidecar": e.is_sidecar}
        for e in containers
    ]
