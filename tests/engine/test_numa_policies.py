"""What each topology policy makes of one host. No database."""

import pytest

from placement.engine.numa import policies
from placement.engine.schedule import gangs
from placement.model.requests.scheduling import Affinity, Strategy, TopologyPolicy
from placement.model.search.trees import InventoryState
from tests.support.oracles.fleets import group, host_with, numa_node, ranking_of, state_for
from tests.support.oracles.trees import provider, tree

NONE, BEST_EFFORT, RESTRICTED, SINGLE, POD = TopologyPolicy

THREE_AND_TWO = host_with([numa_node(PCPU=(8, 5)), numa_node(PCPU=(8, 6))])
SMALL_NODES = host_with([numa_node(PCPU=4), numa_node(PCPU=(4, 1)), numa_node(PCPU=(4, 2))])
SLOT_ON_N1 = host_with(
    [numa_node(PCPU=8), numa_node({"slot": provider(FPGA=1, traits=["SSL"])}, PCPU=(8, 6))]
)
SLOT_ON_NO_NODE = host_with([numa_node(PCPU=(8, 6)), numa_node(PCPU=8)], slot=provider(FPGA=1))
NO_NUMA = tree(inventories={"PCPU": 8}, left=provider(FPGA=1), right=provider(FPGA=1))
TWO_DISKS = host_with(
    [numa_node(PCPU=4), numa_node(PCPU=2)], ssd=provider(DISK_GB=60), hdd=provider(DISK_GB=70)
)
IN_PAIRS = host_with(
    [numa_node(PCPU=InventoryState(8, 3, 2, 8, 2)), numa_node(PCPU=InventoryState(8, 5, 2, 8, 2))]
)
FOUR_EACH = host_with(
    [numa_node(PCPU=InventoryState(16, 0, 1, 4, 1)), numa_node(PCPU=InventoryState(16, 1, 1, 4, 1))]
)
SSL_FAR_AWAY = host_with(
    [
        numa_node({"plain": provider(FPGA=1)}, PCPU=4),
        numa_node({"ssl": provider(FPGA=1, traits=["SSL"])}, PCPU=1),
    ]
)

# A host, the groups, and what each group takes under the policies up to and with the one named.
# Stricter policies than the last find nothing.
CASES = {
    "3 and 2 free: four CPUs must cross nodes that were wide enough": (
        THREE_AND_TWO, [group(PCPU=4)], {BEST_EFFORT: ["n0:3 n1:1"]}),
    "3 and 2 free: three CPUs fit one node": (
        THREE_AND_TWO, [group(PCPU=3)], {POD: ["n0:3"]}),
    "3 and 2 free: six CPUs fit nowhere": (
        THREE_AND_TWO, [group(PCPU=6)], {}),
    "3 and 2 free: two groups get a node each, but not the same one": (
        THREE_AND_TWO, [group(PCPU=3), group(PCPU=2)], {SINGLE: ["n0:3", "n1:2"]}),
    "a pod's groups share a node": (
        THREE_AND_TWO, [group(PCPU=2), group(PCPU=1)],
        {NONE: ["n0:2", "n0:1"], SINGLE: ["n0:2", "n1:1"], POD: ["n0:2", "n0:1"]}),
    "restricted allows the two nodes that an empty host would need": (
        SMALL_NODES, [group(PCPU=7)], {RESTRICTED: ["n0:4 n1:3"]}),
    "restricted allows no third": (
        SMALL_NODES, [group(PCPU=8)], {BEST_EFFORT: ["n0:4 n1:3 n2:1"]}),
    "a slot pulls the CPUs to its node": (
        SLOT_ON_N1, [group(PCPU=2, FPGA=1)], {POD: ["n1:2 slot:1"]}),
    "too few CPUs beside the slot": (
        SLOT_ON_N1, [group(PCPU=4, FPGA=1)], {BEST_EFFORT: ["n0:2 n1:2 slot:1"]}),
    "a slot on no node fits with any": (
        SLOT_ON_NO_NODE, [group(PCPU=4, FPGA=1)], {POD: ["n1:4 slot:1"]}),
    "a host without NUMA is one node": (
        NO_NUMA, [group(PCPU=4, FPGA=2), group(PCPU=4)],
        {POD: ["host:4 left:1 right:1", "host:4"]}),
    "a disk comes in one piece": (
        TWO_DISKS, [group(PCPU=1, DISK_GB=65)], {POD: ["hdd:65 n0:1"]}),
    "a disk is never split": (
        TWO_DISKS, [group(PCPU=1, DISK_GB=100)], {}),
    "the small disk makes way for the large": (
        TWO_DISKS, [group(DISK_GB=10), group(DISK_GB=60), group(DISK_GB=60)],
        {POD: ["hdd:10", "ssd:60", "hdd:60"]}),
    "each piece keeps to step_size": (
        IN_PAIRS, [group(PCPU=6)], {BEST_EFFORT: ["n0:4 n1:2"]}),
    "no pieces add up to an odd amount": (
        IN_PAIRS, [group(PCPU=5)], {}),
    "less than min_unit is not given": (
        IN_PAIRS, [group(PCPU=1)], {}),
    "max_unit widens a group even on an empty host": (
        FOUR_EACH, [group(PCPU=6)], {RESTRICTED: ["n0:4 n1:2"]}),
    "max_unit holds for a consumer's groups together": (
        FOUR_EACH, [group(PCPU=4), group(PCPU=3)], {SINGLE: ["n0:4", "n1:3"]}),
    "a trait counts only on a provider that serves": (
        SLOT_ON_N1, [group(PCPU=1, required=["SSL"])], {}),
    "a forbidden trait rules a provider out": (
        SSL_FAR_AWAY, [group(FPGA=2, forbidden=["SSL"])], {}),
    "a required trait may widen a group": (
        SSL_FAR_AWAY, [group(PCPU=4, FPGA=1, required=["SSL"])],
        {RESTRICTED: ["n0:3 n1:1 ssl:1"]}),
    "a preferred trait outranks width, but bends no policy": (
        SSL_FAR_AWAY, [group(PCPU=4, FPGA=1, preferred=["SSL"])],
        {BEST_EFFORT: ["n0:3 n1:1 ssl:1"], POD: ["n0:4 plain:1"]}),
}  # fmt: skip


