"""Hosts in memory that record CPU ids, and pods for them."""

from placement.model.fleet.cpus import FreeCores, parse_cpu_list
from placement.model.requests.containers import Container, kept_groups
from placement.model.search.trees import InventoryState
from tests.support.oracles.fleets import host_with, numa_node, state_for
from tests.support.oracles.trees import provider

MEMORY, PAGES = "MEMORY_MB", "CUSTOM_HUGEPAGES_2M"


def machine(
    nodes=2, cores=4, threads=1, *, reserved="", held="", full=False, gpus=(), group=(), **memory
):
    """Return a tree whose siblings lie as far apart as it has cores, as Linux numbers them.

    `gpus` has each node's, and `memory` each node's amounts by class. They are free, or
    `(capacity, used)`. The nodes in `group` give memory together.
    """
    reserved, held, every = parse_cpu_list(reserved), parse_cpu_list(held), nodes * cores
    described, free_cores = [], []
    for node in range(nodes):
        ids = [
            c + t * every for c in range(node * cores, (node + 1) * cores) for t in range(threads)
        ]
        own = FreeCores.of((cpu, cpu % every, None, cpu in reserved, cpu in held) for cpu in ids)
        amounts = len({*ids} - reserved), len({*ids} & held)
        pcpu = InventoryState(*amounts, 1, len(ids), 1, own if full else None)
        devices = {f"gpu{node}": provider(PGPU=gpus[node])} if gpus else {}
        described.append(numa_node(devices, PCPU=pcpu, **{n: e[node] for n, e in memory.items()}))
        free_cores.append(own)
    tree = host_with(described)
    for number, each in enumerate(numa_nodes := tree.holders["PCPU"]):
        each.cores = free_cores[number]
        each.memory_group = numa_nodes[min(group)].id if number in group else None
    return tree


def app(cpus=0, **more):
    return {"resources": tuple((name, n) for name, n in {"PCPU": cpus, **more}.items() if n)}


def init(cpus=0, **more):
    return app(cpus, **more) | {"is_init": True}


def sidecar(cpus=0, **more):
    return app(cpus, **more) | {"is_sidecar": True}


def state_of_pod(containers, policy="single-numa-node"):
    pod = tuple(Container(f"c{at}", **each) for at, each in enumerate(containers))
    return state_for(kept_groups(pod).values(), policy, containers=pod)
