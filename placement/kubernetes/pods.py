"""What the kubelet will align of a pod: its exclusive CPUs and its devices."""

import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lightkube.utils.quantity import parse_quantity

from placement.client import shapes
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.names import canonical_uuid
from placement.model.requests.containers import POD, Container

Json = Mapping[str, Any]
Containers = tuple[Container, ...]

# A static pod is known to its kubelet by this annotation of its mirror in the API, not by the uid.
_MIRROR = "kubernetes.io/config.mirror"
_RANDOM = 4  # the version of the uuids that the API server makes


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
    )


def without_cpus(containers: Containers) -> Containers:
    """Return what is left to align where the kubelet gives no exclusive CPUs."""
    devices = (
        each._replace(resources=tuple(own for own in each.resources if own[0] != PCPU))
        for each in containers
    )
    return tuple(each for each in devices if each.resources)


def _containers(spec: Json, status: Json, classes: Mapping[str, str]) -> Iterator[Container]:
    has_pod_level = any((spec.get("resources") or {}).values())
    gets_cpus = status.get("qosClass") == "Guaranteed" and not has_pod_level
    for key in ("initContainers", "containers"):
        for container in spec.get(key) or ():
            amounts = Counter[str]()
            # In a Guaranteed pod, and for any extended resource, a limit equals its request.
            for name, text in ((container.get("resources") or {}).get("limits") or {}).items():
                if resource_class := PCPU if name == "cpu" and gets_cpus else classes.get(name):
                    amounts[resource_class] += _whole(text)
            is_init = key == "initContainers" and container.get("restartPolicy") != "Always"
            if +amounts:
                yield Container(container["name"], tuple(sorted((+amounts).items())), is_init)


def _whole(quantity: str) -> int:
    """Return the quantity if it is whole, or else 0."""
    try:
        number = parse_quantity(quantity) or 0
    except ValueError:  # the API server has checked its form, so it is too large
        return MAX_AMOUNT
    return min(int(number), MAX_AMOUNT) if number == int(number) else 0
