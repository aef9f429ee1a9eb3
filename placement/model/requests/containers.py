"""The containers of a Kubernetes pod, and what each of them keeps while the pod lives.

An init container ends before the next container starts. The kubelet gives its CPUs and devices to
later containers, and frees what they leave over only with the pod. It may pass some over, so a pod
can hold more than this module says, but never less.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from placement.model.requests.queries import Group

POD = "POD"  # the type of a pod's consumer
CLUSTER_PREFIX = "kubernetes:"  # its user_id is this and the name of its cluster


class Container(NamedTuple):
    name: str
    resources: tuple[tuple[str, int], ...]
    is_init: bool = False  # a sidecar runs on, and so is not one
    is_sidecar: bool = False


def kept_groups(containers: Sequence[Container]) -> dict[str, Group]:
    """Return a group for each container that keeps something, if all is reused that can be."""
    kept: dict[str, Counter[str]] = {}
    for at, container in enumerate(containers):
        lacking = Counter(dict(container.resources))
        for giver in (each.name for each in containers[:at] if each.is_init):
            reused = kept[giver] & lacking
            kept[giver], lacking = kept[giver] - reused, lacking - reused
        kept[container.name] = Counter(dict(container.resources))
    return {name: Group(tuple(own.items())) for name, own in kept.items() if own}


def is_pod(consumer_type: str | None, user_id: str) -> bool:
    """Return whether a consumer is a pod that the extender has claimed for."""
    return consumer_type == POD and user_id.startswith(CLUSTER_PREFIX)
