"""The options for a pool's CPU and memory policies, which `pool set` and `agent` both take."""

from collections.abc import Callable

from placement.cli import typed
from placement.model.descriptions.pools import CpuManagerPolicy, MemoryManagerPolicy


def add_to(add: Callable[..., object]) -> None:
    add(
        "--cpu-manager-policy",
        type=str.lower,
        choices=[*map(str, CpuManagerPolicy)],
        help="none for shared CPUs (VCPU), or static for dedicated ones (PCPU)",
    )
    add("--kube-reserved-cpu", metavar="QUANTITY", help="an amount of CPU to reserve, such as 300m")
    add("--system-reserved-cpu", metavar="QUANTITY", help="a second amount, added to the first")
    meaning = "the CPUs to reserve, such as 0,24; it overrides the two amounts"
    add("--reserved-cpus", metavar="LIST", help=meaning)
    add(
        "--memory-manager-policy",
        type=str.lower,
        choices=[*map(str, MemoryManagerPolicy)],
        help="static if the hosts' kubelets tie memory to NUMA nodes",
    )
    meaning = "the memory to reserve on each NUMA node in order, such as 1Gi,1Gi"
    add("--reserved-memory", type=typed.items, metavar="LIST", help=meaning)