def taken(plan):
    """Return what each group takes, as text such as "n0:3 n1:1"."""
    return [
        " ".join(sorted(f"{each.provider.name}:{amount}" for each, amount in split.items()))
        for split in plan.splits.values()
    ]


@pytest.mark.parametrize("policy", TopologyPolicy)
@pytest.mark.parametrize(("host", "groups", "up_to"), CASES.values(), ids=list(CASES))
def test_policy(host, groups, up_to, policy):
    expected = [answer for last, answer in up_to.items() if not last.is_weaker_than(policy)]

    plans = state_for(groups, policy).plans(host) or []

    assert [taken(plan) for plan in plans] == expected[:1]


NODES = {
    "the nodes that serve": (THREE_AND_TWO, group(PCPU=4), ["n0", "n1"]),
    "a device's node": (SLOT_ON_N1, group(FPGA=1), ["n1"]),
    "none, for what lies on none": (SLOT_ON_NO_NODE, group(FPGA=1), []),
    "the host itself, if it has no NUMA": (NO_NUMA, group(FPGA=1), ["host"]),
}


@pytest.mark.parametrize(("host", "asked", "expected"), NODES.values(), ids=list(NODES))
def test_the_nodes_of_a_group(host, asked, expected):
    [plan] = state_for([asked], BEST_EFFORT).plans(host)

    assert [each.name for each in plan.numa_nodes["g0"]] == expected


APPLIED = {
    "a dynamic host obeys the request": (RESTRICTED, None, RESTRICTED),
    "an equal policy is applied": (SINGLE, SINGLE, SINGLE),
    "a stricter host applies its own": (NONE, SINGLE, SINGLE),
    "pod level is the strictest": (SINGLE, POD, POD),
    "a weaker host is passed over": (RESTRICTED, BEST_EFFORT, None),
    "a host that aligns nothing is not a dynamic one": (BEST_EFFORT, NONE, None),
}


@pytest.mark.parametrize(("asked", "own", "expected"), APPLIED.values(), ids=list(APPLIED))
def test_a_hosts_own_policy(asked, own, expected):
    assert policies.applied(asked, own) is expected


@pytest.mark.parametrize(("own", "fits"), [(BEST_EFFORT, True), (SINGLE, False), (NONE, False)])
def test_a_host_takes_its_policy_from_its_aggregate(own, fits):
    host = host_with([numa_node(PCPU=3), numa_node(PCPU=2)], aggregates=["pool"])

    plans = state_for([group(PCPU=4)], BEST_EFFORT, host_policies={"pool": own}).plans(host)

    assert bool(plans) is fits


GANGS = {
    "spread takes turns": (Strategy.SPREAD, Affinity.ANY, ["big", "small", "big"]),
    "pack fills the fullest": (Strategy.PACK, Affinity.ANY, ["small", "small", "big"]),
    "one host must hold all": (Strategy.PACK, Affinity.SAME_HOST, ["big", "big", "big"]),
    "two hosts hold two apart": (Strategy.SPREAD, Affinity.DIFFERENT_HOSTS, ["big", "small"]),
}


@pytest.mark.parametrize(("strategy", "affinity", "expected"), GANGS.values(), ids=list(GANGS))
def test_a_gang_of_three(strategy, affinity, expected):
    hosts = [tree("small", inventories={"PCPU": 5}), tree("big", inventories={"PCPU": 6})]
    state = state_for([group(PCPU=2)], strategy=strategy, affinity=affinity)

    ranked_plans = gangs.place(ranking_of(state, hosts, 3), 3)

    assert [ranked.plan.root.name for ranked in ranked_plans] == expected
