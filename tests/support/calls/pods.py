"""Pods, and the hosts that they run on."""

from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import NUMA

CONTAINER_SCOPE, POD_SCOPE = "single-numa-node", "pod-level-single-numa-node"
USER, SHARED_USER = "kubernetes:test", "kubernetes:default"


def node_fleet(hosts, *sizes, policy=CONTAINER_SCOPE, pool=None, gpus=()):
    """A body for /fleet/apply: a NUMA node of each size, and a GPU on each node in `gpus`."""
    parts = [
        {
            "name": f"$host:numa{number}",
            "traits": [NUMA],
            "inventories": {"PCPU": {"total": size}},
            "cpus": {"cores": [[sum(sizes[:number]) + cpu] for cpu in range(size)]},
        }
        for number, size in enumerate(sizes)
    ]
    parts += [
        {"name": f"$host:gpu{at}", "parent": number, "inventories": {"PGPU": {"total": 1}}}
        for at, number in enumerate(gpus)
    ]
    settings = {"hosts": hosts, "cpu_manager_policy": "static", "topology_policy": policy}
    pools = {pool or hosts.partition("[")[0]: settings}
    return {"pools": pools, "trees": [{"hosts": hosts, "descendants": parts}]}


def containers(*wanted):
    """Each is a number of PCPU, or amounts. In a list of its own it is an init container's."""
    return [
        {"name": f"c{at}", "resources": own if isinstance(own, dict) else {"PCPU": own}}
        | {"init": is_init}
        for at, each in enumerate(wanted)
        for is_init in [isinstance(each, list)]
        for own in [each[0] if is_init else each]
    ]


def pod_consumer(name, user=USER):
    return {"uuid": uuid_of(name), "project_id": "project", "user_id": user, "consumer_type": "POD"}


def pod_spec(*cpus, limits=None, **more):
    """A Guaranteed pod with a container for each quantity of CPUs."""
    own = ({"cpu": str(each), "memory": "64Mi", **(limits or {})} for each in cpus)
    listed = [
        {"name": f"c{at}", "image": "none", "resources": {"limits": each}}
        for at, each in enumerate(own)
    ]
    return {"containers": listed, **more}
