"""Parsing the checkpoints of the kubelet's CPU, memory and device managers."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import orjson

from placement.model.errors import Invalid
from placement.model.fleet.cpus import parse_cpu_list
from placement.model.fleet.hardware import MEMORY_MB, huge_page_class
from placement.model.fleet.memory import MIB, parse_bytes

CPU_FILE, MEMORY_FILE = "cpu_manager_state", "memory_manager_state"
DEVICE_FILE = "device-plugins/kubelet_internal_checkpoint"

_Value = TypeVar("_Value")


class Container(NamedTuple):
    pod: str  # its uid
    name: str


@dataclass(frozen=True, slots=True)
class CpuState:
    is_static: bool
    shared: frozenset[int]
    exclusive: dict[Container, frozenset[int]]
    has_pod_level_cpus: bool  # some CPUs are a whole pod's, and so in neither of the above


class Memory(NamedTuple):
    numa_nodes: frozenset[int]
    resources: dict[str, int]  # by class, each above 0


@dataclass(frozen=True, slots=True)
class MemoryState:
    is_static: bool
    reserved_bytes: dict[int, int]  # by NUMA node
    given: dict[Container, Memory]


class GivenDevice(NamedTuple):
    container: Container
    resource: str  # such as nvidia.com/gpu
    id: str
    numa_node: int | None  # None unless its plugin names exactly one


@dataclass(frozen=True, slots=True)
class DeviceState:
    healthy: dict[str, frozenset[str]]  # the ids by resource, none while its plugin restarts
    given: list[GivenDevice]


@dataclass(frozen=True, slots=True)
class Checkpoints:
    """The three files. Each is None if it is absent, or has one of the `faults`."""

    cpus: CpuState | None
    memory: MemoryState | None
    devices: DeviceState | None
    faults: list[str]


def read(folder: Path, *, needs_memory: bool) -> Checkpoints:
    """Return what the files in the kubelet's folder hold. A bad one costs only its own part."""
    faults = []

    def tolerate(name: str, parse: Callable[[Any], _Value], is_needed: bool) -> _Value | None:
        path = folder / name
        try:
            return parse(_content(path))
        except OSError as error:
            if not is_needed and isinstance(error, FileNotFoundError):
                return None
            why = f"Cannot read {path}: {error.strerror}."
        except orjson.JSONDecodeError as error:
            why = f"{path} is half written, or is not JSON: {error}."
        except Invalid as error:
            why = f"{path} is malformed: {error}"
        except (AttributeError, KeyError, TypeError, ValueError):
            why = f"{path} is not in the form of the kubelet's checkpoint."
        faults.append(f"{why} No claim is corrected from it.")
        return None

    return Checkpoints(
        tolerate(CPU_FILE, _cpus, True),
        tolerate(MEMORY_FILE, _memory, needs_memory),
        tolerate(DEVICE_FILE, _devices, False),  # a host may have no device plugin
        faults,
    )


def _content(path: Path) -> Any:
    """Return a file's JSON. Newer kubelets wrap it, as text, in the field `data`."""
    outer = orjson.loads(path.read_bytes())
    return orjson.loads(outer["data"]) if outer.get("data") else outer


def _cpus(state: Any) -> CpuState:
    return CpuState(
        state["policyName"] == "static",
        parse_cpu_list(state.get("defaultCpuSet", "")),
        {container: parse_cpu_list(text) for container, text in _entries(state)},
        bool(state.get("podEntries")),
    )


def _memory(state: Any) -> MemoryState:
    nodes = state.get("machineState") or {}
    return MemoryState(
        state["policyName"] == "Static",
        {
            int(n): _number(each["memoryMap"]["memory"]["systemReserved"])
            for n, each in nodes.items()
        },
        {container: _blocks(blocks) for container, blocks in _entries(state) if blocks},
    )


def _blocks(blocks: Any) -> Memory:
    amounts = Counter[str]()
    for block in blocks:
        if block["type"] == "memory":
            name, unit = MEMORY_MB, MIB
        else:
            unit = parse_bytes(block["type"].removeprefix("hugepages-"))
            name = huge_page_class(_number(unit // 1024, least=1))
        amounts[name] += math.ceil(_number(block["size"]) / unit)
    nodes = frozenset(_number(node) for block in blocks for node in block["numaAffinity"])
    if not nodes:
        raise Invalid("a container's memory lies on no NUMA node.")
    return Memory(nodes, dict(+amounts))


def _devices(state: Any) -> DeviceState:
    registered = state["Data"].get("RegisteredDevices") or {}
    entries = state["Data"].get("PodDeviceEntries") or ()
    return DeviceState(
        {resource: _ids(ids) for resource, ids in registered.items()},
        [each for entry in entries for each in _given(entry)],
    )


def _given(entry: Any) -> Iterator[GivenDevice]:
    container = Container(_name(entry["PodUID"]), _name(entry["ContainerName"]))
    by_node = {int(node): _ids(ids) for node, ids in (entry["DeviceIDs"] or {}).items()}
    for device in sorted(frozenset[str]().union(*by_node.values())):
        node, *others = (node for node, ids in by_node.items() if device in ids)
        known = None if others or node < 0 else node  # the kubelet writes -1 for none
        yield GivenDevice(container, _name(entry["ResourceName"]), device, known)


def _entries(state: Any) -> Iterator[tuple[Container, Any]]:
    """Yield each container with its entry."""
    for uid, containers in (state.get("entries") or {}).items():
        yield from ((Container(uid, _name(name)), each) for name, each in containers.items())


def _ids(listed: object) -> frozenset[str]:
    if not isinstance(listed, list | None):
        raise Invalid(f"{str(listed)[:80]!r} is not a list of device ids.")
    return frozenset(map(_name, listed or ()))


def _name(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise Invalid(f"{str(value)[:80]!r} is not a name.")
    return value


def _number(value: object, least: int = 0) -> int:
    if not isinstance(value, int) or value < least:
        raise Invalid(f"{str(value)[:80]!r} is not a whole number of {least} or more.")
    return value
