"""What each node's kubelet aligns, as the host's pool states it."""

import math
import time
from collections import defaultdict
from collections.abc import Collection

from placement.client import Client
from placement.kubernetes.pods import Containers, without_cpus
from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import CpuManagerPolicy
from placement.model.requests.scheduling import TopologyPolicy

_PREDICTED = (TopologyPolicy.SINGLE_NUMA_NODE, TopologyPolicy.POD_LEVEL)


class Nodes:
    """A copy of the pools, which is kept through an outage of the service."""

    def __init__(self, client: Client) -> None:
        self.pools: list[tuple[str, bool]] | None = None  # host lists, and if their CPUs are static
        self._client, self._read_at = client, -math.inf
        self._is_static: dict[str, bool] = {}  # by the name of each node that aligns
        self._static: set[str] = set()

    def refresh(self, unless_within: float = 0) -> None:
        """Read the pools again, unless that was done within so many seconds."""
        if time.monotonic() < self._read_at + unless_within:
            return
        pools = [
            (each["hosts"], each["cpu_manager_policy"] == CpuManagerPolicy.STATIC)
            for each in self._client.list_pools()
            if each["topology_policy"] in _PREDICTED
        ]
        if pools != self.pools:
            self._is_static = {
                name: is_static
                for hosts, is_static in pools
                for name in hostlists.expand_stored(hosts)
            }
            self._static = {name for name, is_static in self._is_static.items() if is_static}
        self.pools, self._read_at = pools, time.monotonic()

    def by_need(
        self, containers: Containers, names: Collection[str]
    ) -> dict[Containers, list[str]]:
        """Return the nodes by what each will align of the containers, which may be nothing.

        Until the pools have been read, any node may align everything.
        """
        if self.pools is None:
            return {containers: list(names)}
        if self._static.issuperset(names):  # as is usual, and quick to tell
            return {containers: list(names)}
        by_kind = defaultdict(list)
        for name in names:
            by_kind[self._is_static.get(name)].append(name)
        needs = {True: containers, False: without_cpus(containers), None: ()}
        found = defaultdict[Containers, list[str]](list)
        for kind, own in by_kind.items():
            found[needs[kind]] += own
        return found

    def need(self, containers: Containers, name: str) -> Containers:
        """Return what one node will align of the containers."""
        return next(iter(self.by_need(containers, [name])))
