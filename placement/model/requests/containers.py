"""The containers of a Kubernetes pod, and what each of them keeps while the pod lives.

An init container ends before the next container starts. The kubelet gives its CPUs and devices to
later containers first, and frees what they leave over only with the pod.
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


class Reuse(NamedTuple):
    """An amount that a container takes over from an init container."""

    giver: str
    resource_class: str
    amount: int


def reuses(containers: Sequence[Container]) -> dict[str, list[Reuse]]:
    """Return what each container takes over, by its name."""
    found: dict[str, list[Reuse]] = {}
    reusable = Counter[tuple[str, str]]()  # by init container and class
    for container in containers:
        own, lacking = [], Counter(dict(container.resources))
        for (giver, name), left in reusable.items():
            if amount := min(left, lacking[name]):
                own.append(Reuse(giver, name, amount))
                reusable[giver, name] -= amount
                lacking[name] -= amount
        if container.is_init:
            reusable.update({(container.name, name): n for name, n in container.resources})
        found[container.name] = own
    return found


def kept_groups(containers: Sequence[Container]) -> dict[str, Group]:
    """Return a group for each container that keeps something, with the amounts that it keeps."""
    kept = {each.name: Counter(dict(each.resources)) for each in containers}
    for own in reuses(containers).values():
        for giver, name, amount in own:
            kept[giver][name] -= amount
    return {name: Group(tuple((+own).items())) for name, own in kept.items() if +own}
