"""What each policy and strategy does, as Markdown."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

from placement.model.descriptions.pools import DYNAMIC, CpuManagerPolicy
from placement.model.requests.scheduling import Affinity, Strategy, TopologyPolicy

_Choice = TypeVar("_Choice", bound=StrEnum)


def _listed(choices: type[_Choice], meanings: Mapping[_Choice, str]) -> str:
    """Return a list item for each choice. One without a meaning raises KeyError."""
    return "\n".join(f"- `{choice}`: {meanings[choice]}" for choice in choices)


_TOPOLOGY = {
    TopologyPolicy.NONE: "any host where the request fits. NUMA nodes do not affect its rank.",
    TopologyPolicy.BEST_EFFORT: "any host where the request fits, on the fewest nodes.",
    TopologyPolicy.RESTRICTED: "no group uses more nodes than it would need if the host were "
    "empty. Unlike the kubelet's policy, it judges a group as a whole and not each resource alone.",
    TopologyPolicy.SINGLE_NUMA_NODE: "each group lies on one node.",
    TopologyPolicy.POD_LEVEL: "all groups lie on the same node.",
}
_STRATEGIES = {
    Strategy.SPREAD: "the emptiest host. Use it when capacity is ample, and workloads should not "
    "compete for a host or fail together.",
    Strategy.PACK: "the fullest host. Use it to keep other hosts empty, so that they can be "
    "switched off, when the requests are alike.",
    Strategy.TIGHT: "the host and providers where the request strands the least. Room is "
    "*stranded* when it is free but no usual request can use it, such as a GPU on a host with no "
    "CPUs left. It learns the usual requests from the newest consumers. Use it when the fleet is "
    "nearly full, has devices, or gets requests of many sizes.",
}
_AFFINITIES = {
    Affinity.ANY: "each consumer takes the best host that is left after those before it.",
    Affinity.SAME_HOST: "all take the best host that holds them all.",
    Affinity.DIFFERENT_HOSTS: "each takes a host of its own.",
}
_CPU_MANAGER = {
    CpuManagerPolicy.NONE: "the hosts report `VCPU`, and a claim gets a share of CPU time.",
    CpuManagerPolicy.STATIC: "the hosts report `PCPU`, less the reserved CPUs, and a claim gets "
    "CPUs of its own, by id.",
}

SCHEDULING = f"""\
### Topology policies

`topology_policy` says how a request's groups must lie on a host's NUMA nodes. A *group* is one part
of a workload, such as a container. A host without NUMA nodes counts as one node, and a provider on
no node, such as a shared disk, goes with any. From the weakest policy to the strictest:

{_listed(TopologyPolicy, _TOPOLOGY)}

Take a host with two nodes of 4 `PCPU`, of which 3 and 2 are free. One group of 4 fits only under
the first two policies. A group of 3 and a group of 2 fit under all but the last.

### Strategies

Of the hosts that fit, the one that meets more `preferred` traits wins, and then the one where the
groups use fewer nodes, unless the policy is `none`. Among the rest, `strategy` takes:

{_listed(Strategy, _STRATEGIES)}

### Affinity

Several `consumers` are claimed in one transaction, all or none. `affinity` says where:

{_listed(Affinity, _AFFINITIES)}

### A pool's policies

A pool's `topology_policy` is `{DYNAMIC}` by default, and then the request's applies. If it is the
request's or a stricter one, the pool's applies. If it is weaker, nothing is placed on its hosts.

Its `cpu_manager_policy` says how its hosts' agents report CPUs:

{_listed(CpuManagerPolicy, _CPU_MANAGER)}
"""
