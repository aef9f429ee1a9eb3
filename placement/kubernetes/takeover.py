"""Taking over the claims that a cluster's pods have under another cluster name.

Many clusters may have used one name, and may have nodes and namespaces of the same names. So only
the uid of its pod shows whose a claim is. One without that proof may be a running pod's, and stays.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from placement.client import Client, Conflict, Invalid, NotFound, shapes
from placement.kubernetes.cluster import Cluster, ClusterError
from placement.kubernetes.pods import Pod, host_of
from placement.model.errors import listed
from placement.model.requests.containers import CLUSTER_PREFIX, POD

_SHARED_NAME = CLUSTER_PREFIX + "default"  # earlier releases gave it to every cluster

_Log = Callable[[str], None]


def take_over(
    client: Client, cluster: Cluster, user_id: str, log: _Log, require_lead: Callable[[], None]
) -> None:
    """Give `user_id` the claims of the cluster's bound pods, and free those of its other pods."""
    # The claims first: a pod is older than its claim, so one that the list lacks is not to come.
    others = [
        each
        for each in client.consumers(consumer_type=POD)
        if each["user_id"].startswith(CLUSTER_PREFIX) and each["user_id"] != user_id
    ]
    if not others:
        return
    pods = {(e.namespace, e.consumer): e for e in cluster.list_pods(with_ended=True)[0]}
    deleted = _deleted(cluster, [each for each in others if _key(each) not in pods], log)
    left = []
    for held in others:
        require_lead()
        pod, host = pods.get(_key(held)), host_of(held)
        if pod and pod.node == host and not pod.has_ended:
            _rename(client, held, pod, user_id, log)
        elif held["uuid"] in deleted or (
            pod and (pod.node in (None, host) or held["user_id"] == _SHARED_NAME)
        ):
            with contextlib.suppress(NotFound):
                client.delete_allocations(held["uuid"])
        else:
            left.append(held)
    nodes = {pod.node for pod in pods.values()}
    _warn_of((each for each in left if host_of(each) in nodes), log)


def _deleted(cluster: Cluster, unknown: Iterable[shapes.Consumer], log: _Log) -> set[str]:
    """Return the uuids of the claims under the shared name whose pods the cluster has had."""
    keys = {_key(each) for each in unknown if each["user_id"] == _SHARED_NAME}
    try:
        return {uuid for _, uuid in keys and keys & cluster.pods_in_events()}
    except ClusterError as error:
        log(f"Claims of {_SHARED_NAME} whose pods are deleted cannot be told from others. {error}")
        return set()


def _rename(client: Client, held: shapes.Consumer, pod: Pod, user_id: str, log: _Log) -> None:
    # An adoption needs a container, though the claim stays as it is.
    amounts = sum((Counter(e["resources"]) for e in held["allocations"].values()), Counter[str]())
    containers = [shapes.Container(name="pod", resources=dict(amounts))]
    try:
        client.adopt(host_of(held), containers, pod.as_consumer(user_id))
        log(f"Took over the claim of pod {pod} from {held['user_id']}.")
    except (Conflict, Invalid, NotFound) as error:
        log(f"Cannot take over the claim of pod {pod} from {held['user_id']}. {error}")


def _warn_of(claims: Iterable[shapes.Consumer], log: _Log) -> None:
    by_user = defaultdict(list)
    for each in claims:
        by_user[each["user_id"]].append(each)
    for user_id, own in by_user.items():
        log(
            f"{user_id} has claims on {listed({*map(host_of, own)})}, for pods that this cluster "
            f"does not have: {listed([each['uuid'] for each in own])}. If those pods are gone, "
            "free them with `placement consumer release`. If another cluster has nodes of these "
            "names, rename them."
        )


def _key(held: shapes.Consumer) -> tuple[str, str]:
    return held["project_id"], held["uuid"]
