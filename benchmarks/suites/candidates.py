from collections.abc import Iterator
from dataclasses import replace

from benchmarks import shapes
from benchmarks.lab import Lab, needed
from benchmarks.report import Row
from benchmarks.workloads import Workload, measure

_PERFLOAD = (
    "resources=DISK_GB:{n}&required=COMPUTE_VOLUME_MULTI_ATTACH"
    "&resources_COMPUTE=VCPU:1,MEMORY_MB:256&required_COMPUTE=CUSTOM_FOO"
    "&resources_FPGA=FPGA:1&same_subtree=_COMPUTE,_FPGA&group_policy=none"
)
_BOOT = (
    "resources=VCPU:{n},MEMORY_MB:8192,DISK_GB:40&root_required=!COMPUTE_STATUS_DISABLED"
    f"&required={shapes.HOST_TRAITS[-1]}&member_of={shapes.ZONES[0]}"
)
_BESIDE_FPGA = (
    "resources_CPU=PCPU:4,MEMORY_MB:8192&resources_DISK=DISK_GB:{n}"
    "&resources_FPGA=CUSTOM_FPGA_SLOT:1&required_FPGA=CUSTOM_FUNCTION_SSL"
    "&same_subtree=_CPU,_FPGA&group_policy=none"
)
_ENGINES = {"sqlite": "SQLite", "postgresql": "PostgreSQL", "mariadb": "MariaDB"}
# What the documentation of OpenStack Placement advises for wide trees.
_TUNED_FOR_WIDTH = """
[workarounds]
optimize_for_wide_provider_trees = true
[placement]
max_allocation_candidates = 1000
allocation_candidates_generation_strategy = breadth-first
"""


def _gpus(name: str, hosts: int, wanted: int) -> Workload:
    groups = "".join(f"&resources{number + 1}=PGPU:1" for number in range(wanted))
    query = "resources=VCPU:{n}&group_policy=none&limit=1000" + groups
    return Workload(name, shapes.wide, hosts, query, peer_config=_TUNED_FOR_WIDTH)


NOVA = Workload("nova", shapes.flat, 5000, f"{_BOOT}&limit=1000")
NUMA = Workload("numa", shapes.numa, 2000, f"{_BESIDE_FPGA}&limit=1000")
NUMA_FIRST = Workload("numa-first", shapes.numa, 2000, f"{_BESIDE_FPGA}&limit=10")
WORKLOADS = (
    Workload("perfload", shapes.perfload, 1000, _PERFLOAD),
    NOVA,
    Workload("one-host", shapes.flat, 5000, f"{_BOOT}&in_tree={{host}}&limit=1000"),
    Workload("claim", shapes.flat, 5000, f"{_BOOT}&limit=20", times_claims=True),
    NUMA,
    NUMA_FIRST,
    _gpus("wide", hosts=20, wanted=6),
    _gpus("wide-none", hosts=4, wanted=8),
)


def run(lab: Lab) -> Iterator[Row]:
    """Seven candidate queries and one claim, on one worker.

    Each query follows a write and differs from the one before. The first meets a new worker,
    whose cache is empty, and is left out of the median.
    """
    return measure(lab, WORKLOADS)


def engines(lab: Lab) -> Iterator[Row]:
    """The ratios of `candidates` on the other database engines. It needs --peer."""
    needed(lab.peer, "--peer")
    for engine, name in _ENGINES.items():
        if engine != lab.engine:
            rows = measure(replace(lab, engine=engine), WORKLOADS)
            yield {"Times as fast on": name} | {
                str(e["Workload"]): e["Times as fast"] for e in rows
            }
