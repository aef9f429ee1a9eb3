"""The claims of one cluster's pods: judging nodes for them, and making and releasing them.

All that changes a node's claims holds that node's lock. So they are made in the order in which its
kubelet sees the pods, and none is released between its claim and its binding.
"""

import contextlib
import re
import threading
import time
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
from placement.kubernetes.pods import Containers, Pod, host_of
from placement.kubernetes.takeover import take_over
from placement.kubernetes.verdicts import MANY_NODES, RECENT_SECONDS, RecentVerdicts, as_json
from placement.model.errors import PlacementError
from placement.model.fleet.cpus import PCPU
from placement.model.requests.containers import CLUSTER_PREFIX, POD
from placement.model.requests.verdicts import Cause

_TAKEN = "placement.schedule.consumer_taken"
_PATIENCE = 1  # seconds
_NOT_ADOPTED = "a pod that is on the node cannot be recorded yet"


class Refusal(NamedTuple):
    reason: str
    nodes: Sequence[str]
    lacks_room: bool = False  # so that it could help if pods left the nodes


class Judgement(NamedTuple):
    passing: set[str]
    refusals: list[Refusal]


class PodClaims:
    def __init__(
        self, client: Client, cluster: Cluster, user_id: str | None, log: Callable[[str], None]
    ) -> None:
        """Without a `user_id` for the claims, the cluster is named by its uid."""
        self.nodes = Nodes(client)
        # Why no claim can be made now. Only `reconcile` clears it.
        self.obstacle: str | None = "the extender is starting"
        self.retry_at = 0.0  # before which the service has asked not to be called, by Retry-After
        self._is_unsure = False  # whether a failure may have left a claim behind
        self._reconciled_pools: object = None
        self._reconciled = threading.Condition()
        self.has_released = threading.Event()
        self._client, self._cluster, self._log = client, cluster, log
        self._user_id, self._has_taken_over = user_id or "", False
        self._verdicts = RecentVerdicts(client)
        self._node_of: dict[str, str] = {}  # by consumer, as far as is known
        self._unadopted: dict[str, Pod] = {}  # by consumer
        self._locks = defaultdict[str, threading.Lock](threading.Lock)
        self._words = {own: name for name, own in cluster.classes.items()}
        self._words[PCPU] = "exclusive CPUs"

    @property
    def may_differ(self) -> bool:
        """Whether the claims need `reconcile`."""
        return bool(self.obstacle) or self._is_unsure or self._has_new_pools()

    def catch_up(self, containers: Containers, unless_within: float = 0) -> None:
        """Read the pools for a pod. If they have changed, wait until the claims have followed."""
        if containers and not self.obstacle:
            with contextlib.suppress(ClientError), self._minding_outages():
                self.nodes.refresh(unless_within)
            with self._reconciled:
                if not self._reconciled.wait_for(lambda: not self._has_new_pools(), _PATIENCE):
                    self.obstacle = self.obstacle or "the extender is reading the cluster's pods"

    def judge(self, namespace: str, containers: Containers, names: Sequence[str]) -> Judgement:
        """Return which nodes a pod may go to, and why not to the others. It never raises."""
        self.catch_up(containers, RECENT_SECONDS if len(names) >= MANY_NODES else 0)
        found = Judgement(set(), [])
        for need, own in self.nodes.by_need(containers, names).items():
            if not need:
                found.passing.update(own)
                continue
            rest = own
            if unsure := self._unadopted_nodes():
                found.refusals.append(Refusal(_NOT_ADOPTED, [e for e in own if e in unsure]))
                rest = [each for each in own if each not in unsure]
            if rest:
                self._add_verdicts(found, namespace, need, rest)
        return found

    def scores(self, containers: Containers, names: Sequence[str]) -> dict[str, float]:
        """Return the default strategy's score of each node that aligns, or 0 where it is full."""
        found: dict[str, float] = {}
        for need, own in self.nodes.by_need(containers, names).items():
            if need and own and not self.obstacle:
                with contextlib.suppress(ClientError), self._minding_outages():
                    wanted = shapes.ScheduleRequest(containers=as_json(need), hosts=own)
                    found |= dict.fromkeys(own, 0) | self._client.verdicts(wanted)["fitting"]
        return found

    def bind(self, pod: Pod, node: str) -> None:
        """Claim for the pod and then bind it, or raise PlacementError and leave it no claim."""
        if not (need := self.nodes.need(pod.containers, node)):
            self._cluster.bind(pod, node)
            return
        if self.obstacle:
            raise PlacementError(self.obstacle)
        if node in self._unadopted_nodes():
            raise PlacementError(_NOT_ADOPTED)
        with self._minding_outages():
            if earlier := self._node_of.get(pod.consumer):
                with self._locks[earlier]:
                    if not self._release_if_elsewhere(pod, earlier):
                        raise PlacementError(f"the pod is bound to node {earlier} already")
            with self._locks[node]:
                self._claim(pod, need, node)
                try:
                    self._cluster.bind(pod, node)
                except ClusterError:
                    if not self._release_if_elsewhere(pod, node):
                        return  # only the answer was lost
                    raise

    def follow(self, pod: Pod) -> None:
        """Release or adopt, as a change of the pod calls for."""
        known = self._node_of.get(pod.consumer)
        if pod.has_ended:
            self._unadopted.pop(pod.consumer, None)
            if node := known or (pod.node if pod.containers else None):
                with self._locks[node]:
                    self._release(pod.consumer, node, pod.namespace)
        elif pod.node and known != pod.node:
            with self._locks[pod.node]:
                self._adopt(pod, pod.node)

    def reconcile(self) -> tuple[list[Pod], str]:
        """Make the claims agree with a new list of the pods. Return it, and its version."""
        self._is_unsure = False
        self.nodes.refresh()
        if not self._has_taken_over:
            self._user_id = self._user_id or CLUSTER_PREFIX + self._cluster.uid()
            take_over(self._client, self._cluster, self._user_id, self._log)
            self._has_taken_over = True
        pools = self.nodes.pools
        # The claims first: a pod is older than its claim, so one that the list lacks has ended.
        held = list(self._client.consumers(user_id=self._user_id, consumer_type=POD))
        self._node_of = {each["uuid"]: host_of(each) for each in held}
        pods, version = self._cluster.list_pods()
        live = {pod.consumer: pod for pod in pods if not pod.has_ended}
        for each in held:
            pod, node = live.get(each["uuid"]), host_of(each)
            with self._locks[node]:
                if pod is None:
                    self._release(each["uuid"], node, each["project_id"])
                elif pod.node != node:
                    self._release_if_elsewhere(pod, node)
                elif _has_other_classes(each, self.nodes.need(pod.containers, node)):
                    self._release(pod.consumer, node, pod.namespace)
                    self._adopt(pod, node)
        self._unadopted = {uuid: pod for uuid, pod in self._unadopted.items() if uuid in live}
        for pod in sorted(live.values(), key=lambda each: each.since):
            self.follow(pod)
        with self._reconciled:
            self.obstacle, self._reconciled_pools = None, pools
            self._reconciled.notify_all()
        return pods, version

    def retry_adoptions(self) -> None:
        """Try the pods that could not be adopted, and on each node stop at the first failure."""
        failed = set()
        for pod in list(self._unadopted.values()):
            if pod.node not in failed:
                self.follow(pod)
                failed |= {pod.node} if pod.consumer in self._unadopted else set()

    def suspend(self, error: PlacementError) -> None:
        """Refuse aligned pods at once from now on, so that other pods wait for no timeout."""
        if isinstance(error, ClientError):
            self.retry_at = time.monotonic() + error.retry_after
        self.obstacle = obstacle_of(error)

    def _has_new_pools(self) -> bool:
        return self.nodes.pools != self._reconciled_pools

    def _unadopted_nodes(self) -> set[str | None]:
        return {pod.node for pod in list(self._unadopted.values())}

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
            found.passing.update(filter(verdicts["fitting"].__contains__, names))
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
        consumers = [pod.as_consumer(self._user_id)]
        try:
            self._client.schedule(
                {"containers": as_json(need), "hosts": [node], "consumers": consumers}
            )
        except (Conflict, Invalid) as error:
            self._verdicts.forget()
            if isinstance(error, NoFit):
                raise PlacementError(f"node {node} no longer has room for the pod") from None
            self._is_unsure |= error.code == _TAKEN
            raise PlacementError(self._plain(error.detail)) from None
        self._node_of[pod.consumer] = node

    def _adopt(self, pod: Pod, node: str) -> None:
        """Claim on a locked node for a pod that was bound without the extender."""
        need = self.nodes.need(pod.containers, node)
        if need and self._node_of.get(pod.consumer) != node:
            try:
                self._client.adopt(node, as_json(need), pod.as_consumer(self._user_id))
                self._log(f"Adopted pod {pod} on {node}.")
            except (Conflict, Invalid, NotFound) as error:
                held = self._claim_of(pod.consumer) if error.code == _TAKEN else None
                if not (held and host_of(held) == node):
                    self._is_unsure |= bool(held and self._is_own(held, pod.namespace))
                    if pod.consumer not in self._unadopted:
                        self._log(f"Cannot adopt pod {pod}, so {node} gets no aligned pod. {error}")
                    self._unadopted[pod.consumer] = pod
                    return
            self._node_of[pod.consumer] = node
        self._unadopted.pop(pod.consumer, None)

    def _release_if_elsewhere(self, pod: Pod, node: str) -> bool:
        """Release a claim on a locked node and return True, unless the pod is bound there."""
        try:
            current = self._cluster.get(pod.namespace, pod.name, pod.uid)
        except ClusterError:
            self._is_unsure = True
            raise
        if current and current.node == node:
            return False
        self._release(pod.consumer, node, pod.namespace)
        return True

    def _release(self, consumer: str, node: str, namespace: str) -> None:
        """Release a claim on a locked node, if it is that of a pod of this cluster."""
        held = self._claim_of(consumer)
        if held and self._is_own(held, namespace) and host_of(held) == node:
            with contextlib.suppress(NotFound):
                self._client.delete_allocations(consumer)
            self.has_released.set()
        if self._node_of.get(consumer) == node:
            self._node_of.pop(consumer, None)

    def _claim_of(self, consumer: str) -> shapes.Consumer | None:
        try:
            return self._client.get_consumer(consumer)
        except NotFound:
            return None

    def _is_own(self, held: shapes.Consumer, namespace: str) -> bool:
        owner = held["consumer_type"], held["user_id"], held["project_id"]
        return owner == (POD, self._user_id, namespace)


def obstacle_of(error: PlacementError) -> str:
    """Return words for a pod's status, which its owner reads, and so without any address."""
    if isinstance(error, ClusterError):
        return "the extender cannot read the cluster's pods"
    if isinstance(error, ApiError) and not isinstance(error, Unavailable):
        return f"the service refuses the extender with status {error.status}"
    return "the service is not answering"


def _has_other_classes(held: shapes.Consumer, need: Containers) -> bool:
    """Return whether a pod counts in other classes since a pool or an option has changed."""
    claimed = {name for each in held["allocations"].values() for name in each["resources"]}
    return bool(need) and claimed != {name for each in need for name, _ in each.resources}
