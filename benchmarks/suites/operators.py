import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks import shapes
from benchmarks.client import BenchmarkError
from benchmarks.installations import OURS
from benchmarks.lab import Lab
from benchmarks.report import Row
from tests.support.processes import commands

_HOSTS, _NEW_HOSTS = 5_000, 1_000
_NODES, _CORES = 4, 8


def run(lab: Lab) -> Iterator[Row]:
    """Whole commands, each run once on one worker, on hosts with four NUMA nodes.

    New hosts have 64 CPU ids each. Those that are alike share a host list, and the others each
    have their own entry and their own amount of memory.
    """
    hosts, new = lab.scaled(_HOSTS), lab.scaled(_NEW_HOSTS)
    with (
        tempfile.TemporaryDirectory() as name,
        Lab(lab.engine).site(shapes.numa, hosts) as site,
        OURS.serve(site.url, 1) as server,
    ):
        folder = Path(name)
        server.get("/")

        def timed(label: str, count: int, *arguments: str) -> Row:
            seconds = _seconds(folder, server.url, *arguments)
            return {"Command": label, "Hosts": count, "Seconds": seconds}

        yield timed("`tree`", hosts, "tree")
        yield timed("`export`", hosts, "export")
        (folder / "output").rename(folder / "fleet.yaml")
        yield timed("`apply` of that export", hosts, "apply", "fleet.yaml")
        yield timed("The same `apply` again", hosts, "apply", "fleet.yaml")
        for label, trees in {
            "alike": [_tree(f"alike[1-{new}]", 65_536)],
            "all different": [_tree(f"unlike{n}", 65_536 + n) for n in range(new)],
        }.items():
            (folder / "fleet.yaml").write_text(yaml.dump({"trees": trees}, Dumper=yaml.CSafeDumper))
            yield timed(f"`apply` of new hosts, {label}", new, "apply", "fleet.yaml")


def _seconds(folder: Path, url: str, *arguments: str) -> float:
    settings = commands.environment(folder) | {"PLACEMENT_URL": url, "PLACEMENT_TOKEN": "admin"}
    with open(folder / "output", "w") as output:
        start = time.perf_counter()
        result = subprocess.run(
            [OURS.commands / "placement", *arguments],
            env=settings,
            cwd=folder,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        )
        seconds = time.perf_counter() - start
    if result.returncode:
        raise BenchmarkError(f"placement {arguments[0]} failed:\n{result.stderr}")
    return seconds


def _tree(hosts: str, memory: int) -> dict[str, object]:
    def node(number: int) -> dict[str, object]:
        firsts = range(number * _CORES, (number + 1) * _CORES)
        return {
            "name": f"$host:numa{number}",
            "traits": ["HW_NUMA_ROOT"],
            "inventories": {"PCPU": 2 * _CORES, "MEMORY_MB": memory + number},
            "cpus": {"cores": [[cpu, cpu + _NODES * _CORES] for cpu in firsts]},
        }

    return {"hosts": hosts, "traits": ["COMPUTE_NODE"], "children": list(map(node, range(_NODES)))}
