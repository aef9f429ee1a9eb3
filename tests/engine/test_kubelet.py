"""The model of the kubelet: what it admits, and what it gives."""

import random
from collections import Counter, defaultdict

import pytest

from placement.db.search.shape import shape_of_schedule
from placement.model.fleet.cpu_packing import Topology, ids_in, mask_of
from placement.model.fleet.cpus import format_cpu_list, parse_cpu_list
from tests.engine.test_alike_hosts import sets_of
from tests.support.oracles import effort
from tests.support.oracles.kubelets import (
    MEMORY,
    PAGES,
    app,
    init,
    machine,
    sidecar,
    state_of_pod,
)

SINGLE, POD, RESTRICTED = "single-numa-node", "pod-level-single-numa-node", "restricted"
NO_NODE = "the kubelet would find no NUMA node with"


def mem(amount, pages=0):
    return {MEMORY: amount, PAGES: pages}


def outcome(tree, policy, containers):
    """The pod's CPU list and its other amounts by NUMA node, or why it is refused."""
    state = state_of_pod(containers, policy)
    if not (plans := state.plans(tree)):
        return state.why_not(tree).words
    others = defaultdict(Counter)
    for key, each in plans[0].inventories.items():
        if each.resource_class != "PCPU":
            others[each.resource_class][each.numa_node.name] += plans[0].amounts[key]
    return format_cpu_list(plans[0].pinning.cpus), others


# With two threads, core n has the CPUs n and n + 8.
CPUS = {
    "whole cores come first, then a thread of the fullest core": (
        machine(threads=2, held="2"), SINGLE, [app(3)], "0,8,10"),
    "the lowest node wins, however full": (
        machine(threads=2, held="0-2,8-10"), SINGLE, [app(2)], "3,11"),
    "an init container's thread is passed over for a whole core": (
        machine(threads=2, held="0"), SINGLE, [init(1), app(2)], "1,8-9"),
    "a leftover ties later containers to its node": (
        machine(held="0-1"), SINGLE, [init(1), app(3)], f"{NO_NODE} 3 PCPU for a container"),
    "a thread that was passed over still ties them": (
        machine(threads=2, held="0,2-3,10-11"), SINGLE, [init(1), app(2), app(2)],
        f"{NO_NODE} 2 PCPU for a container"),
    "a sidecar's CPUs are not reused": (machine(), SINGLE, [sidecar(2), app(3)], "0-1,4-6"),
    "pod scope votes for the peak": (machine(held="0"), POD, [sidecar(1), init(3), app(1)], "4-7"),
    "whole cores refuse an odd amount": (
        machine(threads=2, full=True), SINGLE, [app(3)],
        "the host gives PCPU only in multiples of 2"),
    "whole cores still give the siblings of reserved CPUs": (
        machine(threads=2, reserved="0-1", full=True), SINGLE, [app(6)], "2-3,8-11"),
    "but those siblings do not count as room": (
        machine(threads=2, reserved="0-1", held="2-7,10-15", full=True), SINGLE, [app(2)],
        "the kubelet would find too few whole cores for 2 PCPU"),
    "nor do an init container's leftovers": (
        machine(1, threads=2, full=True), SINGLE, [init(6), app(6)],
        "the kubelet would find too few whole cores for 6 PCPU"),
    "reserved CPUs count towards the width": (
        machine(reserved="0,4"), RESTRICTED, [app(4)], f"{NO_NODE} 4 PCPU for a container"),
    "so one more CPU is admitted, the fullest node first": (
        machine(reserved="0,4", held="7"), RESTRICTED, [app(5)], "1-3,5-6"),
    "a whole node comes before that": (
        machine(reserved="0"), RESTRICTED, [app(5)], "1,4-7"),
    "sets are in the order of their masks": (
        machine(4, held="0-2,4,8"), RESTRICTED, [app(5)], "5-7,9-10"),
}  # fmt: skip


@pytest.mark.parametrize(("tree", "policy", "pod", "expected"), CPUS.values(), ids=list(CPUS))
def test_cpus(tree, policy, pod, expected):
    found = outcome(tree, policy, pod)

    assert found == (expected if isinstance(found, str) else (expected, {}))


