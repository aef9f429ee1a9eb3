"""Dealing a part's network functions out to the NICs beside its other devices.

A GPU reaches the network fastest through a NIC of its own PCIe switch. So a part whose GPUs lie
beneath several switches gets functions from each, in proportion, by the highest averages method.
"""

import heapq
from collections import Counter
from collections.abc import Mapping

from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import numa_nodes_of
from placement.engine.numa.parents import parent_of
from placement.engine.numa.splits import Split
from placement.model.fleet.hardware import SRIOV_NET_VF, is_device_class
from placement.model.requests.queries import Group

_MOST_DEALT = 256


def beside_devices(
    host: Host, group: Group, split: Split, others: Mapping[HostInventory, int]
) -> Split:
    """Return the split with its functions dealt out or, if those NICs have too few, as it is.

    Only a NIC with the traits of those that it has, and without unit rules, takes part. `others` is
    what the rest of the consumer has taken.
    """
    old = {each: n for each, n in split.items() if each.resource_class == SRIOV_NET_VF}
    if (
        not 1 < (wanted := sum(old.values())) <= _MOST_DEALT
        or SRIOV_NET_VF in group.unsplit | group.same_parent
    ):
        return split
    rest, weights = {each: n for each, n in split.items() if each not in old}, Counter[int]()
    for each, amount in rest.items():
        weights[parent_of(each.provider)] += amount * is_device_class(each.resource_class)
    kinds = {(each.provider.all_traits, each.provider.root_id) for each in old}
    numa_nodes = {None, *numa_nodes_of([split])}
    nics = [
        each
        for each in host.inventories[SRIOV_NET_VF]
        if weights[parent_of(each.provider)]
        and each.numa_node in numa_nodes
        and kinds == {(each.provider.all_traits, each.provider.root_id)}
        and each.sizes.start == each.sizes.step == 1
    ]
    sizes = Counter(parent_of(each.provider) for each in nics)
    offers = (
        ((2 * turn + 1) * sizes[parent] / weights[parent], at)
        for at, each in enumerate(nics)
        for parent in [parent_of(each.provider)]
        for turn in range(min(len(each.sizes) - others.get(each, 0), wanted))
    )
    if len(sizes) < 2 or len(won := heapq.nsmallest(wanted, offers)) < wanted:
        return split
    return rest | Counter(nics[at] for _, at in won)
