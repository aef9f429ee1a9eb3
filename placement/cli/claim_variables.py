"""The environment variables that tell a user's command about a claim."""

from collections.abc import Mapping
from typing import Any, TypeVar

import orjson

from placement.model.fleet.cpus import format_cpu_list, parse_cpu_list

T = TypeVar("T")


def of(consumer: str, placement: Mapping[str, Any]) -> dict[str, str]:
    """Return the variables for a placement. All but `host` and `allocations` may be missing."""
    nodes, devices = (
        of_all_groups(placement.get(key, {})) for key in ("numa_node_ids", "pci_addresses")
    )
    return {
        "PLACEMENT_CONSUMER": consumer,
        "PLACEMENT_HOST": placement["host"]["name"],
        "PLACEMENT_DOMAIN": placement.get("domain") or "",
        "PLACEMENT_CPUS": format_cpu_list(cpu_ids(placement.get("cpus", {}))),
        "PLACEMENT_ALLOCATIONS": orjson.dumps(placement["allocations"]).decode(),
        "PLACEMENT_NUMA_NODES": format_cpu_list(nodes),
        "PLACEMENT_PCI_ADDRESSES": ",".join(sorted(devices)),
    }


def of_all_groups(by_group: Mapping[str, list[T]]) -> set[T]:
    return {each for items in by_group.values() for each in items}


def cpu_ids(cpu_lists: Mapping[str, str]) -> frozenset[int]:
    return frozenset(cpu for text in cpu_lists.values() for cpu in parse_cpu_list(text))
