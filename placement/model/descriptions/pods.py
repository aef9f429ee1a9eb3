"""What a host's kubelet has given to pods, as its agent reads that from the kubelet's files."""

from collections.abc import Mapping, Set
from typing import NamedTuple


class MemoryBlocks(NamedTuple):
    """A container's memory and huge pages."""

    numa_node_ids: Set[int]
    amounts: Mapping[str, int]  # by class


class PodReport(NamedTuple):
    """Each part is by a pod's uuid, and lacks the pods that the kubelet has not admitted yet."""

    cpus: Mapping[str, Mapping[str, Set[int]]]  # then by container
    devices: Mapping[str, Mapping[str, Mapping[str, int | None]]]  # NUMA nodes by class and device
    memory: Mapping[str, Mapping[str, MemoryBlocks]]  # then by container
