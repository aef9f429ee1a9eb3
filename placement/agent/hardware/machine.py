"""The hardware of one host as discovered, before any CPU policy is applied."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from placement.model.fleet.hardware import DeviceKind


@dataclass(frozen=True, slots=True)
class NumaNode:
    id: int  # the kernel's node number
    cpus: frozenset[int]  # online, and in no other node
    memory_kb: int  # huge pages included
    huge_pages: Mapping[int, int | None]  # the number of pages (None: unknown), by size in kB
    is_gpu_memory: bool = False
    distances: Mapping[int, int] = field(default_factory=dict)  # to each node, by its number


@dataclass(frozen=True, slots=True)
class SwitchPort:
    """A downstream port of a PCIe switch."""

    switch: str  # the address of the switch's upstream port
    address: str


@dataclass(frozen=True, slots=True)
class PciFunction:
    address: str
    class_code: str  # this and the ids are lower-case hex
    vendor: str | None  # empty if its file is odd, and None in a copy of /sys that lacks the file
    product: str | None
    numa_node: int | None
    virtual_functions: int  # how many SR-IOV virtual functions are enabled
    driver: str | None = None
    ports: tuple[SwitchPort, ...] = ()  # those that lead to it, the outermost first


@dataclass(frozen=True, slots=True)
class Device:
    """A PCI function that a consumer can claim."""

    kind: DeviceKind
    pci: PciFunction
    # How many virtual functions or vGPUs it offers, or None if it is offered whole.
    parts: int | None = None
    gpu_ids: tuple[str, ...] = ()  # how CUDA or ROCm knows a whole GPU
    is_passthrough_only: bool = False


class FpgaMaker(enum.StrEnum):
    INTEL = "INTEL"
    XILINX = "XILINX"


@dataclass(frozen=True, slots=True)
class FpgaSlot:
    """One region of an FPGA card that can be programmed by itself."""

    maker: FpgaMaker
    card: PciFunction
    port: int = 0
    function_id: str | None = None  # identifies the image that is loaded
    region_id: str | None = None  # identifies the interface that an image must be built for


@dataclass(frozen=True, slots=True)
class Limits:
    """What a container may use of the machine. None is no limit."""

    cpus: frozenset[int] | None = None
    cpu_quota: float | None = None  # the time of so many CPUs
    memory_nodes: frozenset[int] | None = None
    memory_kb: int | None = None  # apart from huge pages
    huge_pages: Mapping[int, int] = field(default_factory=dict)  # by size in kB


@dataclass(frozen=True, slots=True)
class Machine:
    architecture: str | None  # as `uname -m` spells it
    flags: frozenset[str]  # those that every CPU has, as /proc/cpuinfo spells them
    cores: tuple[tuple[int, ...], ...]  # the online CPU ids of each core
    sockets: Mapping[int, int]  # the socket id, by CPU id
    caches: Mapping[int, int]  # one CPU that shares its L3 cache, by CPU id
    numa_nodes: tuple[NumaNode, ...]
    devices: tuple[Device, ...]
    fpga_slots: tuple[FpgaSlot, ...]
    limits: Limits
    warnings: tuple[str, ...]  # about the files that were ignored

    @property
    def cpus(self) -> frozenset[int]:
        return frozenset(cpu for core in self.cores for cpu in core)

    @property
    def cpus_without_numa_node(self) -> frozenset[int]:
        return self.cpus.difference(*(numa_node.cpus for numa_node in self.numa_nodes))
