"""Following one kubelet from round to round, and sending the service what it gave to pods."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from placement.agent.hardware.machine import Machine
from placement.agent.kubelet import checkpoints, contradictions, devices
from placement.agent.kubelet.checkpoints import Checkpoints, Container
from placement.client import Client, errors, shapes
from placement.model.descriptions.pools import Pool
from placement.model.descriptions.reports import Report, ReportedProvider
from placement.model.fleet.cpus import format_cpu_list
from placement.model.fleet.hardware import WHOLE_DEVICE_CLASSES, DeviceKind, divided_trait
from placement.model.names import canonical_uuid

# A pod's claim and the kubelet's files change at different moments, so a short gap is no fault.
PATIENCE_SECONDS = 30
_DEFAULT_CLASSES = {"nvidia.com/gpu": WHOLE_DEVICE_CLASSES[DeviceKind.GPU]}


class Watcher:
    """Reads the files in a kubelet's folder. `classes` maps more extended resources."""

    def __init__(
        self, folder: Path, classes: Mapping[str, str] | None = None, patience: float = 0
    ) -> None:
        self._folder, self._patience = folder, patience
        self._classes = {**_DEFAULT_CLASSES, **(classes or {})}
        self._healthy: dict[str, frozenset[str]] = {}  # the last ids that each plugin listed
        self._first_seen: dict[str, float] = {}  # of each warning that has to last

    def read(self, pool: Pool) -> Checkpoints:
        files = checkpoints.read(self._folder, needs_memory=pool.memory.is_static)
        listed = files.devices.healthy if files.devices else {}
        self._healthy |= {resource: ids for resource, ids in listed.items() if ids}
        return files

    def offered(
        self,
        tree: Sequence[ReportedProvider],
        stored: Callable[[], Sequence[shapes.TreeProvider]] = tuple,
    ) -> Sequence[ReportedProvider]:
        """Return the tree less the devices that the kubelet divides, or takes for unhealthy.

        A class whose plugin has listed nothing since the agent started stays as it is `stored`.
        """
        for name in sorted(set(self._classes.values())):
            lists = (ids for each, ids in self._healthy.items() if self._classes.get(each) == name)
            if healthy := frozenset[str]().union(*lists):
                tree = devices.as_kubelet_offers(tree, name, healthy)
            else:
                divided = any(divided_trait(name) in each["traits"] for each in stored())
                reserved = {each["uuid"] for each in stored() if _is_reserved(each, name)}
                tree = devices.as_last_reported(tree, name, reserved, divided=divided)
        return tree

    def correct(
        self, client: Client, files: Checkpoints, pool: Pool, machine: Machine, report: Report
    ) -> tuple[list[str], list[str]]:
        """Have the service correct the pods' claims, and return the changes and all warnings.

        It is done in every round, since the claims change too.
        """
        answer = self._send(client, files, report)
        reserved = {cpu for each in report.providers for cpu in each.cpus.reserved}
        doubts = [
            f"Pod {uid} has exclusive CPUs, but no claim. Is the extender running?"
            for uid in answer["unclaimed"]
        ]
        if files.cpus:
            doubts += contradictions.of_strict_reservation(files.cpus, pool, machine, reserved)
        found = contradictions.find(files, pool, machine, reserved)
        warnings = [*files.faults, *found, *answer["warnings"], *self._lasting(doubts)]
        return answer["changes"], warnings

    def _send(self, client: Client, files: Checkpoints, report: Report) -> shapes.Correction:
        if not (files.cpus or files.memory or files.devices):
            return {"changes": [], "warnings": [], "unclaimed": []}
        exclusive = files.cpus.exclusive if files.cpus and files.cpus.is_static else {}
        cpus = _by_pod({each: format_cpu_list(ids) for each, ids in exclusive.items()})
        given = self._devices(files, report.providers[0].traits)
        try:
            return client.correct_pods(report.host, cpus, devices=given, memory=_memory(files))
        except errors.Invalid as error:
            refusal = f"The kubelet's files are refused: {error.detail}"
            return {"changes": [], "warnings": [refusal], "unclaimed": []}

    def _devices(self, files: Checkpoints, traits: Set[str]) -> dict[str, Any] | None:
        """Return the NUMA node of each device that can be counted, by pod, class and id."""
        if not files.devices:
            return None
        found = defaultdict[str, dict[str, dict[str, int | None]]](dict)
        for each in files.devices.given:
            name = self._classes.get(each.resource)
            # A pod keeps its part of a device after the sharing has ended.
            if name and divided_trait(name) not in traits and not devices.is_part(each.id):
                found[each.container.pod].setdefault(name, {})[each.id] = each.numa_node
        return _claimable(found)

    def _lasting(self, warnings: Iterable[str]) -> list[str]:
        """Return those of the warnings that every round has had for long enough."""
        now = time.monotonic()
        self._first_seen = {each: self._first_seen.get(each, now) for each in warnings}
        return [each for each, since in self._first_seen.items() if now - since >= self._patience]


def _is_reserved(provider: shapes.TreeProvider, resource_class: str) -> bool:
    inventory = provider["inventories"].get(resource_class)
    return inventory is not None and inventory["reserved"] >= inventory["total"]


def _memory(files: Checkpoints) -> dict[str, Any] | None:
    if not (files.memory and files.memory.is_static):
        return None
    return _by_pod(
        {
            container: {"numa_nodes": sorted(each.numa_nodes), "resources": each.resources}
            for container, each in files.memory.given.items()
        }
    )


def _by_pod(by_container: Mapping[Container, object]) -> dict[str, Any]:
    found = defaultdict[str, dict[str, object]](dict)
    for container, value in by_container.items():
        found[container.pod][container.name] = value
    return _claimable(found)


def _claimable(by_pod: Mapping[str, object]) -> dict[str, Any]:
    """Return the pods whose uid is a uuid. A static pod may have any, and then has no claim."""
    return {uid: value for uid, value in by_pod.items() if canonical_uuid(uid)}
