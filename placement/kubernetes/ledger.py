"""The calls that write one cluster's claims, and what is known of those claims.

The caller holds the lock of the node.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from placement.client import Client, Conflict, Invalid, NotFound, shapes
from placement.kubernetes.pods import Containers, Pod, classes_of, host_of, only
from placement.kubernetes.standing import Standing
from placement.kubernetes.verdicts import as_json
from placement.model.requests.containers import POD

_TAKEN = "placement.schedule.consumer_taken"


class Entry(NamedTuple):
    """The node of a claim, and what its pod had and needed when the claim was made."""

    node: str
    containers: Containers
    need: Containers


class Gap(NamedTuple):
    """A bound pod whose claim lacks some or all of its classes."""

    pod: Pod
    classes: set[str]


class Ledger:
    def __init__(self, client: Client, standing: Standing, log: Callable[[str], None]) -> None:
        self.user_id = ""
        self.entries: dict[str, Entry] = {}  # by consumer
        self.gaps: dict[str, Gap] = {}  # by consumer
        self.is_unsure = False  # whether a failure may have left a claim behind
        self.has_released = threading.Event()
        self._client, self._standing, self._log = client, standing, log

    def closed_to(self, need: Containers) -> set[str | None]:
        """Return the nodes on which the records are wrong for a class of the need."""
        return {e.pod.node for e in list(self.gaps.values()) if e.classes & classes_of(need)}

    def held(self, node: str | None = None) -> list[shapes.Consumer]:
        return list(self._client.consumers(host=node, user_id=self.user_id, consumer_type=POD))

    def claim(self, pod: Pod, need: Containers, node: str) -> None:
        consumers = [pod.as_consumer(self.user_id)]
        self._standing.require_lead()
        try:
            self._client.schedule(
                {
                    "containers": as_json(need),
                    "hosts": [node],
                    "consumers": consumers,
                    "movable": False,
                }
            )
        except (Conflict, Invalid) as error:
            self.is_unsure |= error.code == _TAKEN
            raise
        self.entries[pod.consumer] = Entry(node, pod.containers, need)

    def adopt(self, pod: Pod, need: Containers, node: str) -> None:
        """Claim as many classes as can be for a pod that is on the node, and note the others."""
        adopted, first_error = set[str](), None
        for part in _parts(need):
            self._standing.require_lead()
            try:
                self._client.adopt(node, as_json(part), pod.as_consumer(self.user_id))
            except (Conflict, Invalid, NotFound) as error:
                first_error = first_error or error
                if error.code == _TAKEN:
                    adopted = classes_of(need) if self._is_held_on(pod, node) else adopted
                elif not isinstance(error, NotFound):
                    continue
            else:
                adopted = classes_of(part)
                self._log(f"Adopted pod {pod} on {node}.")
            break
        if adopted:
            self.entries[pod.consumer] = Entry(node, pod.containers, need)
        earlier = self.gaps.get(pod.consumer)
        if not (lacking := classes_of(need) - adopted):
            self.gaps.pop(pod.consumer, None)
            return
        self.gaps[pod.consumer] = Gap(pod, lacking)
        if not earlier or earlier.classes != lacking:
            names = " or ".join(sorted(lacking))
            self._log(f"Cannot adopt pod {pod}, so {node} gets no pod with {names}. {first_error}")

    def has_room(self, need: Containers, node: str) -> bool:
        with contextlib.suppress(Invalid):
            wanted = shapes.ScheduleRequest(containers=as_json(need), hosts=[node])
            return bool(self._client.verdicts(wanted)["fitting"])
        return False

    def release(self, consumer: str, node: str, namespace: str) -> None:
        """Release a claim on the node, if it is that of a pod of this cluster."""
        held = self._claim_of(consumer)
        if held and self._is_own(held, namespace) and host_of(held) == node:
            self._standing.require_lead()
            with contextlib.suppress(NotFound):
                self._client.delete_allocations(consumer)
            self.has_released.set()
        if (entry := self.entries.get(consumer)) and entry.node == node:
            self.entries.pop(consumer, None)

    def _is_held_on(self, pod: Pod, node: str) -> bool:
        held = self._claim_of(pod.consumer)
        if held and host_of(held) == node:
            return True
        self.is_unsure |= bool(held and self._is_own(held, pod.namespace))
        return False

    def _claim_of(self, consumer: str) -> shapes.Consumer | None:
        try:
            return self._client.get_consumer(consumer)
        except NotFound:
            return None

    def _is_own(self, held: shapes.Consumer, namespace: str) -> bool:
        owner = held["consumer_type"], held["user_id"], held["project_id"]
        return owner == (POD, self.user_id, namespace)


def is_for(held: shapes.Consumer, need: Containers) -> bool:
    """Return whether a claim was made for this need, whatever the agent has corrected since."""
    if asked := (held["request"] or {}).get("containers"):
        own = [(each.name, dict(each.resources), each.is_init) for each in need]
        return own == [(each["name"], each["resources"], each.get("init", False)) for each in asked]
    claimed = {name for each in held["allocations"].values() for name in each["resources"]}
    lasting = tuple(each for each in need if not each.is_init)
    return classes_of(lasting) <= claimed <= classes_of(need)


def _parts(need: Containers) -> Iterator[Containers]:
    """Yield the need, and then its parts by class, those with the most classes first."""
    classes = sorted(classes_of(need))
    for size in range(len(classes), 0, -1):
        for kept in itertools.combinations(classes, size):
            yield only(need, kept.__contains__)
