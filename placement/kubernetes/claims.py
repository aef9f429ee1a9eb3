"""The claims of one cluster's pods: judging nodes for them, and making and releasing them.

All that changes a node's claims holds that node's lock. So they are made in the order in which its
kubelet sees the pods, and none is released between its claim and its binding.
"""

import contextlib
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from placement.client import (
    ApiError,
    Client,
    ClientError,
    Conflict,
    Invalid,
    NoFit,
    NotFound,
    Unavailable,
    shapes,
)
from placement.kubernetes.cluster import Cluster, ClusterError
from placement.kubernetes.nodes import Nodes
from placement.kubernetes.pods import Containers, Pod
from placement.kubernetes.verdicts import RecentVerdicts, as_json
from placement.model.containers import POD
from placement.model.cpus import PCPU
from placement.model.errors import PlacementError
from placement.model.verdicts import Cause

_TAKEN = "placement.schedule.consumer_taken"
_UNALIGNED_SCORE = 0.5
_NOT_ADOPTED = "a pod that is on the node cannot be recorded yet"


class Refusal(NamedTuple):
    reason: str
    nodes: Sequence[str]
    lacks_room: bool = False  # so that it could help if pods left the nodes


class Judgement(NamedTuple):
    scores: dict[str, float]  # of the nodes that pass, from 0 to 1
    refusals: list[Refusal]