USED, ONE_GPU = [(10, 6), (10, 6)], {"PGPU": 1}
OTHERS = {
    "memory pulls the CPUs to its node": (
        machine(MEMORY_MB=[(10, 8), 10]), SINGLE, [app(1, MEMORY_MB=3)],
        ("4", {MEMORY: {"n1": 3}})),
    "memory and huge pages must fit the same node": (
        machine(MEMORY_MB=[(10, 8), 10], **{PAGES: [4, (4, 4)]}), SINGLE, [app(**mem(3, 1))],
        f"the kubelet would find no NUMA nodes that can give 3 {MEMORY} and 1 {PAGES}"),
    "an init container's memory is reused on its node": (
        machine(MEMORY_MB=[10, 10]), SINGLE, [init(MEMORY_MB=8), app(MEMORY_MB=9)],
        ("", {MEMORY: {"n0": 9}})),
    "and ties nothing, but stays": (
        machine(MEMORY_MB=[(10, 5), 10]), SINGLE, [init(MEMORY_MB=2), app(MEMORY_MB=9)],
        ("", {MEMORY: {"n0": 2, "n1": 9}})),
    "a container that is larger than a node is refused": (
        machine(MEMORY_MB=[10, 10]), SINGLE, [app(MEMORY_MB=11)],
        f"no NUMA node has 11 {MEMORY}"),
    "restricted gives it two nodes": (
        machine(MEMORY_MB=[10, 10]), RESTRICTED, [app(MEMORY_MB=11)],
        ("", {MEMORY: {"n0": 10, "n1": 1}})),
    "a node that is used alone joins no group": (
        machine(3, MEMORY_MB=[(10, 1), 10, 10]), RESTRICTED, [app(MEMORY_MB=11)],
        ("", {MEMORY: {"n1": 10, "n2": 1}})),
    "a node of a group is not used alone": (
        machine(3, MEMORY_MB=[(10, 10), (10, 1), 10], group=(0, 1)), RESTRICTED,
        [app(MEMORY_MB=1)], ("", {MEMORY: {"n2": 1}})),
    "a group that nothing uses is gone": (
        machine(MEMORY_MB=[10, 10], group=(0, 1)), RESTRICTED, [app(MEMORY_MB=1)],
        ("", {MEMORY: {"n0": 1}})),
    "where no set holds a pod's memory, its containers go one by one": (
        machine(MEMORY_MB=USED), POD, [app(MEMORY_MB=3), app(MEMORY_MB=3)],
        ("", {MEMORY: {"n0": 3, "n1": 3}})),
    "unless its CPUs have voted": (
        machine(MEMORY_MB=USED), POD, [app(1, MEMORY_MB=3), app(MEMORY_MB=3)],
        f"the kubelet would find no NUMA nodes that can give 3 {MEMORY}"),
    "pod scope overlooks pages that only a sidecar wants": (
        machine(MEMORY_MB=[10, 10], **{PAGES: [(4, 4), 4]}), POD,
        [sidecar(**mem(1, 1)), app(MEMORY_MB=1)],
        f"the kubelet would find no NUMA nodes that can give 1 {MEMORY} and 1 {PAGES}"),
    "an init container's device is reused, and ties its successor": (
        machine(gpus=[1, 2]), SINGLE, [init(**ONE_GPU), app(PGPU=2)],
        f"{NO_NODE} 2 PGPU for a container"),
    "but not one that wants none": (
        machine(gpus=[1, 2], held="0-3"), SINGLE, [init(**ONE_GPU), app(1)],
        ("4", {"PGPU": {"n0": 1}})),
    "all must have one width": (
        machine(gpus=[2, 2]), RESTRICTED, [app(5, **ONE_GPU)],
        "5 PCPU would lie on 2 NUMA nodes and 1 PGPU on 1, and the kubelet wants them on the same"),
    "which may be two": (
        machine(gpus=[2, 2]), RESTRICTED, [app(5, PGPU=3)], ("0-4", {"PGPU": {"n0": 2, "n1": 1}})),
    "devices that are in use do not widen a pod": (
        machine(gpus=[(2, 1), (2, 1)]), RESTRICTED, [app(PGPU=2)],
        f"{NO_NODE} 2 PGPU for a container"),
}  # fmt: skip


@pytest.mark.parametrize(("tree", "policy", "pod", "expected"), OTHERS.values(), ids=list(OTHERS))
def test_memory_and_devices(tree, policy, pod, expected):
    assert outcome(tree, policy, pod) == expected


def test_pods_together_get_other_cpus():
    plans = state_of_pod([init(1), app(2)]).plans(machine(threads=2, held="0"), 2)

    assert [format_cpu_list(each.pinning.cpus) for each in plans] == ["1,8-9", "2,10"]


def test_sockets_are_taken_before_their_nodes():
    sockets = Topology.of((cpu // 4, cpu // 2, cpu) for cpu in range(8))

    assert ids_in(sockets.take(mask_of(parse_cpu_list("1-7")), 5)) == {1, 4, 5, 6, 7}


@pytest.mark.parametrize("seed", effort.seeds(2))
def test_hosts_that_are_alike_for_a_pod_give_it_the_same_amounts(seed):
    chance, outcomes = random.Random(seed), []

    def container(kinds):
        more = {name: chance.choice([0, 0, 1, 3]) for name in chance.choice([[], [MEMORY, "PGPU"]])}
        return chance.choice(kinds)(chance.choice([1, 1, 2, 2, 3, 4]), **more)

    def host(threads, full):
        held = chance.sample(range(1, 8 * threads), chance.randint(0, 4 * threads))
        memory, gpus = ([(4, chance.choice([0, 0, 0, 2, 4])) for _ in "ab"] for _ in "ab")
        options = {"reserved": "0", "full": full, "gpus": gpus, MEMORY: memory}
        group = (0, 1) if chance.random() < 0.1 else ()
        return machine(threads=threads, held=format_cpu_list(held), group=group, **options)

    for _ in range(30):
        kind = chance.choice([1, 2, 2, 2, 4]), chance.random() < 0.3
        trees, count = [host(*kind) for _ in range(60)], chance.choice([1, 1, 2])
        pod = [container([app, init, init]) for _ in range(chance.randint(0, 2))]
        state = state_of_pod([*pod, container([app])], chance.choice([SINGLE, POD, RESTRICTED]))
        for some in sets_of(trees, shape_of_schedule(state.request), count):
            plans = (state.plans(each, count) or () for each in some)
            (totals,) = {str([sorted(each.totals.items()) for each in own]) for own in plans}
            outcomes.append(totals != "[]")
    assert min(outcomes.count(True), outcomes.count(False)) > 5
