"""When the claims of one cluster's pods are made and released.

All that changes a node's claims holds that node's lock. So they are made in the order in which its
kubelet sees the pods, and none is released between its claim and its binding.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection

from placement.client import Client, ClientError, Conflict, Invalid, NoFit, NotFound, shapes
from placement.kubernetes import words
from placement.kubernetes.cluster import Cluster, ClusterError
from placement.kubernetes.lease import Lease
from placement.kubernetes.ledger import Entry, Ledger, is_for
from placement.kubernetes.nodes import Nodes
from placement.kubernetes.pods import Containers, Pod, classes_of, host_of, only
from placement.kubernetes.roster import Roster
from placement.kubernetes.standing import Standing
from placement.kubernetes.takeover import take_over
from placement.kubernetes.verdicts import RecentVerdicts, as_json
from placement.model.errors import PlacementError
from placement.model.requests.containers import CLUSTER_PREFIX

_MOST_KEPT_NODES = 10  # of which one filter asks whether they have room for two


class PodClaims:
    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        user_id: str | None,
        log: Callable[[str], None],
        lease: Lease | None,
    ) -> None:
        """Without a `user_id` for the claims, the cluster is named by its uid."""
        self.nodes, self.roster = Nodes(client, cluster.classes.values()), Roster()
        self.standing = Standing(self.nodes, lease)
        self.ledger = Ledger(client, self.standing, log)
        self.verdicts = RecentVerdicts(client)
        self._client, self._cluster, self._log, self._user_id = client, cluster, log, user_id
        self._locks = defaultdict[str, threading.Lock](threading.Lock)

    @property
    def may_differ(self) -> bool:
        """Whether the claims need `reconcile`."""
        return bool(self.standing.obstacle) or self.ledger.is_unsure or self.standing.is_behind

    def closed_to(
        self, pod: Pod, need: Containers, nodes: Collection[str]
    ) -> dict[str | None, str]:
        """Return why nodes are closed to the pod, whatever room they have for it.

        One that is kept for a nominated pod is closed unless it has room for both.
        """
        nominees = defaultdict[str, list[Pod]](list)
        for each in self.competing(pod, need):
            nominees[each.nominated or ""].append(each)
        alone = [node for node, own in nominees.items() if len(own) == 1 and node in nodes]
        for node in alone[:_MOST_KEPT_NODES]:
            if self._leaves_room_for(nominees[node][0], need, node):
                del nominees[node]
        kept: dict[str | None, str] = dict.fromkeys(nominees, words.NOMINATED)
        return kept | dict.fromkeys(self.ledger.closed_to(need), words.NOT_ADOPTED)

    def competing(self, pod: Pod, need: Containers) -> list[Pod]:
        """Return the nominated pods that hold nodes against the pod, for a class of its need."""
        return [
            each
            for each in self.roster.holding(pod)
            if classes_of(need) & classes_of(self.nodes.need(each.containers, each.nominated or ""))
        ]

    def bind(self, pod: Pod, node: str) -> None:
        """Claim for the pod and then bind it, or raise PlacementError and leave it no claim."""
        self.roster.vouch(pod.uid)
        if not (need := self.nodes.need(pod.containers, node)):
            self._bind(pod, node)
            return
        if obstacle := self.standing.obstacle:
            raise PlacementError(obstacle)
        with self.standing.minding_outages():
            if earlier := self.ledger.entries.get(pod.consumer):
                with self._locks[earlier.node]:
                    if not self._release_if_elsewhere(pod, earlier.node):
                        raise PlacementError(f"the pod is bound to node {earlier.node} already")
            with self._locks[node]:
                if obstacle := self.closed_to(pod, need, [node]).get(node):
                    raise PlacementError(obstacle)
                self._claim(pod, need, node)
                try:
                    self._bind(pod, node)
                except ClusterError:
                    if not self._release_if_elsewhere(pod, node):
                        return  # only the answer was lost
                    raise

    def release_gone(self, node: str) -> None:
        """Release the claims of the pods that have left a node, without waiting for the watch."""
        with self.standing.minding_outages(), self._locks[node], contextlib.suppress(NotFound):
            held = self.ledger.held(node)
            there = {each.consumer for each in self._cluster.pods_on(node)}
            for each in held:
                if each["uuid"] not in there:
                    self.ledger.release(each["uuid"], node, each["project_id"])

    def follow(self, pod: Pod) -> None:
        """Release or adopt, as a change of the pod calls for."""
        if pod.has_ended:
            self.ledger.gaps.pop(pod.consumer, None)
            entry = self.ledger.entries.get(pod.consumer)
            if node := entry.node if entry else pod.containers and pod.node:
                with self._locks[node]:
                    self.ledger.release(pod.consumer, node, pod.namespace)
        elif pod.node and not self._is_in_line(pod, pod.node):
            with self._locks[pod.node]:
                if not self._is_in_line(pod, pod.node):
                    self._adopt(pod, pod.node)

    def reconcile(self, on_listed: Callable[[list[Pod], str], None]) -> list[Pod]:
        """Return a new list of the pods, once the claims agree with it.

        `on_listed` gets the list and its version before any new claim can be made.
        """
        self.ledger.is_unsure = False
        self.nodes.refresh()
        if not self.ledger.user_id:
            user_id = self._user_id or CLUSTER_PREFIX + self._cluster.uid()
            take_over(self._client, self._cluster, user_id, self._log, self.standing.require_lead)
            self.ledger.user_id = user_id
        stated = self.nodes.stated
        # The claims first: a pod is older than its claim, so one that the list lacks has ended.
        held, known = self.ledger.held(), self.ledger.entries
        self.ledger.entries = {each["uuid"]: Entry(host_of(each), (), ()) for each in held}
        pods, version = self._cluster.list_pods()
        live = {pod.consumer: pod for pod in pods if not pod.has_ended}
        for each in held:
            with self._locks[host_of(each)]:
                self._check(each, live.get(each["uuid"]), known.get(each["uuid"]))
        self.ledger.gaps = {uuid: gap for uuid, gap in self.ledger.gaps.items() if uuid in live}
        for pod in sorted(live.values(), key=lambda each: each.since):
            self.follow(pod)
        on_listed(pods, version)
        self.standing.resume(stated)
        return pods

    def retry_adoptions(self) -> None:
        """Try the pods that were not wholly adopted, and on each node stop at the first failure."""
        failed = set()
        for pod, classes in list(self.ledger.gaps.values()):
            if (node := pod.node) and node not in failed:
                lacking = only(pod.containers, classes.__contains__)
                with self._locks[node]:
                    # A part that is claimed is given up only if the rest is likely to come.
                    is_claimed = pod.consumer in self.ledger.entries
                    if not is_claimed or self.ledger.has_room(lacking, node):
                        self._adopt(pod, node)
                failed |= {node} if pod.consumer in self.ledger.gaps else set()

    def _leaves_room_for(self, nominee: Pod, need: Containers, node: str) -> bool:
        """Return whether a nominee fits after a pod of this need, once its victims have left."""
        leaving = (each for each in self.roster.on(node) if each.ends_by)
        eviction: shapes.Eviction = {
            "candidates": [{"uuid": each.consumer, "required": True} for each in leaving],
            "earlier": [as_json(need)],
        }
        own = as_json(self.nodes.need(nominee.containers, node))
        with contextlib.suppress(ClientError), self.standing.minding_outages():
            asked = shapes.VictimsRequest(containers=own, hosts={node: eviction})
            return not self.standing.obstacle and node in self._client.victims(asked)["hosts"]
        return False

    def _check(self, held: shapes.Consumer, pod: Pod | None, known: Entry | None) -> None:
        """Release a claim on a locked node if its pod is not there, or note what it is for."""
        node = host_of(held)
        if pod is None:
            self.ledger.release(held["uuid"], node, held["project_id"])
        elif pod.node == node or not self._release_if_elsewhere(pod, node):
            need = self.nodes.need(pod.containers, node)
            is_partial = known and pod.consumer in self.ledger.gaps
            if known and (is_partial or (known.containers and not need)):
                self.ledger.entries[pod.consumer] = known._replace(node=node)
            elif not need or is_for(held, need):
                self.ledger.entries[pod.consumer] = Entry(node, pod.containers, need)

    def _is_in_line(self, pod: Pod, node: str) -> bool:
        """Return False if a bound pod lacks a claim, or has one for another size or pool."""
        entry, need = self.ledger.entries.get(pod.consumer), self.nodes.need(pod.containers, node)
        if not need and pod.consumer in self.ledger.gaps:
            return False
        if not entry or entry.node != node:
            return not need
        # If a node stops aligning, its pods still have what they had.
        return entry.need == need or (not need and entry.containers == pod.containers)

    def _adopt(self, pod: Pod, node: str) -> None:
        """Give a pod that is on a locked node a claim for its need, in place of any other there."""
        if (entry := self.ledger.entries.get(pod.consumer)) and entry.node == node:
            self.ledger.release(pod.consumer, node, pod.namespace)
        self.ledger.adopt(pod, self.nodes.need(pod.containers, node), node)

    def _bind(self, pod: Pod, node: str) -> None:
        self.standing.require_lead()
        self._cluster.bind(pod, node)

    def _claim(self, pod: Pod, need: Containers, node: str) -> None:
        try:
            self.ledger.claim(pod, need, node)
        except (Conflict, Invalid) as error:
            self.verdicts.forget()
            if isinstance(error, NoFit):
                raise PlacementError(f"node {node} no longer has room for the pod") from None
            raise PlacementError(words.plain(error.detail, self._cluster.classes)) from None

    def _release_if_elsewhere(self, pod: Pod, node: str) -> bool:
        """Release a claim on a locked node and return True, unless the pod is bound there."""
        try:
            current = self._cluster.get(pod.namespace, pod.name, pod.uid)
        except ClusterError:
            self.ledger.is_unsure = True
            raise
        if current and current.node == node:
            return False
        self.ledger.release(pod.consumer, node, pod.namespace)
        return True