class PodClaims:
    def __init__(
        self, client: Client, cluster: Cluster, user_id: str, log: Callable[[str], None]
    ) -> None:
        self.nodes = Nodes(client)
        # Why no claim can be made now. Only `reconcile` clears it.
        self.obstacle: str | None = "the extender is starting"
        self.may_differ = False  # whether a failure may have left a claim behind
        self.has_released = threading.Event()
        self._client, self._cluster, self._user_id, self._log = client, cluster, user_id, log
        self._verdicts = RecentVerdicts(client)
        self._node_of: dict[str, str] = {}  # by consumer, as far as is known
        self._unadopted: dict[str, Pod] = {}  # by consumer
        self._locks = defaultdict[str, threading.Lock](threading.Lock)
        self._words = {own: name for name, own in cluster.classes.items()}
        self._words[PCPU] = "exclusive CPUs"

    def judge(self, namespace: str, containers: Containers, names: Sequence[str]) -> Judgement:
        """Return which nodes a pod may go to, and why not to the others. It never raises."""
        if containers and not self.obstacle:
            with contextlib.suppress(ClientError), self._minding_outages():
                self.nodes.refresh()
        found = Judgement({}, [])
        for need, own in self.nodes.by_need(containers, names).items():
            if not need:
                found.scores.update(dict.fromkeys(own, _UNALIGNED_SCORE))
                continue
            rest = own
            if unsure := {pod.node for pod in list(self._unadopted.values())}:
                found.refusals.append(Refusal(_NOT_ADOPTED, [e for e in own if e in unsure]))
                rest = [each for each in own if each not in unsure]
            if rest:
                self._add_verdicts(found, namespace, need, rest)
        return found

    def bind(self, pod: Pod, node: str) -> None:
        """Claim for the pod and then bind it, or raise PlacementError and leave it no claim."""
        if not (need := self.nodes.need(pod.containers, node)):
            self._cluster.bind(pod, node)
            return
        if self.obstacle:
            raise PlacementError(self.obstacle)
        with self._minding_outages():
            if earlier := self._node_of.get(pod.consumer):
                self._release_unless_bound(pod, earlier, must=True)
            with self._locks[node]:
                self._claim(pod, need, node)
                try:
                    self._cluster.bind(pod, node)
                except ClusterError:
                    if not self._release_if_elsewhere(pod, node):
                        return  # only the answer was lost
                    raise

    def follow(self, pod: Pod) -> bool:
        """Release or adopt as a change of the pod calls for, and return whether it did."""
        known = self._node_of.get(pod.consumer)
        if pod.has_ended:
            self._unadopted.pop(pod.consumer, None)
            if not (node := known or (pod.containers and pod.node)):
                return False
            with self._locks[node]:
                return self._release(pod.consumer, node, pod.namespace)
        if not pod.node or known == pod.node:
            return False
        return self._adopt(pod, pod.node)

    def reconcile(self) -> tuple[list[Pod], str, bool]:
        """Make the claims agree with a new list of the pods.

        Return those pods, the version from which to watch, and whether a claim had to change.
        """
        self.may_differ = False
        self.nodes.refresh()
        # The claims first: a pod is older than its claim, so one that the list lacks has ended.
        held = self._client.consumers(user_id=self._user_id, consumer_type=POD)
        claimed = {each["uuid"]: (_host_of(each), each["project_id"]) for each in held}
        self._node_of = {uuid: node for uuid, (node, _) in claimed.items()}
        pods, version = self._cluster.list_pods()
        live, changed = {pod.consumer: pod for pod in pods if not pod.has_ended}, False
        for uuid, (node, namespace) in claimed.items():
            if (pod := live.get(uuid)) is None:
                with self._locks[node]:
                    changed |= self._release(uuid, node, namespace)
            elif pod.node != node:
                changed |= self._release_unless_bound(pod, node)
        self._unadopted = {uuid: pod for uuid, pod in self._unadopted.items() if uuid in live}
        for pod in sorted(live.values(), key=lambda each: each.since):
            changed |= self.follow(pod)
        self.obstacle = None
        return pods, version, changed

    def retry_adoptions(self) -> None:
        failed = set()
        for pod in list(self._unadopted.values()):
            if pod.node not in failed and not self.follow(pod):
                failed.add(pod.node)

    def suspend(self, error: PlacementError) -> None:
        """Refuse aligned pods at once from now on, so that other pods wait for no timeout."""
        self.obstacle = obstacle_of(error)

    def _add_verdicts(
        self, found: Judgement, namespace: str, need: Containers, names: list[str]
    ) -> None:
        if obstacle := self.obstacle:
            found.refusals.append(Refusal(obstacle, names))
            return
        try:
            with self._minding_outages():
                verdicts = self._verdicts.of(namespace, need, names)
        except ClientError as error:
            reason = error.detail if isinstance(error, Invalid) else obstacle_of(error)
            found.refusals.append(Refusal(reason, names))
        else:
            fitting = verdicts["fitting"]
            found.scores.update({each: fitting[each] for each in names if each in fitting})
            found.refusals.extend(
                Refusal(self._plain(e["reason"]), e["hosts"], e["cause"] == Cause.NO_ROOM)
                for e in verdicts["refused"]
            )

    def _plain(self, text: str) -> str:
        """Return the service's words with Kubernetes' names in place of classes."""
        return re.sub(r"\w+", lambda word: self._words.get(word[0], word[0]), text)

    @contextlib.contextmanager
    def _minding_outages(self) -> Iterator[None]:
        """Suspend on an error that is not the pod's own."""
        try:
            yield
        except (Invalid, Conflict):
            raise
        except ClientError as error:
            self.suspend(error)
            raise

    def _claim(self, pod: Pod, need: Containers, node: str) -> None:
        consumers = [self._consumer(pod)]
        try:
            self._client.schedule(
                {"containers": as_json(need), "hosts": [node], "consumers": consumers}
            )
        except Conflict as error:
            self._verdicts.forget()
            if isinstance(error, NoFit):
                raise PlacementError(f"node {node} no longer has room for the pod") from None
            self.may_differ |= error.code == _TAKEN
            raise PlacementError(self._plain(error.detail)) from None
        self._node_of[pod.consumer] = node

    def _adopt(self, pod: Pod, node: str) -> bool:
        """Claim for a pod that was bound without the extender, and return whether it did."""
        was_refused = pod.consumer in self._unadopted
        if not (need := self.nodes.need(pod.containers, node)):
            self._unadopted.pop(pod.consumer, None)
            return False
        with self._locks[node]:
            if self._node_of.get(pod.consumer) == node:
                return False
            try:
                self._client.adopt(node, as_json(need), self._consumer(pod))
            except (Conflict, Invalid, NotFound) as error:
                if error.code == _TAKEN:
                    return self._mind_other_claim(pod, node)
                if not was_refused:
                    self._log(
                        f"Cannot adopt pod {pod}, so {node} gets no aligned pod. {error.detail}"
                    )
                self._unadopted[pod.consumer] = pod
                return False
            self._node_of[pod.consumer] = node
        self._unadopted.pop(pod.consumer, None)
        self._log(f"Adopted pod {pod} on {node}.")
        return True

    def _mind_other_claim(self, pod: Pod, node: str) -> bool:
        """Deal with a bound pod whose consumer exists already, and return False."""
        held = self._own_claim(pod.consumer, pod.namespace)
        if held and _host_of(held) != node:
            self.may_differ = True
        else:
            self._node_of[pod.consumer] = node
            if not held:
                self._log(f"Cannot adopt pod {pod}: consumer {pod.consumer} is someone else's.")
        self._unadopted.pop(pod.consumer, None)
        return False

    def _release_unless_bound(self, pod: Pod, node: str, *, must: bool = False) -> bool:
        with self._locks[node]:
            is_released = self._release_if_elsewhere(pod, node)
        if must and not is_released:
            raise PlacementError(f"the pod is bound to node {node} already")
        return is_released

    def _release_if_elsewhere(self, pod: Pod, node: str) -> bool:
        """Release a claim on a locked node and return True, unless the pod is bound there."""
        try:
            current = self._cluster.get(pod.namespace, pod.name, pod.uid)
        except ClusterError:
            self.may_differ = True
            raise
        if current and current.node == node:
            return False
        self._release(pod.consumer, node, pod.namespace)
        return True

    def _release(self, consumer: str, node: str, namespace: str) -> bool:
        """Release a claim on a locked node if it is a pod's of this cluster. Return if it was."""
        held = self._own_claim(consumer, namespace)
        if is_there := bool(held and _host_of(held) == node):
            with contextlib.suppress(NotFound):
                self._client.delete_allocations(consumer)
            self.has_released.set()
        if self._node_of.get(consumer) == node:
            self._node_of.pop(consumer, None)
        return is_there

    def _own_claim(self, consumer: str, namespace: str) -> shapes.Consumer | None:
        try:
            held = self._client.get_consumer(consumer)
        except NotFound:
            return None
        owner = held["consumer_type"], held["user_id"], held["project_id"]
        return held if owner == (POD, self._user_id, namespace) else None

    def _consumer(self, pod: Pod) -> shapes.NewConsumer:
        return shapes.NewConsumer(
            uuid=pod.consumer, project_id=pod.namespace, user_id=self._user_id, consumer_type=POD
        )


def obstacle_of(error: PlacementError) -> str:
    """Return words for a pod's status, which its owner reads, and so without any address."""
    if isinstance(error, ClusterError):
        return "the extender cannot read the cluster's pods"
    if isinstance(error, ApiError) and not isinstance(error, Unavailable):
        return f"the service refuses the extender with status {error.status}"
    return "the service is not answering"


def _host_of(consumer: shapes.Consumer) -> str:
    return next((each["name"] for each in consumer["hosts"]), "")
