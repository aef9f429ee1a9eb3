"""The VMs of ByteDance's production cluster, from the file that `--snapshot` names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from benchmarks import shapes
from benchmarks.client import BenchmarkError
from benchmarks.shapes import Vm

Snapshot = Sequence[Sequence[Vm]]  # by host

SOURCE = """data/reset_vm_pm_id_clear2.json of github.com/bytedance/DRL-based-VM-Rescheduling
(Apache-2.0)"""


def read(path: Path) -> Snapshot:
    """Return the VMs of each host. The file's clusters are taken as one, as its authors do."""
    try:
        clusters = orjson.loads(path.read_bytes())["cluster_list"]
        hosts: dict[str, list[Vm]] = {
            _name(host): [] for cluster in clusters for host in cluster["host_info"]
        }
        for cluster in clusters:
            for vm in cluster["vm_instance"]:
                hosts[vm["host_id"]].append(_vm(vm))
        if not hosts:
            raise ValueError("it has no hosts")
    except KeyError as error:
        raise BenchmarkError(f"--snapshot {path}: it has no {error}") from error
    except (OSError, TypeError, ValueError) as error:
        raise BenchmarkError(f"--snapshot {path}: {error}") from error
    return list(hosts.values())


def _name(host: dict[str, Any]) -> str:
    sizes = [{"PCPU": e["total_cpu"], "MEMORY_MB": e["memory_huge_total_mb"]} for e in host["numa"]]
    if sizes != [shapes.VM_NODE] * 2:
        raise ValueError(f"{host['node_id']} does not have two NUMA nodes of {shapes.VM_NODE}")
    return str(host["node_id"])


def _vm(vm: dict[str, Any]) -> Vm:
    nodes = tuple(sorted(each["node"] for each in vm["numa"]))
    sizes = {(int(each["cpu"]), int(each["mem_mb"])) for each in vm["numa"]}
    if nodes not in {(0,), (1,), (0, 1)} or len(sizes) > 1:
        raise ValueError(f"{vm['instance_id']} is neither on node 0 or 1, nor half on each")
    return Vm(nodes, *sizes.pop())
