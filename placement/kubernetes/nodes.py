"""What each node's kubelet aligns, as the host's pool and traits state it."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from placement.client import Client
from placement.kubernetes.pods import Containers, only
from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import CpuManagerPolicy, MemoryManagerPolicy
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.hardware import divided_trait, is_memory_class
from placement.model.requests.scheduling import TopologyPolicy

_PREDICTED = (TopologyPolicy.SINGLE_NUMA_NODE, TopologyPolicy.POD_LEVEL, TopologyPolicy.RESTRICTED)
_TRAIT_SECONDS = 2


class _Kubelet(NamedTuple):
    pins_cpus: bool
    pins_memory: bool
    divided: frozenset[str] = frozenset()  # the classes that it counts in other units than we do

    def aligns(self, name: str) -> bool:
        if name == PCPU:
            return self.pins_cpus
        return self.pins_memory if is_memory_class(name) else name not in self.divided


class _Stated(NamedTuple):
    pools: list[tuple[str, _Kubelet]]  # each with its host list
    divided: dict[str, frozenset[str]]  # by host


class Nodes:
    """A copy of what the service states, which is kept through an outage."""

    def __init__(self, client: Client, device_classes: Iterable[str]) -> None:
        self.stated: _Stated | None = None
        self._client, self._read_at, self._traits_read_at = client, -math.inf, -math.inf
        self._class_of_trait = {divided_trait(name): name for name in device_classes}
        self._nodes_of: dict[_Kubelet, set[str]] = {}

    def refresh(self, unless_within: float = 0) -> None:
        """Read the pools and traits again, unless that was done within so many seconds."""
        if time.monotonic() < self._read_at + unless_within:
            return
        pools = [
            (
                each["hosts"],
                _Kubelet(
                    each["cpu_manager_policy"] == CpuManagerPolicy.STATIC,
                    each["memory_manager_policy"] == MemoryManagerPolicy.STATIC,
                ),
            )
            for each in self._client.list_pools()
            if each["topology_policy"] in _PREDICTED
        ]
        stated = _Stated(pools, self._divided())
        if stated != self.stated:
            nodes_of = defaultdict(set)
            for hosts, kubelet in pools:
                for name in hostlists.expand_stored(hosts):
                    divided = stated.divided.get(name, frozenset())
                    nodes_of[kubelet._replace(divided=divided)].add(name)
            self._nodes_of = nodes_of
        self.stated, self._read_at = stated, time.monotonic()

    def by_need(
        self, containers: Containers, names: Collection[str]
    ) -> dict[Containers, list[str]]:
        """Return the nodes by what each will align of the containers, which may be nothing.

        Until the pools have been read, any node may align everything.
        """
        if self.stated is None:
            return {containers: list(names)}
        found, rest = defaultdict[Containers, list[str]](list), list(names)
        for kubelet, nodes in self._nodes_of.items():
            if nodes.issuperset(names):  # as is usual, and quick to tell
                return {only(containers, kubelet.aligns): rest}
            if own := list(filter(nodes.__contains__, rest)):
                found[only(containers, kubelet.aligns)] += own
                rest = [name for name in rest if name not in nodes]
        if rest:
            found[()] += rest
        return found

    def need(self, containers: Containers, name: str) -> Containers:
        """Return what one node will align of the containers."""
        return next(iter(self.by_need(containers, [name])))

    def _divided(self) -> dict[str, frozenset[str]]:
        """Return the classes that each host does not count. A filter need not wait for them."""
        if self.stated and time.monotonic() < self._traits_read_at + _TRAIT_SECONDS:
            return self.stated.divided
        found = defaultdict[str, frozenset[str]](frozenset)
        if self._class_of_trait:  # of which only those that exist may be asked for
            for trait in self._client.list_traits(name=f"in:{','.join(self._class_of_trait)}"):
                for host in self._client.list_providers(required=[trait]):
                    found[host["name"]] |= {self._class_of_trait[trait]}
        self._traits_read_at = time.monotonic()
        return found
