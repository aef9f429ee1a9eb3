"""Which PCIe switches get a provider, and the devices that lie beneath each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from placement.agent.hardware.machine import SwitchPort
from placement.model.descriptions.reports import ReportedProvider
from placement.model.fleet.hardware import switch_name

# A device's provider under its NUMA node or the root, with the ports that lead to it.
Plugged = tuple[ReportedProvider, Sequence[SwitchPort]]


def with_switches(hostname: str, devices: Sequence[Plugged]) -> list[ReportedProvider]:
    """Return the providers of the switches, parents first, and then the devices beneath them."""
    forks = _forks(devices)
    switches: dict[str, ReportedProvider] = {}
    moved = []
    for device, ports in devices:
        parent = device.parent
        for port in ports:
            if (port.switch, device.parent) in forks:
                name = switch_name(hostname, port.switch)
                switches.setdefault(name, ReportedProvider(name, parent))
                parent = name
        moved.append(replace(device, parent=parent))
    return [*switches.values(), *moved]


def _forks(devices: Sequence[Plugged]) -> set[tuple[str, str | None]]:
    """Return each switch that has devices of one node behind several ports, with that node.

    No device may change its node by lying beneath a switch. So a switch that would belong to
    several nodes, as a hypervisor's may, is left out.
    """
    in_use = defaultdict(set)
    for device, ports in devices:
        for port in ports:
            in_use[port.switch, device.parent].add(port.address)
    forks = [key for key, addresses in in_use.items() if len(addresses) > 1]
    nodes = Counter(switch for switch, _ in forks)
    return {(switch, node) for switch, node in forks if nodes[switch] == 1}
