"""A pod, and what a kubelet may align of it: its exclusive CPUs, its memory and its devices."""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from placement.client import shapes
from placement.kubernetes import totals
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.hardware import MEMORY_MB, huge_page_class
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.names import canonical_uuid
from placement.model.requests.containers import POD, Container

Json = Mapping[str, Any]
Containers = tuple[Container, ...]

# A static pod is known to its kubelet by this annotation of its mirror in the API, not by the uid.
_MIRROR = "kubernetes.io/config.mirror"
_RANDOM = 4  # the version of the uuids that the API server makes
_HUGE_PAGES = "hugepages-"
# The volumes that no other pod of a node can be in the way of.
_PRIVATE_VOLUMES = {
    *("name", "configMap", "downwardAPI", "emptyDir", "hostPath", "image", "projected", "secret")
}


class Pod(NamedTuple):
    uid: str
    namespace: str
    name: str
    consumer: str  # the uuid of its claim
    containers: Containers  # those that need something aligned, in the order in which they start
    node: str | None
    has_ended: bool
    priority: int
    since: str  # when it was bound, or else created
    refusal: str  # why kube-scheduler last left it pending
    nominated: str | None  # the node on which it has preempted, while it is pending
    ends_by: float | None  # a POSIX time, if it is terminating
    labels: Mapping[str, str]
    requests: Mapping[str, int]  # what it takes of a node's totals
    repels: bool  # whether its anti-affinity can keep pods off a node
    is_choosy: bool  # whether any other pod may keep it off a node that has room
    contested: frozenset[str]  # the kinds of things it uses that a pod with the same may deny it
    is_mirror: bool  # of a static pod, which runs on when this is deleted

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def as_consumer(self, user_id: str) -> shapes.NewConsumer:
        return shapes.NewConsumer(
            uuid=self.consumer, project_id=self.namespace, user_id=user_id, consumer_type=POD
        )


def host_of(held: shapes.Consumer) -> str:
    """Return the name of the host of a pod's claim."""
    return next((each["name"] for each in held["hosts"]), "")


def parse(pod: Json, classes: Mapping[str, str]) -> Pod:
    """Return a pod from the API's JSON. `classes` has the class of each extended resource."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    mirrored = canonical_uuid((metadata.get("annotations") or {}).get(_MIRROR, ""))
    if mirrored and uuid.UUID(mirrored).version == _RANDOM:
        mirrored = None  # it could be another pod's uid, and anyone can write an annotation
    conditions = status.get("conditions") or ()
    scheduled: Json = next((each for each in conditions if each["type"] == "PodScheduled"), {})
    deleted_at = metadata.get("deletionTimestamp")
    anti_affinity = (spec.get("affinity") or {}).get("podAntiAffinity") or {}
    repels = bool(anti_affinity.get("requiredDuringSchedulingIgnoredDuringExecution"))
    spread = spec.get("topologySpreadConstraints") or ()
    return Pod(
        metadata["uid"],
        metadata["namespace"],
        metadata["name"],
        mirrored or metadata["uid"],
        tuple(_containers(spec, status, classes)),
        spec.get("nodeName"),
        status.get("phase") in ("Succeeded", "Failed"),
        spec.get("priority") or 0,
        scheduled.get("lastTransitionTime") or metadata.get("creationTimestamp") or "",
        scheduled.get("message") or "",
        None if spec.get("nodeName") else status.get("nominatedNodeName"),
        datetime.fromisoformat(deleted_at).timestamp() if deleted_at else None,
        metadata.get("labels") or {},
        totals.of_pod(spec, status),
        repels,
        repels or any(each.get("whenUnsatisfiable") == "DoNotSchedule" for each in spread),
        _contested(spec),
        _MIRROR in (metadata.get("annotations") or {}),
    )


def only(containers: Containers, keeps: Callable[[str], bool]) -> Containers:
    """Return the containers with just the classes that it `keeps`, less those that have none."""
    kept = (
        each._replace(resources=tuple(own for own in each.resources if keeps(own[0])))
        for each in containers
    )
    return tuple(each for each in kept if each.resources)


def classes_of(containers: Containers) -> set[str]:
    return {name for each in containers for name, _ in each.resources}


def _containers(spec: Json, status: Json, classes: Mapping[str, str]) -> Iterator[Container]:
    has_pod_level = any((spec.get("resources") or {}).values())
    is_pinned = status.get("qosClass") == "Guaranteed" and not has_pod_level
    start_first = {each["name"] for each in spec.get("initContainers") or ()}
    for container, in_force, is_init in totals.containers(spec, status):
        amounts = Counter[str]()
        # In a Guaranteed pod, and for any extended resource, a limit equals its request.
        limits = (container.get("resources") or {}).get("limits") or {}
        for name, amount in totals.amounts({**limits, **in_force}).items():
            if name in classes:
                amounts[classes[name]] += amount
            elif is_pinned:
                amounts.update(_pinned(name, amount))
        if own := sorted((name, min(n, MAX_AMOUNT)) for name, n in (+amounts).items()):
            is_sidecar = container["name"] in start_first and not is_init
            yield Container(container["name"], tuple(own), is_init, is_sidecar)


def _pinned(name: str, amount: int) -> dict[str, int]:
    """Return what a Guaranteed container may get to itself of a resource, by class."""
    if name == "cpu" and not amount % 1000:
        return {PCPU: amount // 1000}
    if name == "memory":
        return {MEMORY_MB: math.ceil(amount / 2**20)}
    if name.startswith(_HUGE_PAGES):
        size_kb = math.ceil(totals.number(name.removeprefix(_HUGE_PAGES)) / 1024) or 1
        return {huge_page_class(size_kb): math.ceil(amount / (1024 * size_kb))}
    return {}


def _contested(spec: Json) -> frozenset[str]:
    containers = [*(spec.get("initContainers") or ()), *spec["containers"]]
    uses = {
        "ports": any(port.get("hostPort") for e in containers for port in e.get("ports") or ()),
        "volumes": any(each.keys() - _PRIVATE_VOLUMES for each in spec.get("volumes") or ()),
        "claims": spec.get("resourceClaims"),
    }
    return frozenset(filter(uses.get, uses))
