"""Pools and CPU ids."""

from placement.api.reference.descriptions import STALE, Answer, Area
from placement.api.reference.json_schema import (
    AGGREGATE,
    CONSUMER_UUID,
    GENERATION,
    array,
    choice,
    count,
    flag,
    keyed,
    nullable,
    optional,
    record,
    text,
    uuid,
)
from placement.api.routes import cpus, pools
from placement.model.descriptions.pools import (
    DYNAMIC,
    CpuManagerPolicy,
    MemoryManagerPolicy,
    TopologyScope,
)
from placement.model.errors import Conflict, CpusInUse, PoolConflict
from placement.model.requests.scheduling import TopologyPolicy

area = Area(
    "Pools and CPU ids",
    "A pool is a named aggregate of hosts with a policy for their CPUs and memory. Where a "
    "provider reports its cores, every `PCPU` claim on it gets exact ids.",
    meanings={
        "name": "The name of the pool.",
        "pools": "In the order of their names.",
        "aggregate": "The aggregate that the service keeps on the pool's hosts.",
        "hosts": "A host list as pdsh and Slurm write it. The hosts need not exist yet.",
        "add_hosts": "A host list to add to the pool's. Those that it has already are ignored.",
        "remove_hosts": "A host list to take out of it. Those that it lacks are ignored.",
        "cpu_manager_policy": "`static` hosts report `PCPU`, and `none` (the default) `VCPU`.",
        "kube_reserved_cpu": "CPUs kept from claims, such as `300m`. Under `static` it is "
        "`300m` if neither amount is given, and `0` if only the other is.",
        "system_reserved_cpu": "The same, with `1500m`. The sum of the two is rounded up.",
        "reserved_cpus": "A kernel cpu list that takes the place of the two amounts.",
        "topology_policy": "The hosts' own policy. `dynamic` (the default) obeys each request.",
        "full_cores_only": "Whether `PCPU` is given only as whole cores. False unless given.",
        "memory_manager_policy": "`static` if the hosts' kubelets tie the memory of Guaranteed "
        "pods to NUMA nodes, and otherwise `none` (the default).",
        "reserved_memory": "The memory kept from claims on each NUMA node in order, as quantities "
        "such as `1Gi`. A `memory_manager_policy` of `static` needs it, and `none` ignores it.",
        "topology_scope": "Whether the hosts' kubelets align each `container` (the default) or "
        "the whole `pod`.",
        "host_count": "How many hosts the list names.",
        "member_count": "How many of those exist.",
        "waiting": "Hosts that must be drained before a change applies, each with the reason.",
        "similar_hosts": "Hosts in no pool whose names differ from a listed one only in case or by "
        "a domain, each with that listed name. They are not in the pool.",
        "offline": "Ids that have gone offline, and that a consumer still holds.",
        "missing": "The other ids that have gone offline, which are in no core.",
        "cores": "The ids of each core's threads. None means that claims get no ids.",
        "reserved": "Ids that are never given out.",
        "assigned": "The kernel cpu list of each consumer.",
        "assigned_to_others": "The kernel cpu list of all the consumers that the caller may not "
        "see, if there are any.",
    },
)

POLICIES = {
    "cpu_manager_policy": choice(*map(str, CpuManagerPolicy)),
    "kube_reserved_cpu": nullable(text("300m")),
    "system_reserved_cpu": nullable(text("1500m")),
    "reserved_cpus": nullable(text("0,24")),
    "topology_policy": choice(DYNAMIC, *map(str, TopologyPolicy)),
    "full_cores_only": flag(False),
    "memory_manager_policy": choice(*map(str, MemoryManagerPolicy)),
    "reserved_memory": array(text("1Gi")),
    "topology_scope": choice(*map(str, TopologyScope)),
}
_POOL = record(
    name=text("pinned"),
    aggregate=uuid(AGGREGATE, "aggregate"),
    hosts=text("compute-[1-8]"),
    **POLICIES,
    host_count=count(8),
    member_count=count(8),
    waiting=keyed(text("compute-3", title="host"), text("4 VCPU are still claimed")),
    similar_hosts=keyed(text("compute-4.example.org", title="host"), text("compute-4")),
)
CPU_IDS = {
    "cores": array(array(count(0))),
    "reserved": array(count(0)),
    "assigned": keyed(CONSUMER_UUID, text("4,28")),
    "assigned_to_others": optional(text("5,29")),
    "offline": array(count(28)),
    "missing": array(count(29)),
}
_CPUS = record(**CPU_IDS, resource_provider_generation=GENERATION)

area.describe(pools.list_pools, Answer(200, "The pools.", record(pools=array(_POOL))))
area.describe(pools.show_pool, Answer(200, "The pool.", _POOL))
area.describe(
    pools.replace_pool,
    Answer(200, "The pool.", _POOL),
    errors={PoolConflict: "A host is in another pool."},
    example={"hosts": "compute-[1-8]", "cpu_manager_policy": "static"},
)
area.describe(
    pools.update_pool,
    Answer(200, "The pool.", _POOL),
    errors={PoolConflict: "A host is in another pool."},
    notes="With `hosts`, it creates a pool that does not exist.",
    example={"add_hosts": "compute-[9-10]"},
)
area.describe(pools.delete_pool, Answer(204, "Deleted."))
area.describe(cpus.show_cpus, Answer(200, "The CPUs.", _CPUS))
area.describe(
    cpus.replace_cpus,
    Answer(200, "The CPUs.", _CPUS),
    errors=STALE
    | {
        CpusInUse: "A claimed CPU would go, or become reserved.",
        Conflict: "The host would have a CPU twice, or there would be fewer ids than `PCPU`.",
    },
    example={"cores": [[0, 24], [4, 28]], "reserved": [0, 24]},
)
